"""The geometry of a lazy tensor: its memory is a list of strided copies of pixels that are yet to be made."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

# A count, and the strides in the target, in the source and among the table's rows.
Axis = tuple[int, int, int, int]
# The strides in the memory that is read, in the target, in the source and among the rows; and the count.
_ViewAxis = tuple[int, int, int, int, int]


class NotLazy(Exception):
    """The step cannot be put off, so torch takes it on real tensors."""


class Piece(NamedTuple):
    """For each position along the axes, memory[target] = table[row, pixels[source]].

    The axes are nested in the target, the outermost first, and each has at least two positions. Where pieces
    overlap, the later one counts.
    """

    axes: tuple[Axis, ...]
    target: int
    source: int
    row: int
    pixels: Any  # a Pixels
    table: Any  # a contiguous tensor [rows, 256], never changed

    def last(self) -> int:
        return self.target + sum((count - 1) * stride for count, stride, _, _ in self.axes)


def nested(axes: Iterable[Axis]) -> tuple[Axis, ...]:
    return tuple(sorted((axis for axis in axes if axis[0] > 1), key=lambda axis: -axis[1]))


def is_nested(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether each axis steps over all that the inner ones reach, so that no element comes twice."""
    reach = 0
    for stride, count in sorted(zip(strides, shape, strict=True)):
        if count > 1 and stride <= reach:
            return False
        reach += (count - 1) * stride
    return True


class _Box(NamedTuple):
    """Part of a view. "Read" is its place in the memory that is read, less what is accounted for."""

    axes: list[_ViewAxis]
    start: tuple[int, int, int, int]  # read, target, source, row
    depth: int  # how many of the piece's axes are accounted for


def moved(
    pieces: Iterable[Piece],
    shape: Sequence[int],
    view: tuple[int, Sequence[int]],
    to: tuple[int, Sequence[int]],
) -> list[Piece]:
    """The pieces that copy a view of `pieces` to another place. Both are an offset and strides."""
    (start, strides), (target, target_strides) = view, to
    axes = [
        (stride, target_stride, 0, 0, count)
        for count, stride, target_stride in zip(shape, strides, target_strides, strict=True)
        if count > 1
    ]
    last = start + sum(axis[0] * (axis[4] - 1) for axis in axes)
    is_shift = all(axis[0] == axis[1] for axis in axes) and last - start + 1 == math.prod(shape)
    # A step here takes as long as copying some thousand elements.
    steps_left = 256 + math.prod(shape) // 4096
    result = []
    for piece in pieces:
        if piece.target > last or (piece_last := piece.last()) < start:
            continue
        if is_shift and start <= piece.target and piece_last <= last:
            result.append(Piece(piece.axes, piece.target - start + target, *piece[2:]))
            continue
        if (crop := _cropped(piece, axes, start, target)) is not None:
            result.append(crop)
            continue
        boxes = [_Box(axes, (start - piece.target, target, piece.source, piece.row), 0)]
        # What lies between the piece's elements is not its own.
        levels = piece.axes if piece.axes and piece.axes[-1][1] == 1 else (*piece.axes, (1, 1, 0, 0))
        while boxes:
            box = boxes.pop()
            if box.depth == len(levels):
                own = nested((count, to, source, row) for _, to, source, row, count in box.axes)
                result.append(Piece(own, *box.start[1:], piece.pixels, piece.table))
                continue
            parts = _located(box, levels[box.depth])
            steps_left -= len(parts) > 1
            if steps_left < 0:
                raise NotLazy
            boxes += parts
    return result


def _cropped(piece: Piece, axes: list[_ViewAxis], start: int, target: int) -> Piece | None:
    """The usual case, quickly: the view lies inside the piece, and each of its axes is one of the piece's."""
    unmatched = {axis[0]: axis for axis in axes}
    rest, source, row = start - piece.target, piece.source, piece.row
    own = []
    for count, stride, source_stride, row_stride in piece.axes:
        first, rest = divmod(rest, stride)
        _, to, _, _, own_count = unmatched.pop(stride, (0, 0, 0, 0, 1))
        if first < 0 or first + own_count > count:
            return None
        source, row = source + first * source_stride, row + first * row_stride
        own.append((own_count, to, source_stride, row_stride))
    own_axes = nested(own)
    is_all = rest == 0 and len(own_axes) == len(axes)
    return Piece(own_axes, target, source, row, piece.pixels, piece.table) if is_all else None


def _located(box: _Box, level: Axis) -> list[_Box]:
    """The box with one more axis of a piece accounted for; or its parts; or none if it lies outside."""
    count, stride, source, row = level
    first, rest = divmod(box.start[0], stride)
    last, last_rest = first, rest
    for axis in box.axes:
        last += axis[0] // stride * (axis[4] - 1)
        last_rest += axis[0] % stride * (axis[4] - 1)
    if last_rest >= stride:
        return _without_carry(box, stride, stride - rest)
    if last < 0 or first >= count:
        return []
    if first < 0 or last >= count:
        return _cut_before(
            box, [axis[0] // stride for axis in box.axes], -first if first < 0 else count - first
        )
    axes = [
        (read % stride, to, own_source + read // stride * source, own_row + read // stride * row, own_count)
        for read, to, own_source, own_row, own_count in box.axes
    ]
    _, target, first_source, first_row = box.start
    return [_Box(axes, (rest, target, first_source + first * source, first_row + first * row), box.depth + 1)]


def _without_carry(box: _Box, stride: int, room: int) -> list[_Box]:
    """For a box that runs from one position of a piece's axis into the next, as a flattened image does."""
    for index, (read, to, source, row, count) in enumerate(box.axes):
        period = stride // math.gcd(stride, read)
        if 1 < period < count:
            if count % period:
                return _cut(box, index, count - count % period)
            outer = (read * period, to * period, source * period, row * period, count // period)
            axes = [*box.axes[:index], outer, (read, to, source, row, period), *box.axes[index + 1 :]]
            return [box._replace(axes=axes)]
    return _cut_before(box, [axis[0] % stride for axis in box.axes], room)


def _cut_before(box: _Box, steps: list[int], limit: int) -> list[_Box]:
    """Cuts the axis with the longest step, where the sum of the steps first reaches the limit."""
    spans = [step * (axis[4] - 1) for step, axis in zip(steps, box.axes, strict=True)]
    index = max(range(len(steps)), key=lambda index: steps[index] if spans[index] else 0)
    others = sum(spans) - spans[index]
    return _cut(box, index, max(1, -((others - limit) // steps[index])))


def _cut(box: _Box, index: int, position: int) -> list[_Box]:
    read, to, source, row, count = box.axes[index]
    before, after = list(box.axes), list(box.axes)
    before[index], after[index] = (read, to, source, row, position), (read, to, source, row, count - position)
    start = box.start
    later = (
        start[0] + position * read,
        start[1] + position * to,
        start[2] + position * source,
        start[3] + position * row,
    )
    return [_Box(before, start, box.depth), _Box(after, later, box.depth)]
