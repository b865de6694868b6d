"""Calls a part of a processor through shmtensor.transformers.wrap."""

from typing import Any

from .._errors import Error
from ..transformers import wrap
from ._medium import Medium


def call_wrapped(medium: Medium, part: Any, method: str, arguments: Any, keywords: Any) -> Any:
    try:
        return getattr(wrap(part, medium.link.client()), method)(*arguments, **keywords)
    except Error as error:
        medium.link.report(error)
    return getattr(part, method)(*arguments, **keywords)
