"""An image processor's work, through the daemon: the processor runs on images that have no pixels yet."""

import contextlib
import copy
import functools
from collections.abc import Callable
from typing import Any

from .._errors import BadMedia, Full, InvalidArgument, NotFound, PermissionDenied, Unsupported
from . import _families
from ._fallback import Daemon, NotReproduced, is_genuine
from ._image_inputs import Inputs, file_source_of, leaves
from ._inputs import each
from ._lazy_array import extend_conversions
from ._pixel_sources import Rehearsed
from ._retry import lazily_or_again

_REFUSALS = (NotReproduced, Unsupported, BadMedia, Full, InvalidArgument, NotFound, PermissionDenied)


def process(original: Any, daemon: Daemon, images: Any, call: Callable[[Any, Any], Any]) -> Any:
    """`call` makes the call, of the processor and the images that it is given."""
    return _Call(original, daemon).run(call, images)


class _Call:
    def __init__(self, original: Any, daemon: Daemon) -> None:
        self._original, self._daemon = original, daemon
        self._inputs = Inputs(original, daemon)
        self._is_genuine = is_genuine(original)

    def run(self, call: Callable[[Any, Any], Any], images: Any) -> Any:
        return lazily_or_again(
            self._original,
            self._daemon,
            lambda: self._run_lazily(call, images),
            lambda: call(self._original, each(self._inputs.as_given, images)),
            walks_attributes=not self._is_genuine,
        )

    def _run_lazily(self, call: Callable[[Any, Any], Any], images: Any) -> Any:
        original, inputs = self._original, self._inputs
        hooked = copy.copy(original)
        is_rehearsed = self._is_genuine and inputs.backend == "pil"

        def rehearsed(images: Any) -> Any:
            nonlocal is_rehearsed
            if is_rehearsed and sum(file_source_of(image) is not None for image in leaves(images)) > 1:
                is_rehearsed = False
                _rehearse(functools.partial(call, hooked), images)
            return images

        if inputs.loads_as_transformers:
            hooked.fetch_images = lambda images: rehearsed(inputs.fetch(images))
        if name := inputs.conversion:
            setattr(hooked, name, functools.partial(inputs.convert, getattr(original, name)))
        if self._is_genuine and hasattr(original, "backend"):
            hooked._preprocess_image_like_inputs = functools.partial(self._prepare, hooked)
        if inputs.backend == "pil":
            extend_conversions(type(original))
        return call(hooked, rehearsed(each(inputs.adopt, images)))

    def _prepare(self, hooked: Any, images: Any, *arguments: Any, **keywords: Any) -> Any:
        """By the daemon alone, if it knows the class and the settings."""
        images = hooked.fetch_images(images)
        if all(argument is None for argument in arguments):
            with contextlib.suppress(*_REFUSALS):
                result = _families.prepare(hooked, self._daemon, images, keywords)
                self._daemon.has_result = True
                return result
        return type(hooked)._preprocess_image_like_inputs(hooked, images, *arguments, **keywords)


def _rehearse(call: Callable[[Any], Any], images: Any) -> None:
    """NumPy needs one image's pixels before it turns to the next, so each size is learnt beforehand."""
    for image in leaves(images):
        if source := file_source_of(image):
            source.is_rehearsed = True
            with contextlib.suppress(Exception, Rehearsed):
                call(image)
            source.is_rehearsed = False
