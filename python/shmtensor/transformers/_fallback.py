"""What the parts of a wrapped processor share: the client, and falling back on the original processor."""

import copy
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from .._client import Client, shared_client
from .._errors import BadMedia, Full, InvalidArgument, NotFound, PermissionDenied, Unsupported
from .._pil import array_of
from .._summaries import Summary, is_patched, owners_of, summary_of

_T = TypeVar("_T")
_MOST_AT_ONCE = 16

# Functions that a server has put into transformers' classes, and that change no result of a recipe.
harmless_patches: list[Callable[..., Any]] = []


class FallbackWarning(UserWarning):
    """The original processor did some work itself. The result is right, and came more slowly."""


class NotReproduced(Exception):
    """The daemon cannot match the processor. The text names no single input, so it is warned of only once."""


class Daemon:
    has_result = False  # whether the daemon itself has cached all that this call gave
    pixels: Mapping[int, tuple[Any, Any]] = {}  # what this call's key has read, as in Fingerprint
    pixel_dtype: str | None = None  # to which the caller rounds float32 pixels, so a recipe may do so at once
    # For a caller whose calls are all alike: the classes whose latest call had a recipe, so needed no key.
    with_recipe: set[type] | None = None

    def __init__(self, client: Client | None) -> None:
        self.given_client = client
        self._told: set[str] = set()

    @property
    def client(self) -> Client:
        """It raises Unsupported where the daemon has no recipe."""
        return (shared_client() if self.given_client is None else self.given_client)._native_only()

    def for_one_call(self) -> "Daemon":
        return copy.copy(self)

    def rounding(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Options for a recipe with these settings."""
        return {"dtype": self.pixel_dtype} if self.pixel_dtype and settings.get("do_normalize") else {}

    def array_of(self, image: Any) -> Any:
        """A PIL image's pixels, which are only to be read."""
        return self.pixels[id(image)][1] if id(image) in self.pixels else array_of(image)

    def served(self, was_cached: bool) -> None:
        """Told of each call of an image or video processor, for a subclass that counts them."""

    def or_original(self, ours: Callable[[], _T], original: Callable[[], _T]) -> _T:
        """A file that the daemon refuses goes to the original too, for its result or its own error."""
        try:
            return ours()
        except (NotReproduced, Unsupported) as error:
            self.warn(str(error))
        except (BadMedia, Full, InvalidArgument, NotFound, PermissionDenied) as error:
            self.warn(f"the daemon answered {type(error).__name__}", f": {error}")
        return original()

    def warn(self, cause: str, detail: str = "") -> None:
        if cause not in self._told:
            self._told.add(cause)
            warnings.warn(
                f"shmtensor leaves work to the processor: {cause}{detail}", FallbackWarning, stacklevel=2
            )

    def warn_of_urls(self, images: Iterable[Any]) -> None:
        if any(isinstance(image, str) and image.startswith(("http://", "https://")) for image in images):
            self.warn("an image on the network is not reproduced")


def side_by_side(
    work: Callable[[Any], _T], items: Iterable[Any], most_at_once: int = _MOST_AT_ONCE
) -> list[_T]:
    items = list(items)
    if len(items) < 2:
        return [work(item) for item in items]
    with ThreadPoolExecutor(min(len(items), most_at_once)) as threads:
        return list(threads.map(work, items))


def is_base64(text: str) -> bool:
    """Of a JPEG, a PNG or a WebP image, which transformers takes even with no data: before it."""
    return text.startswith(("/9j/", "iVBORw0KGgo", "UklGR")) and len(text) > 32 and "." not in text


def is_local(source: object) -> bool:
    return isinstance(source, str) and (
        source.startswith("data:") or is_base64(source) or os.path.isfile(source)
    )


def is_genuine(part: Any) -> bool:
    """A subclass, remote code of the same name, or a class that the user has patched may do anything."""
    kind = type(part)
    has_own_methods = any(callable(value) and hasattr(kind, name) for name, value in vars(part).items())
    if has_own_methods or not kind.__module__.startswith("transformers.models."):
        return False
    return not is_patched(kind) or all(_is_harmless(summary_of(owner)) for owner in owners_of(kind))


def _is_harmless(summary: Summary) -> bool:
    if not summary.is_patched:
        return True
    patches = [value for value in summary.changeable.values() if type(value) not in (list, tuple, dict)]
    return bool(patches) and all(any(patch is each for each in harmless_patches) for patch in patches)


def settings_of(part: Any, type_key: str, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The settings in force for one call, as JSON can hold them."""
    if str(keywords.get("device") or "cpu") != "cpu" or keywords.get("data_format") == "channels_last":
        raise NotReproduced("device and data_format are not reproduced")
    plain = {name: _plain(value) for name, value in keywords.items() if name not in _NOT_SETTINGS}
    return {**plain, type_key: type(part).__name__}


_NOT_SETTINGS = {"data_format", "device", "disable_grouping", "input_data_format", "return_tensors"}


def _plain(value: Any) -> Any:
    import torch
    from transformers.image_utils import SizeDict, pil_torch_interpolation_mapping

    if isinstance(value, SizeDict):
        return dict(value)
    if isinstance(value, torch.Tensor):
        raise NotReproduced("a setting that is a tensor is not reproduced")
    if type(value).__name__ == "InterpolationMode":
        numbers = {mode: int(number) for number, mode in pil_torch_interpolation_mapping.items()}
        return numbers.get(value, value.value)
    return value
