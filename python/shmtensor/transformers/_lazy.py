"""A tensor that has a shape and no pixels yet, and that stays so through all that processors commonly do."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch

from . import _copies, _resizes, _tables
from ._fallback import NotReproduced
from ._pieces import NotLazy
from ._pixel_sources import LocalPixels, Source, SourcePixels
from ._tables import is_in_place
from ._views import Memory, View, layout_of, piece_of

aten = torch.ops.aten
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_NO_MEMORY = "the memory of a tensor is read before shmtensor has made its pixels"
_SEQUENCES = (list, tuple)
_VIEW_OF = operator.attrgetter("_view")
# They look only at the shape and the type.
_FACTORIES = {
    getattr(aten, name).default
    for kind in ("empty", "zeros", "ones", "full")
    for name in (f"new_{kind}", f"{kind}_like")
}
# What a processor does to resize in float and come back to uint8.
_FOLLOWED = {
    getattr(aten, name).default
    for name in ("upsample_bilinear2d", "upsample_bicubic2d", "round", "clamp", "_to_copy")
} | set(_resizes.FILTERS)


class LazyTensor(torch.Tensor):
    """Any operation that cannot be put off makes the pixels, and then runs as it would have."""

    _view: View
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def of(view: View) -> "LazyTensor":
        layout = view.layout
        tensor: LazyTensor = torch.Tensor._make_wrapper_subclass(
            LazyTensor,
            layout.shape,
            layout.stride(),
            layout.storage_offset(),
            dtype=layout.dtype,
            device="cpu",
        )
        # Whoever takes the address without asking gets an error, and not a null pointer.
        torch._C._set_storage_data_ptr_access_error_msg(torch._C._storage_address(tensor), _NO_MEMORY)
        tensor._view = view
        return tensor

    @property
    def data(self) -> torch.Tensor:
        return self.detach()

    @data.setter
    def data(self, value: torch.Tensor) -> None:
        raise NotReproduced("a tensor's data is replaced")

    @classmethod
    def __torch_dispatch__(cls, operation: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        keywords = keywords or {}
        if _is_composite(operation):  # inference mode does not take these apart
            return operation._op_dk(_COMPOSITE, *arguments, **keywords)
        if step := _lazy_step(operation):
            try:
                result = step(*_each(_VIEW_OF, arguments), **keywords)
                return arguments[0] if is_in_place(operation) else _wrapped(result)
            except NotLazy:
                pass
        result = _run_on_pixels(operation, arguments, keywords)
        return _followed(result) if operation in _FOLLOWED and not keywords.get("pin_memory") else result


def _forward_to_real(name: str) -> None:
    def method(self: LazyTensor, *arguments: Any, **keywords: Any) -> Any:
        return getattr(plain_tensor(self), name)(*arguments, **keywords)

    setattr(LazyTensor, name, method)


# These reach for the memory without asking the dispatcher.
for _name in (
    *("numpy", "tolist", "data_ptr", "storage", "untyped_storage", "share_memory_", "as_subclass", "apply_"),
    *("__array__", "__dlpack__", "__reduce_ex__", "__deepcopy__", "__repr__", "__format__"),
):
    _forward_to_real(_name)


def lazy_tensor(source: Source, *, channels_last: bool = False) -> torch.Tensor:
    """uint8, in the source's shape. With channels_last it has the strides of a decoder's [..., H, W, 3]."""
    decoded = layout_of(source.shape, torch.uint8, channels_last=True)
    layout = layout_of(source.shape, torch.uint8, channels_last=channels_last)
    return LazyTensor.of(View.of(layout, [piece_of(SourcePixels(source, source.own_size), decoded, layout)]))


def lazy_copy(pixels: torch.Tensor) -> torch.Tensor:
    """As `pixels.clone()`, for uint8 pixels that nobody changes meanwhile."""
    layout = pixels.to("meta")
    return LazyTensor.of(View.of(layout, [piece_of(LocalPixels(lambda: pixels), pixels, layout)]))


def source_of(tensor: Any) -> Source | None:
    """Of a lazy tensor that still is what lazy_tensor() made of it."""
    if not isinstance(tensor, LazyTensor):
        return None
    view = tensor._view
    pieces = view.memory.pieces
    if pieces is None or len(pieces) != 1 or not isinstance(pieces[0].pixels, SourcePixels):
        return None
    source = pieces[0].pixels.source
    if view.layout.shape != source.shape:
        return None
    decoded = layout_of(source.shape, torch.uint8, channels_last=True)
    untouched = piece_of(SourcePixels(source, source.own_size), decoded, view.layout)
    return source if pieces[0].table is untouched.table and pieces[0][:5] == untouched[:5] else None


def plain_tensor(tensor: LazyTensor) -> torch.Tensor:
    if tensor.requires_grad or len(vars(tensor)) > 1:  # as a Parameter has
        raise NotReproduced("a tensor is given a gradient or attributes")
    return tensor._view.real(may_change=True)


def _each(work: Callable[[LazyTensor], Any], value: Any) -> Any:
    if isinstance(value, _SEQUENCES):
        return [item if type(item) is int else _each(work, item) for item in value]
    return work(value) if type(value) is LazyTensor else value


def _wrapped(result: Any) -> Any:
    if isinstance(result, list):
        return [LazyTensor.of(view) for view in result]
    return LazyTensor.of(result) if isinstance(result, View) else result


@functools.cache
def _is_composite(operation: Any) -> bool:
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(operation.name(), _COMPOSITE))


@functools.cache
def _lazy_step(operation: Any) -> Callable[..., Any] | None:
    if torch.Tag.inplace_view in operation.tags and operation is not aten.detach_.default:
        raise NotReproduced(f"{operation.__name__} changes the shape of a tensor in place")
    for chosen, step in [
        (operation.is_view or operation is aten._unsafe_view.default, _viewed),
        (operation in _FACTORIES, _alike),
        (operation in _tables.ARITHMETIC, _tables.arithmetic),
        (operation in _resizes.FILTERS, _resizes.resize),
    ]:
        if chosen:
            return functools.partial(step, operation)
    return _copies.COPIES.get(operation)


def _viewed(operation: Any, view: View, *arguments: Any, **keywords: Any) -> View | list[View]:
    result = operation(view.layout, *arguments, **keywords)
    if isinstance(result, list | tuple):
        return [View(view.memory, layout) for layout in result]
    if result.dtype != view.layout.dtype:
        raise NotLazy
    return View(view.memory, result)


def _alike(operation: Any, view: View, *arguments: Any, **keywords: Any) -> Any:
    return operation(
        view.layout, *arguments, **{**keywords, "device": keywords.get("device") or torch.device("cpu")}
    )


def _followed(new: torch.Tensor) -> torch.Tensor:
    """Keeps sight of a tensor that nobody else has, so that work is put off again once it is uint8."""
    if not new.is_cpu or not new.numel():
        return new
    if new.dtype == torch.uint8:
        return lazy_copy(new)
    return LazyTensor.of(View(Memory(new.numel(), None, new.untyped_storage()), new.to("meta")))


def _run_on_pixels(operation: Any, arguments: Any, keywords: Any) -> Any:
    may_change = is_in_place(operation) or operation.is_view

    def real(tensor: LazyTensor) -> torch.Tensor:
        return tensor._view.real(may_change=may_change)

    return operation(
        *_each(real, arguments), **{name: _each(real, value) for name, value in keywords.items()}
    )
