"""Sizes a row kernel's teams, grid and workspace, and encodes its table."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from opsmith.runtime import dtypes
from opsmith.runtime.compiler.gpu_intrinsics import MAX_THREADS, WARP
from opsmith.runtime.cuda.code import Source
from opsmith.runtime.cuda.rows import kernel, teams
from opsmith.runtime.dtypes import DType
from opsmith.runtime.plans.buffer import Buffer, Slot
from opsmith.runtime.plans.plan import Launch, Loop, Plan
from opsmith.runtime.plans.rows import RowKernel
from opsmith.runtime.plans.schedule import Load, Store

_TURNS = 4  # that a thread of a full grid takes along a row, which repay finding the row
_FULL_GRID = 1 << 17  # threads
_MOST_BLOCKS = 2048  # that get a workspace
_MOST_WORKSPACE = 64 << 20  # bytes

Word = tuple[int, int]


class _Grid(NamedTuple):
    team: int  # threads
    blocks: int


def _grid(launch: RowKernel) -> _Grid:
    """It depends on the shapes alone, and so does the order of a sum."""
    widest = min(1 << (-(-launch.partition.width // teams.COLUMNS) - 1).bit_length(), MAX_THREADS * _TURNS)
    team = widest if launch.units * widest <= _FULL_GRID else max(widest // _TURNS, min(widest, WARP))
    team = min(team, MAX_THREADS)
    blocks = -(-launch.units * team // MAX_THREADS)
    if launch.scratch_bytes:
        blocks = min(blocks, _MOST_BLOCKS, _MOST_WORKSPACE * team // (launch.scratch_bytes * MAX_THREADS))
    return _Grid(team, max(blocks, 1))


def with_workspaces(plan: Plan) -> Plan:
    """Give each row kernel that has temporaries a last output, in which every team of its grid has room for them."""

    def provided(launch: Launch) -> Launch:
        if isinstance(launch, Loop):
            return replace(launch, body=with_workspaces(launch.body))
        if not (isinstance(launch, RowKernel) and launch.scratch_bytes):
            return launch
        team, blocks = _grid(launch)
        size = min(launch.units, blocks * MAX_THREADS // team) * launch.scratch_bytes
        return replace(launch, outputs=(*launch.outputs, Buffer(Slot(size), (size,), dtypes.uint8, (1,))))

    return replace(plan, steps=tuple(tuple(map(provided, step)) for step in plan.steps))


def _needs_barriers(launch: RowKernel) -> bool:
    """Whether two threads may touch one element. In passes over the same window, each keeps to its own columns."""
    schedule = launch.schedule
    accesses = [
        (x, launch.buffer(schedule.places[x.place]), each.length)
        for each in kernel.all_passes(schedule)
        for x in each.instructions
        if isinstance(x, (Load, Store))
    ]
    return any(
        Store in (type(a), type(b)) and x.overlaps(y) and (x != y or None in (x_length, y_length))
        for (a, x, x_length), (b, y, y_length) in itertools.combinations(accesses, 2)
    )


def encode(launch: RowKernel, reference: Callable[[object, DType], Word]) -> tuple[Source, int, list[Word]]:
    """Its code, its number of blocks, and its words. `reference` gives the word for a buffer or a number."""
    schedule, cut, (team, blocks) = launch.schedule, launch.partition, _grid(launch)
    numbers, kinds = [x for x in launch.inputs if not isinstance(x, Buffer)], kernel.number_types(schedule)
    strides = [launch.strides(place) for place in schedule.places]
    values: list[object] = [*launch.lengths, *numbers]
    for place, (per_piece, per_strip, *_, step) in zip(schedule.places, strides, strict=True):
        buffer = launch.buffer(place)
        values += buffer.offset if place.role == "temporary" else buffer, per_piece, per_strip, step
    for axis, size in reversed(list(enumerate(launch.rows))):
        values += size, *(each[2 + axis] for each in strides)
    height, workspace = -(-cut.span // cut.pieces), launch.outputs[-1] if launch.scratch_bytes else 0
    header = [len(launch.skips), teams.LENGTHS + len(values), team, launch.units, cut.span, cut.pieces, cut.strips]
    header += cut.width, height, workspace, launch.scratch_bytes
    first_number = len(header) + len(launch.lengths)
    words = [
        reference(value, kinds.get(at - first_number, dtypes.float64))
        for at, value in enumerate([*header, *values, *launch.skips])
    ]
    return kernel.row_source(schedule, len(launch.lengths), len(numbers), _needs_barriers(launch)), blocks, words
