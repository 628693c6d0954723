"""Walks strided operands block by block, staging them for a loop that knows only contiguous ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from opsmith.runtime.buffer import Buffer
from opsmith.runtime.cpu.primitives import call, words

LOOP, LANES, INPUTS, OTHERS, RANK, BLOCK_ROWS, BLOCK_COLUMNS, SHAPE = range(8)
LANE_SLOT, LANE_OFFSET, LANE_MOVER, LANE_ITEMSIZE, LANE_STRIDES = range(5)

BLOCK = 1024  # elements: a few staged lanes fit in the first-level cache
MAX_LANES = 256
_UNSTAGED_BLOCK = 16 * BLOCK
_TILE = 32
_SHORT_ROW = 64
_STAGE_BYTES = 8 * BLOCK + 192  # not a multiple of 4096, which would map all lanes to the same cache sets
_BOOKKEEPING_BYTES = 1 << 16


@dataclass(frozen=True)
class Walk:
    """An iteration space of at least two axes, cut into blocks along the last two. Strides count elements."""

    shape: list[int]
    strides: list[list[int]]
    rows: int
    columns: int

    @property
    def blocks(self) -> int:
        count = -(-self.shape[-2] // self.rows) * -(-self.shape[-1] // self.columns)
        for size in self.shape[:-2]:
            count *= size
        return count

    def is_dense(self, lane: int) -> bool:
        """Whether each block of this lane is contiguous as it lies."""
        row_stride, stride = self.strides[lane][-2:]
        whole_rows = self.columns == self.shape[-1] == row_stride
        return (stride == 1 or self.shape[-1] == 1) and (self.rows == 1 or whole_rows)


def plan_walk(lanes: Sequence[Buffer], *, staging: bool) -> Walk:
    """Order the axes as the last lane lies in memory, merge those that allow it, and choose the block."""
    axes = [(size, [lane.strides[axis] for lane in lanes]) for axis, size in enumerate(lanes[0].shape) if size != 1]
    axes.sort(key=lambda axis: -abs(axis[1][-1]))
    merged: list[tuple[int, list[int]]] = []
    for size, strides in axes:
        if merged and all(outer == size * inner for outer, inner in zip(merged[-1][1], strides, strict=True)):
            size *= merged.pop()[0]
        merged.append((size, strides))
    merged[:0] = [(1, [0] * len(lanes))] * (2 - len(merged))

    width, inner = merged[-1]
    across = next((i for i, (_, s) in enumerate(merged[:-1]) if any(map(_is_transposed, s, inner))), None)
    if across is not None:
        merged.insert(-1, merged.pop(across))
    height, outer = merged[-2]
    limit = BLOCK if staging else _UNSTAGED_BLOCK
    # A row that repeats is staged once, so long ones are worth taking several at a time too.
    repeats = all(row == 0 or (row == width and step == 1) for row, step in zip(outer, inner, strict=True))
    if across is not None:
        columns = min(width, max(_TILE, BLOCK // height))
        rows = min(height, BLOCK // columns)
    elif width < _SHORT_ROW or not staging or (repeats and width <= BLOCK // 2):
        rows, columns = max(1, min(height, limit // width)), min(width, limit)
    else:
        rows, columns = 1, min(width, BLOCK)
    by_lane = [[strides[lane] for _, strides in merged] for lane in range(len(lanes))]
    return Walk([size for size, _ in merged], by_lane, rows, columns)


def _is_transposed(outer_stride: int, inner_stride: int) -> bool:
    return abs(outer_stride) == 1 and abs(inner_stride) > 1


def sweep(arguments: int, frame: int, begin: int, end: int, total: int, workspace: int) -> None:
    """Run blocks [begin, end). With no loop it copies the first lane into the second."""
    header = words(arguments)
    lanes, rank = header[LANES], header[RANK]
    height, width = header[SHAPE + rank - 2], header[SHAPE + rank - 1]
    block_rows, block_columns = header[BLOCK_ROWS], header[BLOCK_COLUMNS]
    first_lane, lane_bytes = arguments + 8 * (SHAPE + rank), 8 * (LANE_STRIDES + rank)
    last = LANE_STRIDES + rank - 1

    passed = words(workspace)  # the loop's arguments: a (slot, offset) pair each
    for word in range(2 * header[OTHERS]):
        passed[2 * lanes + word] = words(first_lane + lanes * lane_bytes)[word]
    planes = words(workspace + _BOOKKEEPING_BYTES - 24 * MAX_LANES)
    sources = words(workspace + _BOOKKEEPING_BYTES - 16 * MAX_LANES)
    staged = words(workspace + _BOOKKEEPING_BYTES - 8 * MAX_LANES)  # the shape of what each stage holds

    across = (width + block_columns - 1) // block_columns
    down = (height + block_rows - 1) // block_rows
    column, row, plane = begin % across * block_columns, begin // across % down * block_rows, begin // (across * down)
    for block in range(begin, end):
        rows, columns = min(block_rows, height - row), min(block_columns, width - column)
        for index in range(lanes):
            lane = words(first_lane + index * lane_bytes)
            if block == begin or row + column == 0:
                address, rest = words(frame)[lane[LANE_SLOT]] + lane[LANE_OFFSET], plane
                for axis in range(rank - 3, -1, -1):
                    address += rest % header[SHAPE + axis] * lane[LANE_STRIDES + axis]
                    rest //= header[SHAPE + axis]
                planes[index] = address
            address = planes[index] + row * lane[last - 1] + column * lane[last]
            passed[2 * index], passed[2 * index + 1] = 0, address
            if lane[LANE_MOVER] and header[LOOP]:
                stage, size = workspace + _BOOKKEEPING_BYTES + index * _STAGE_BYTES, lane[LANE_ITEMSIZE]
                passed[2 * index + 1] = stage
                stale = block == begin or sources[index] != address or staged[index] != (rows << 32) + columns
                if index < header[INPUTS] and stale:
                    call(
                        lane[LANE_MOVER],
                        address,
                        lane[last - 1],
                        lane[last],
                        stage,
                        columns * size,
                        size,
                        rows,
                        columns,
                    )
                staged[index] = (rows << 32) + columns
            sources[index] = address

        if header[LOOP]:
            call(header[LOOP], workspace, frame, 0, rows * columns, rows * columns, 0)
        for index in range(header[INPUTS], lanes):
            lane = words(first_lane + index * lane_bytes)
            if lane[LANE_MOVER]:
                start, row_stride, stride = passed[2 * index + 1], columns * lane[LANE_ITEMSIZE], lane[LANE_ITEMSIZE]
                if not header[LOOP]:
                    start, row_stride, stride = sources[0], words(first_lane)[last - 1], words(first_lane)[last]
                call(
                    lane[LANE_MOVER],
                    start,
                    row_stride,
                    stride,
                    sources[index],
                    lane[last - 1],
                    lane[last],
                    rows,
                    columns,
                )

        column += block_columns
        if column >= width:
            column, row = 0, row + block_rows
            if row >= height:
                row, plane = 0, plane + 1
