"""What a lazy tensor is: a strided view of memory that is described by pieces until somebody needs it."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import torch

from .. import _native, _torch_memory
from ._pieces import NotLazy, Piece, is_nested, moved, nested
from ._pixel_sources import LocalPixels, Pixels

LEVELS = 256
UNCHANGED = torch.arange(LEVELS, dtype=torch.uint8, device="cpu").repeat(3, 1)
MOST_CHANNELS = 4
_ZERO = LocalPixels(lambda: torch.zeros(1, dtype=torch.uint8, device="cpu"))


@dataclasses.dataclass(slots=True)
class Memory:
    size: int
    pieces: list[Piece] | None  # never changed in place; None once the storage may have been written to
    storage: Any = None


@dataclasses.dataclass(slots=True)
class View:
    memory: Memory
    layout: (
        torch.Tensor
    )  # on the meta device, with the shape, strides and type that the real tensor would have

    @staticmethod
    def of(layout: torch.Tensor, pieces: list[Piece]) -> "View":
        return View(Memory(layout.numel(), pieces), layout)

    def pieces_at(self, target: torch.Tensor) -> list[Piece]:
        """What copying this view to `target` would write. It is broadcast to that shape."""
        if self.memory.pieces is None or not target.numel():
            raise NotLazy
        shape = target.shape
        layout = self.layout if self.layout.shape == shape else self.layout.expand(shape)
        place, target_place = _place_of(layout), _place_of(target)
        if place == target_place and self.is_whole():
            return self.memory.pieces
        return moved(self.memory.pieces, shape, place, target_place)

    def is_whole(self) -> bool:
        return self.layout.numel() == self.memory.size and _has_no_overlap(self.layout)

    def overwrite(self, pieces: list[Piece]) -> None:
        """With pieces that cover the view."""
        memory = self.memory
        if memory.pieces is None or memory.storage is not None:
            raise NotLazy
        if not _has_no_overlap(self.layout):
            raise NotLazy
        memory.pieces = pieces if self.layout.numel() == memory.size else memory.pieces + pieces

    def real(self, *, may_change: bool) -> torch.Tensor:
        """All views of one memory share one storage, as they would have."""
        memory, layout = self.memory, self.layout
        if memory.storage is None:
            assert memory.pieces is not None
            memory.storage = made(memory.pieces, memory.size, layout.dtype).untyped_storage()
        if may_change:
            memory.pieces = None
        tensor = torch.empty(0, dtype=layout.dtype, device="cpu")
        return tensor.set_(memory.storage, layout.storage_offset(), layout.shape, layout.stride())


def _has_no_overlap(layout: torch.Tensor) -> bool:
    return layout.is_contiguous() or is_nested(layout.shape, layout.stride())


def _place_of(tensor: torch.Tensor) -> tuple[int, Sequence[int]]:
    return int(tensor.storage_offset()), tensor.stride()


def layout_of(shape: Sequence[int], dtype: torch.dtype, *, channels_last: bool = False) -> torch.Tensor:
    """With channels_last, the third axis from the end is the innermost."""
    if not channels_last:
        return torch.empty(shape, dtype=dtype, device="meta")
    return torch.empty((*shape[:-3], *shape[-2:], shape[-3]), dtype=dtype, device="meta").movedim(-1, -3)


def piece_of(pixels: Pixels, layout: torch.Tensor, target: torch.Tensor) -> Piece:
    """Copies pixels that have `layout` to `target`."""
    axes = nested(zip(target.shape, target.stride(), layout.stride(), [0] * target.ndim, strict=True))
    return Piece(axes, int(target.storage_offset()), int(layout.storage_offset()), 0, pixels, UNCHANGED)


def constant_piece(values: torch.Tensor, target: torch.Tensor) -> Piece:
    """Fills `target` with one value, or with one for each channel."""
    values = values.expand(target.shape)
    distinct = values[tuple(slice(None) if stride else slice(1) for stride in values.stride())]
    if distinct.numel() > MOST_CHANNELS or not target.numel():
        raise NotLazy
    distinct = distinct.to(target.dtype).contiguous()
    rows = distinct.expand(target.shape).stride()
    axes = nested(zip(target.shape, target.stride(), [0] * target.ndim, rows, strict=True))
    return Piece(axes, int(target.storage_offset()), 0, 0, _ZERO, distinct.view(-1, 1).repeat(1, LEVELS))


def made(pieces: list[Piece], size: int, dtype: torch.dtype) -> torch.Tensor:
    tensor = torch.empty(size, dtype=dtype, device="cpu")
    _torch_memory.back(tensor)
    write(pieces, tensor)
    return tensor


def write(pieces: list[Piece], tensor: torch.Tensor) -> None:
    """Into the tensor's storage, which is what the pieces' targets count from."""
    for piece in pieces:
        piece.pixels.announce()
    storage, item_size = tensor.untyped_storage(), tensor.element_size()
    memory = storage.data_ptr(), storage.nbytes() // item_size
    for piece in pieces:
        assert piece.table.dtype == tensor.dtype
        _native.look_up(
            piece.axes,
            item_size,
            (*memory, piece.target),
            (*piece.pixels.span(), piece.source),
            (piece.table.data_ptr(), piece.table.numel(), piece.row * LEVELS),
        )
