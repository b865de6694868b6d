"""An image's way from PIL through NumPy and back to PIL, which processors take before they resize it.

np.array() and Image.fromarray() ask their argument for nothing but its bytes. So the modules that make these
two steps get functions that know our types, and pass all else on. No function is replaced where it is
defined, since pickle finds it there by its name.
"""

import dataclasses
import functools
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np
import PIL.Image

from ._lazy_pil import LazyImage
from ._pixel_sources import Source

_CHANNELS_LAST = (0, 1, 2)


@dataclasses.dataclass
class _Pixels:
    """What the transposes of one array share."""

    source: Source
    array: Any = None


class LazyArray(np.lib.mixins.NDArrayOperatorsMixin):
    """Passes for a source's uint8 array, with its axes in any order. All but transposing makes the array."""

    dtype, ndim = np.dtype(np.uint8), 3

    def __init__(self, pixels: Source | _Pixels, axes: tuple[int, ...] = _CHANNELS_LAST) -> None:
        self._pixels, self._axes = pixels if isinstance(pixels, _Pixels) else _Pixels(pixels), axes
        sides = (*self._pixels.source.shape[1:], 3)
        self.shape = tuple(sides[axis] for axis in axes)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return np.ndarray

    def plain(self) -> Any:
        pixels = self._pixels
        if pixels.array is None:
            pixels.array = pixels.source.array(pixels.source.own_size).copy()
        return pixels.array.transpose(self._axes)

    def image(self) -> LazyImage | None:
        is_untouched = self._pixels.array is None and self._axes == _CHANNELS_LAST
        return LazyImage(self._pixels.source, {}) if is_untouched else None

    @property
    def __array_interface__(self) -> Any:
        """Without strides, Pillow would ask for a buffer, which a class of Python 3.11 cannot give."""
        array = self.plain()
        return {**array.__array_interface__, "strides": array.strides}

    def transpose(self, *axes: Any) -> Any:
        return self._reordered(lambda array: array.transpose(*axes))

    def astype(self, dtype: Any, *arguments: Any, **keywords: Any) -> Any:
        if self._pixels.array is None and np.dtype(dtype) == np.uint8 and not arguments and not keywords:
            return LazyArray(self._pixels.source, self._axes)
        return self.plain().astype(dtype, *arguments, **keywords)

    def _reordered(self, reorder: Callable[[Any], Any]) -> "LazyArray":
        """NumPy does it to an empty array, whose sides are the numbers of the axes."""
        return LazyArray(self._pixels, reorder(np.empty(self._axes)).shape)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        if function in (np.transpose, np.moveaxis) and arguments and arguments[0] is self:
            return self._reordered(lambda array: function(array, *arguments[1:], **keywords))
        return function._implementation(*_plain(arguments), **_plain(keywords))

    def __array_ufunc__(self, ufunc: Any, method: str, *arguments: Any, **keywords: Any) -> Any:
        return getattr(ufunc, method)(*_plain(arguments), **_plain(keywords))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and not name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.plain(), name)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        return self.plain()[_plain(index)]

    def __setitem__(self, index: Any, value: Any) -> None:
        self.plain()[_plain(index)] = _plain(value)

    def __bool__(self) -> bool:
        return bool(self.plain())

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.plain().__reduce_ex__(protocol)


def _plain(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    if type(value) is dict:
        return {name: _plain(item) for name, item in value.items()}
    return value.plain() if type(value) is LazyArray else value


def _array_of(image: Any) -> Any:
    return LazyArray(image.source) if isinstance(image, LazyImage) and image.is_untouched else None


def _rgb_array_of(image: Any, return_numpy: bool = False, input_data_format: Any = None) -> Any:
    return _array_of(image) if return_numpy and "transparency" not in image.info else None


def _fromarray(array: Any, mode: str | None = None) -> Any:
    image = array.image() if type(array) is LazyArray and mode in (None, "RGB") else None
    return PIL.Image.fromarray(array, mode) if image is None else image


# By where the function is defined. A shortcut gives None for what is not its own.
_SHORTCUTS: dict[tuple[str, str], Callable[..., Any]] = {
    ("transformers.image_utils", "to_numpy_array"): _array_of,
    ("transformers.image_transforms", "convert_to_rgb"): _rgb_array_of,
}
_extended: set[str] = set()  # modules


def _with_shortcut(function: Any, shortcut: Callable[..., Any]) -> Any:
    @functools.wraps(function)
    def extended(*arguments: Any, **keywords: Any) -> Any:
        is_ours = arguments and isinstance(arguments[0], LazyImage)
        result = shortcut(*arguments, **keywords) if is_ours else None
        return function(*arguments, **keywords) if result is None else result

    return extended


def _with_names(module: types.ModuleType, **names: Any) -> types.ModuleType:
    """Passes for the module, but for these names."""
    twin = types.ModuleType(module.__name__)
    vars(twin).update(names, __getattr__=functools.partial(getattr, module))
    return twin


_PIL = _with_names(PIL, Image=_with_names(PIL.Image, fromarray=_fromarray))


def extend_conversions(processor: type) -> None:
    """For transformers' to_pil_image(), and where the processor's modules have imported the others."""
    vars(sys.modules["transformers.image_transforms"])["PIL"] = _PIL
    for name in {base.__module__ for base in processor.__mro__} - _extended:
        _extended.add(name)
        names = getattr(sys.modules.get(name), "__dict__", {})
        for (home, function), shortcut in _SHORTCUTS.items():
            if function in names and names[function] is getattr(sys.modules.get(home), function, None):
                names[function] = _with_shortcut(names[function], shortcut)
                names[function].__module__ = name  # where pickle looks for it
