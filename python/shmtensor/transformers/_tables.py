"""Arithmetic on a lazy tensor. torch does it on the 256 values that each channel can have, so it is exact."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from ._pieces import NotLazy, Piece
from ._views import LEVELS, MOST_CHANNELS, View

aten = torch.ops.aten

# Each is rounded once, so its result cannot depend on how torch vectorises it.
_NAMES = ("add", "sub", "mul", "div", "clamp", "clamp_min", "clamp_max", "round", "floor", "ceil", "neg")
ARITHMETIC = {
    getattr(packet, overload)
    for packet in (aten.rsub, *(getattr(aten, name + end) for name in _NAMES for end in ("", "_")))
    for overload in packet.overloads()
    if overload in ("default", "Tensor", "Scalar")
}


@functools.cache
def is_in_place(operation: Any) -> bool:
    return bool(operation._schema.is_mutable)


def with_tables(pieces: list[Piece], work: Callable[[torch.Tensor], torch.Tensor]) -> list[Piece]:
    tables = {id(piece.table): piece.table for piece in pieces}
    changed = {key: work(table).contiguous() for key, table in tables.items()}
    return [Piece(*piece[:5], changed[id(piece.table)]) for piece in pieces]


def converted(pieces: list[Piece], dtype: torch.dtype) -> list[Piece]:
    if dtype.is_complex:
        raise NotLazy
    return with_tables(pieces, lambda table: table.to(dtype))


def arithmetic(operation: Any, *arguments: Any, **keywords: Any) -> View:
    views = [argument for argument in arguments if isinstance(argument, View)]
    tensors = [argument for argument in arguments if isinstance(argument, torch.Tensor)]
    in_place = is_in_place(operation)
    # With an alpha, torch fuses a multiplication and an addition in some lanes only.
    has_alpha = len(arguments) > 2 and "clamp" not in operation.__name__
    if keywords or has_alpha or len(views) != 1 or len(tensors) > 1 or not views[0].layout.ndim:
        raise NotLazy
    (view,) = views
    if in_place and arguments[0] is not view:
        raise NotLazy
    operand = tensors[0] if tensors else None
    axis = None if operand is None else _axis_of(operand, view.layout)

    def work(table: torch.Tensor, channels: slice = slice(None)) -> torch.Tensor:
        own = {id(view): table.clone() if in_place else table}
        if operand is not None and operand.ndim:  # one without axes promotes types differently
            own[id(operand)] = operand.reshape(-1, 1)[channels]
        result: torch.Tensor = operation(*(own.get(id(argument), argument) for argument in arguments))
        return result

    layout = view.layout if in_place and view.is_whole() else aten._to_copy.default(view.layout)
    pieces = view.pieces_at(layout)
    if axis is None:
        pieces = with_tables(pieces, work)
    else:
        pieces = _by_channel(pieces, layout.stride(axis), layout.shape[axis], work)
    if in_place:
        view.overwrite(pieces if layout is view.layout else View.of(layout, pieces).pieces_at(view.layout))
        return view
    dtype = pieces[0].table.dtype
    if dtype.is_complex:
        raise NotLazy
    return View.of(aten._to_copy.default(layout, dtype=dtype), pieces)


def _axis_of(operand: torch.Tensor, layout: torch.Tensor) -> int | None:
    """The axis along which the operand varies, counted from the end."""
    varying = [axis - operand.ndim for axis, count in enumerate(operand.shape) if count != 1]
    if operand.requires_grad or not operand.is_cpu or operand.ndim > layout.ndim or len(varying) > 1:
        raise NotLazy
    if varying and not operand.numel() == layout.shape[varying[0]] <= MOST_CHANNELS:
        raise NotLazy
    return varying[0] if varying else None


def _by_channel(
    pieces: list[Piece], stride: int, count: int, work: Callable[[torch.Tensor, slice], torch.Tensor]
) -> list[Piece]:
    """Gives each piece a table with a row for each of its channels, which are `stride` apart in memory."""
    tables: dict[tuple[int, ...], torch.Tensor] = {}
    result = []
    for piece in pieces:
        first, reach = divmod(piece.target % (stride * count), stride)
        channels, step, row_step = 1, 1, 0
        axes = []
        for own_count, target, source, row in piece.axes:
            own_step, rest = divmod(target % (stride * count), stride)
            reach += rest * (own_count - 1)
            if (own_step and channels > 1) or (row and not own_step):
                raise NotLazy
            if own_step:
                channels, step, row_step = own_count, own_step, row
            axes.append((own_count, target, source, int(own_step > 0)))
        last = first + (channels - 1) * step
        if reach >= stride or last >= count:
            raise NotLazy
        key = (id(piece.table), piece.row, row_step, first, step, last)
        if key not in tables:
            rows = _rows_of(piece.table, piece.row, row_step, channels)
            tables[key] = work(rows, slice(first, last + 1, step)).contiguous()
        result.append(Piece(tuple(axes), piece.target, piece.source, 0, piece.pixels, tables[key]))
    return result


def _rows_of(table: torch.Tensor, first: int, step: int, count: int) -> torch.Tensor:
    if (first, step, count) == (0, 1, table.shape[0]):
        return table
    return table.as_strided(
        (count, LEVELS), (step * LEVELS, 1), table.storage_offset() + first * LEVELS
    ).contiguous()
