"""Resizing a lazy tensor: by its source if it is whole images as they were decoded, and else here, later."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import torch

from ._copies import suggests_channels_last
from ._pieces import NotLazy, Piece, nested
from ._pixel_sources import LocalPixels, Resize, SourcePixels
from ._views import UNCHANGED, View, layout_of, made, piece_of

# With Pillow's numbers. An older torch has no Lanczos.
FILTERS = {
    getattr(torch.ops.aten, name).default: number
    for name, number in [
        ("_upsample_lanczos2d_aa", 1),
        ("_upsample_bilinear2d_aa", 2),
        ("_upsample_bicubic2d_aa", 3),
    ]
    if hasattr(torch.ops.aten, name)
}
# The daemon reproduces torch's kernel for these, which also gives the same bits for every memory format.
IS_REPRODUCED = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


def resize(
    operation: Any, view: View, size: Sequence[int], align_corners: bool, *scales: float | None
) -> View:
    shape = view.layout.shape
    is_plain = not align_corners and not any(scales) and len(shape) == 4 and shape[1] == 3 and min(size) > 0
    if not (IS_REPRODUCED and is_plain and view.layout.dtype == torch.uint8):
        raise NotLazy
    before = layout_of(shape, torch.uint8, channels_last=True)
    after = layout_of((*shape[:2], *size), torch.uint8, channels_last=True)
    pieces = view.pieces_at(before)
    if all(_is_whole_images(piece, shape) for piece in pieces):
        pieces = [_resized(piece, Resize(size[0], size[1], FILTERS[operation])) for piece in pieces]
        announced = pieces
    else:
        announced = pieces

        def here() -> torch.Tensor:
            resized: torch.Tensor = operation(_pixels_of(announced, before), size, False)
            return resized.contiguous(memory_format=torch.channels_last)

        pieces = [piece_of(LocalPixels(here), after, after)]
    for piece in announced:
        piece.pixels.announce()
    layout = after if suggests_channels_last(view.layout) else layout_of(after.shape, torch.uint8)
    return View.of(layout, View.of(after, pieces).pieces_at(layout))


def _pixels_of(pieces: list[Piece], layout: torch.Tensor) -> torch.Tensor:
    """In place if they are one crop of pixels that exist, and then only for as long as the pieces live."""
    piece = pieces[0]
    axes = nested((count, stride, 0, 0) for count, stride in zip(layout.shape, layout.stride(), strict=True))
    if (
        len(pieces) > 1
        or piece.table is not UNCHANGED
        or [axis[:2] for axis in piece.axes] != [axis[:2] for axis in axes]
    ):
        return made(pieces, layout.numel(), torch.uint8).as_strided(layout.shape, layout.stride())
    address, size = piece.pixels.span()
    pixels = torch.frombuffer((ctypes.c_uint8 * size).from_address(address), dtype=torch.uint8)
    sources = {target: source for _, target, source, _ in piece.axes}
    return pixels.as_strided(
        layout.shape, [sources.get(stride, stride) for stride in layout.stride()], piece.source
    )


def _is_whole_images(piece: Piece, shape: Sequence[int]) -> bool:
    """The piece's target has its channels last, as a source's pixels do."""
    pixels, size = piece.pixels, math.prod(shape[1:])
    if not isinstance(pixels, SourcePixels) or piece.table is not UNCHANGED:
        return False
    inner = [axis for axis in piece.axes if axis[1] % size or axis[2] % size]
    return (
        pixels.resize == pixels.source.own_size
        and pixels.resize[:2] == tuple(shape[2:])
        and piece.target % size == piece.source % size == 0
        and all(target == source < size for _, target, source, _ in inner)
        and math.prod(axis[0] for axis in inner) == size
    )


def _resized(piece: Piece, to: Resize) -> Piece:
    source = piece.pixels.source
    old, new = math.prod(source.shape[-3:]), 3 * to.height * to.width
    images = [
        (count, target // old * new, own // old * new, 0)
        for count, target, own, _ in piece.axes
        if target >= old
    ]
    image = [(to.height, 3 * to.width, 3 * to.width, 0), (to.width, 3, 3, 0), (3, 1, 1, 0)]
    pixels = SourcePixels(source, source.own_size if to[:2] == source.own_size[:2] else to)
    return Piece(
        nested(images + image), piece.target // old * new, piece.source // old * new, 0, pixels, UNCHANGED
    )
