"""Walks strided operands block by block, staging them for a loop that knows only contiguous ones."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from opsmith.runtime.core.meta import is_dense
from opsmith.runtime.cpu.primitives import call, words
from opsmith.runtime.plans.buffer import Buffer, merged_axes

Integers = tuple[int, ...]
LOOP, LANES, INPUTS, OTHERS, RANK, BLOCK_PLANES, BLOCK_ROWS, BLOCK_COLUMNS, PLANES_FIRST, SHAPE = range(10)
LANE_SLOT, LANE_OFFSET, LANE_MOVER, LANE_ITEMSIZE, LANE_STRIDES = range(5)

BLOCK = 1024  # elements: a few staged lanes fit in the first-level cache
MAX_LANES = 256
_UNSTAGED_BLOCK = 16 * BLOCK
_TILE = 32
_SHORT_ROW = 256
_TINY_PLANE = 15
_WORTH_A_CALL, _WORTH_A_LOOP = 96, 1 << 17  # elements of a row, and of a launch
_STAGE_BYTES = 8 * BLOCK + 192  # not a multiple of 4096, which would map all lanes to the same cache sets
_BOOKKEEPING_BYTES = 33 << 11  # half a page off, so that loads from a stage do not alias stores to a large tensor


@dataclass(frozen=True)
class Walk:
    """An iteration space of at least three axes, cut into blocks along the last three. Strides count elements."""

    shape: list[int]
    strides: list[list[int]]
    block: tuple[int, int, int]

    @property
    def blocks(self) -> int:
        counts = (-(-size // step) for size, step in zip(self.shape[-3:], self.block, strict=True))
        return math.prod(self.shape[:-3]) * math.prod(counts)

    def is_dense(self, lane: int) -> bool:
        """Whether each block of this lane is contiguous as it lies."""
        _, rows, columns = self.block
        is_whole = rows == 1 or columns == self.shape[-1]
        return is_whole and is_dense(self.block, tuple(self.strides[lane][-3:]))

    def goes_through_planes(self, staged: Sequence[int]) -> bool:
        """Whether to take the same block of every plane in turn, because what is staged is the same in them all."""
        return self.shape[-3] > 1 and bool(staged) and not any(self.strides[lane][-3] for lane in staged)


def plan_walk(lanes: Sequence[Buffer], *, staging: bool) -> Walk:
    """Order the axes as the last lane lies in memory, merge those that allow it, and choose the block."""
    merged = merged_axes(lanes)
    merged[:0] = [(1, [0] * len(lanes))] * (3 - len(merged))

    width, inner = merged[-1]
    across = next((i for i, (_, s) in enumerate(merged[:-1]) if any(map(_is_transposed, s, inner))), None)
    if across is not None:
        merged.insert(-1, merged.pop(across))
    if merged[-3][0] * merged[-2][0] * width < _SHORT_ROW:  # a block would not repay its bookkeeping
        deep = max(range(len(merged) - 2), key=lambda i: (min(merged[i][0], _TILE), i))
        merged.insert(-2, merged.pop(deep))
    (depth, _), (height, outer) = merged[-3:-1]
    limit = BLOCK if staging else _UNSTAGED_BLOCK
    # A row that repeats is staged once, so long ones are worth taking several at a time too.
    is_cheap = all(not row * step or (row == width and step == 1) for row, step in zip(outer, inner, strict=True))
    if across is not None:
        columns = min(width, max(limit // min(height, _TILE) // _TILE, 1) * _TILE)
        rows = height if height * columns <= limit else limit // columns // 8 * 8
    elif width < _SHORT_ROW or not staging or (is_cheap and width <= BLOCK // 2):
        rows, columns = max(1, min(height, limit // width)), min(width, limit)
    else:
        rows, columns = 1, min(width, BLOCK)
    planes = max(min(depth, limit // (rows * columns)), 1) if (rows, columns) == (height, width) else 1
    by_lane = [[strides[lane] for _, strides in merged] for lane in range(len(lanes))]
    return Walk([size for size, _ in merged], by_lane, (planes, rows, columns))


def plan_rows(walk: Walk) -> tuple[Walk, tuple[int, ...]] | None:
    """The walk by single rows, and the lanes that are constant along one, if those repay a loop of their own."""
    steps, width = [strides[-1] for strides in walk.strides], walk.shape[-1]
    fixed = tuple(lane for lane, step in enumerate(steps) if step == 0)
    if (
        width < _WORTH_A_CALL
        or width > _UNSTAGED_BLOCK
        or math.prod(walk.shape) < _WORTH_A_LOOP
        or set(steps) != {0, 1}
    ):
        return None
    return (replace(walk, block=(1, 1, width)), fixed) if any(any(walk.strides[lane]) for lane in fixed) else None


def _is_transposed(outer_stride: int, inner_stride: int) -> bool:
    return abs(outer_stride) == 1 and abs(inner_stride) > 1


def sweep(arguments: int, frame: int, begin: int, end: int, total: int, workspace: int) -> None:
    """Run blocks [begin, end). With no loop it copies the first lane into the second."""
    header = words(arguments)
    lanes, rank = header[LANES], header[RANK]
    depth, height, width = header[SHAPE + rank - 3], header[SHAPE + rank - 2], header[SHAPE + rank - 1]
    block_planes, block_rows, block_columns = header[BLOCK_PLANES], header[BLOCK_ROWS], header[BLOCK_COLUMNS]
    first_lane, lane_bytes = arguments + 8 * (SHAPE + rank), 8 * (LANE_STRIDES + rank)
    last = LANE_STRIDES + rank - 1

    passed = words(workspace)  # the loop's arguments: a (slot, offset) pair each
    for word in range(2 * header[OTHERS]):
        passed[2 * lanes + word] = words(first_lane + lanes * lane_bytes)[word]
    origins = words(workspace + _BOOKKEEPING_BYTES - 24 * MAX_LANES)
    sources = words(workspace + _BOOKKEEPING_BYTES - 16 * MAX_LANES)
    staged = words(workspace + _BOOKKEEPING_BYTES - 8 * MAX_LANES)  # the shape of what each stage holds

    across, down = (width + block_columns - 1) // block_columns, (height + block_rows - 1) // block_rows
    deep = (depth + block_planes - 1) // block_planes
    outer, rest = divmod(begin, deep * down * across)
    plane, rest = (rest % deep, rest // deep) if header[PLANES_FIRST] else divmod(rest, down * across)
    plane, row, column = plane * block_planes, rest // across * block_rows, rest % across * block_columns
    for block in range(begin, end):
        size = min(block_planes, depth - plane), min(block_rows, height - row), min(block_columns, width - column)
        count, extent = size[0] * size[1] * size[2], (size[0] << 40) + (size[1] << 20) + size[2]
        for index in range(lanes):
            lane = words(first_lane + index * lane_bytes)
            if block == begin or plane + row + column == 0:
                origins[index] = _address(lane, frame, header, outer, rank - 3)
            address = origins[index] + plane * lane[last - 2] + row * lane[last - 1] + column * lane[last]
            passed[2 * index], passed[2 * index + 1] = 0, address
            if lane[LANE_MOVER] and header[LOOP]:
                passed[2 * index + 1] = stage = workspace + _BOOKKEEPING_BYTES + index * _STAGE_BYTES
                stale = block == begin or sources[index] != address or staged[index] != extent
                if index < header[INPUTS] and stale:
                    lying = address, lane[last - 2], lane[last - 1], lane[last]
                    _move(lane[LANE_MOVER], lying, _dense(stage, size, lane[LANE_ITEMSIZE]), size)
                staged[index] = extent
            sources[index] = address

        if header[LOOP]:
            call(header[LOOP], workspace, frame, 0, count, count, 0)
        for index in range(header[INPUTS], lanes):
            lane, given = words(first_lane + index * lane_bytes), words(first_lane)
            if lane[LANE_MOVER]:
                source = _dense(passed[2 * index + 1], size, lane[LANE_ITEMSIZE])
                if not header[LOOP]:
                    source = sources[0], given[last - 2], given[last - 1], given[last]
                _move(lane[LANE_MOVER], source, (sources[index], lane[last - 2], lane[last - 1], lane[last]), size)

        carry = True
        if header[PLANES_FIRST]:
            plane, carry = _advance(plane, block_planes, depth, carry)
        column, carry = _advance(column, block_columns, width, carry)
        row, carry = _advance(row, block_rows, height, carry)
        if not header[PLANES_FIRST]:
            plane, carry = _advance(plane, block_planes, depth, carry)
        outer += carry


def _advance(place: int, step: int, size: int, carry: bool) -> tuple[int, bool]:
    """One digit of a counter: its next place, and whether it has wrapped."""
    place += step * carry
    return (0, True) if place >= size else (place, False)


def _dense(address: int, size: Integers, itemsize: int) -> Integers:
    return address, size[1] * size[2] * itemsize, size[2] * itemsize, itemsize


def _move(mover: int, source: Integers, target: Integers, size: Integers) -> None:
    """Each side is an address and three strides. Tiny planes go a row at a time, so that the loops are long."""
    (here, deep, down, across), (there, to_deep, to_down, to_across), (planes, rows, columns) = source, target, size
    if deep == rows * down and to_deep == rows * to_down:
        planes, rows = 1, planes * rows
    elif rows * columns <= _TINY_PLANE and rows < planes:
        planes, rows, deep, down, to_deep, to_down = rows, planes, down, deep, to_down, to_deep
    call(mover, here, deep, down, across, there, to_deep, to_down, to_across, planes, rows, columns)


def sweep_rows(arguments: int, frame: int, begin: int, end: int, total: int, workspace: int) -> None:
    """`sweep` for a walk from `plan_rows`, which stages nothing. The loop is called for each row."""
    header, passed = words(arguments), words(workspace)
    lanes, rank = header[LANES], header[RANK]
    first_lane, lane_bytes = arguments + 8 * (SHAPE + rank), 8 * (LANE_STRIDES + rank)
    for word in range(2 * header[OTHERS]):
        passed[2 * lanes + word] = words(first_lane + lanes * lane_bytes)[word]
    steps, height, width = words(workspace + _BOOKKEEPING_BYTES), header[SHAPE + rank - 2], header[SHAPE + rank - 1]
    while begin < end:
        for index in range(lanes):
            lane = words(first_lane + index * lane_bytes)
            passed[2 * index], steps[index] = 0, lane[LANE_STRIDES + rank - 2]
            passed[2 * index + 1] = _address(lane, frame, header, begin, rank - 1)
        rows = min(height - begin % height, end - begin)
        for _ in range(rows):
            call(header[LOOP], workspace, frame, 0, width, width, 0)
            for index in range(lanes):
                passed[2 * index + 1] += steps[index]
        begin += rows


def _address(lane: Any, frame: int, header: Any, position: int, axes: int) -> Any:
    """Where a lane is at a flat position among the first `axes` axes."""
    address = words(frame)[lane[LANE_SLOT]] + lane[LANE_OFFSET]
    for axis in range(axes - 1, -1, -1):
        address += position % header[SHAPE + axis] * lane[LANE_STRIDES + axis]
        position //= header[SHAPE + axis]
    return address
