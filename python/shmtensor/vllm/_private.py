"""Every private name of vLLM's that the plug-in touches, by the part that needs it.

A part asks `is_there` at its start, and otherwise leaves the work to vLLM. Only then may it call its
functions here.
"""

from .._borrowed import Borrowed
from ._link import logger


def _needs(consequence: str, *names: str) -> Borrowed:
    return Borrowed(logger, consequence, names)
