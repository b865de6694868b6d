"""The operations that only move a lazy tensor's values: casts, joins, pads and assignments."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._pieces import NotLazy, Piece, is_nested
from ._tables import converted
from ._views import View, constant_piece, layout_of, write

aten = torch.ops.aten


def _pieces_of(value: Any, target: torch.Tensor) -> list[Piece]:
    if not isinstance(value, View):
        if not value.is_cpu or value.requires_grad:
            raise NotLazy
        return [constant_piece(value, target)]
    pieces = value.pieces_at(target)
    return pieces if value.layout.dtype == target.dtype else converted(pieces, target.dtype)


def _to_copy(view: View, **keywords: Any) -> View:
    device = keywords.pop("device", None)
    if (device is not None and device.type != "cpu") or keywords.get("pin_memory"):
        raise NotLazy
    layout = aten._to_copy.default(view.layout, **keywords)
    return View.of(layout, _pieces_of(view, layout))


def _is_same(one: View, other: View) -> bool:
    """As after `x[0] += 1`, which assigns the view to itself."""
    first, second = (
        (view.layout.shape, view.layout.stride(), view.layout.storage_offset()) for view in (one, other)
    )
    return first == second


def _copy_(target: Any, value: Any, non_blocking: bool = False) -> Any:
    if isinstance(target, View):
        if isinstance(value, View) and value.memory is target.memory and not _is_same(value, target):
            raise NotLazy  # torch has its own rules for a copy that overlaps
        target.overwrite(_pieces_of(value, target.layout))
    elif type(target) is torch.Tensor and target.is_cpu and is_nested(target.shape, target.stride()):
        write(_pieces_of(value, target), target)
    else:
        raise NotLazy
    return target


def _fill_(target: Any, value: Any = 0) -> Any:
    if not isinstance(target, View) or isinstance(value, View):
        raise NotLazy
    return _copy_(target, torch.empty((), dtype=target.layout.dtype, device="cpu").fill_(value))


def suggests_channels_last(layout: torch.Tensor) -> bool:
    """Whether torch would give what it makes of this tensor that format. Its pad is asked, which is quick."""
    if layout.ndim not in (4, 5) or layout.is_contiguous():
        return False
    return not aten.constant_pad_nd.default(layout, [0, 1]).is_contiguous()


def _cat(values: Sequence[Any], axis: int = 0) -> Any:
    layouts = [value.layout if isinstance(value, View) else value for value in values]
    first = layouts[0]
    if not -first.ndim <= axis < first.ndim:
        raise NotLazy
    axis %= first.ndim
    others = {
        (layout.dtype, layout.ndim, layout.shape[:axis], layout.shape[axis + 1 :]) for layout in layouts
    }
    reals = [value for value in values if not isinstance(value, View)]
    if len(others) > 1 or any(type(real) is not torch.Tensor or not real.is_cpu for real in reals):
        raise NotLazy
    counts = [layout.shape[axis] for layout in layouts]
    form = torch.contiguous_format
    if all(suggests_channels_last(layout if layout.is_meta else layout.to("meta")) for layout in layouts):
        form = torch.channels_last if first.ndim == 4 else torch.channels_last_3d
    shape = (*first.shape[:axis], sum(counts), *first.shape[axis + 1 :])
    whole = torch.empty(shape, dtype=first.dtype, device="cpu" if reals else "meta", memory_format=form)
    pieces = []
    for value, part in zip(values, whole.split_with_sizes(counts, axis), strict=True):
        if isinstance(value, View):
            pieces += value.pieces_at(part) if part.numel() else []
        else:
            part.copy_(value)
    if not reals:
        return View.of(whole, pieces)
    write(pieces, whole)
    return whole


def _stack(values: Sequence[Any], axis: int = 0) -> Any:
    return _cat(
        [
            View(value.memory, value.layout.unsqueeze(axis))
            if isinstance(value, View)
            else value.unsqueeze(axis)
            for value in values
        ],
        axis,
    )


def _constant_pad(view: View, margins: Sequence[int], value: float = 0) -> View:
    if min(margins, default=0) < 0:
        raise NotLazy
    whole = inside = aten.constant_pad_nd.default(view.layout, margins, value)
    fill = torch.empty((), dtype=whole.dtype, device="cpu").fill_(value)
    pieces = []
    for index in reversed(range(len(margins) // 2)):
        axis, before, after = -1 - index, margins[2 * index], margins[2 * index + 1]
        if before or after:
            start, inside, end = inside.split_with_sizes([before, view.layout.shape[axis], after], axis)
            pieces += [constant_piece(fill, margin) for margin in (start, end) if margin.numel()]
    return View.of(whole, pieces + view.pieces_at(inside))


def _reshaped(view: View, read: torch.Tensor, shape: Sequence[int]) -> View:
    """A contiguous copy of another view of the same memory."""
    layout = layout_of(read.shape, read.dtype)
    return View.of(layout.view(shape), View(view.memory, read).pieces_at(layout))


def _repeat(view: View, times: Sequence[int]) -> View:
    added = len(times) - view.layout.ndim
    if added < 0 or min(times, default=0) < 1:
        raise NotLazy
    shape, strides = (1,) * added + view.layout.shape, (0,) * added + view.layout.stride()
    read = view.layout.as_strided(
        [count for pair in zip(times, shape, strict=True) for count in pair],
        [stride for own in strides for stride in (0, own)],
    )
    return _reshaped(view, read, [time * count for time, count in zip(times, shape, strict=True)])


def _im2col(view: View, kernel: list[int], dilation: list[int], padding: list[int], step: list[int]) -> View:
    layout = view.layout
    if dilation != [1, 1] or any(padding) or layout.ndim not in (3, 4) or not layout.is_floating_point():
        raise NotLazy
    windows = layout.unfold(-2, kernel[0], step[0]).unfold(-2, kernel[1], step[1])
    shape = (*layout.shape[:-3], layout.shape[-3] * kernel[0] * kernel[1], -1)
    return _reshaped(view, windows.movedim((-2, -1), (-4, -3)), shape)


COPIES: dict[Any, Callable[..., Any]] = {
    aten._to_copy.default: _to_copy,
    aten.clone.default: _to_copy,
    aten.copy_.default: _copy_,
    aten.fill_.Scalar: _fill_,
    aten.fill_.Tensor: _fill_,
    aten.zero_.default: _fill_,
    aten.cat.default: _cat,
    aten.stack.default: _stack,
    aten.constant_pad_nd.default: _constant_pad,
    aten.repeat.default: _repeat,
    aten.im2col.default: _im2col,
}
