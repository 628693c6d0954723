"""Both axes of a plane in one pass on the CPU, with vectors along its rows.

A few output rows are made at a time. First the input rows under each are mixed. Then each vector of the output adds up
some *terms*: a window of the mixed row, one vector wide, with its lanes permuted and weighted.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from opsmith.kernels.meta import Array
from opsmith.kernels.resampling.taps import Taps
from opsmith.kernels.simd.routines import address_of, typed_routine
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime import Buffer, Context, kernel, prange
from opsmith.runtime.compiler.intrinsics import intrinsic, ir, types
from opsmith.runtime.cpu.elements import Elements
from opsmith.runtime.cpu.emitter import Emitter, Int
from opsmith.runtime.dtypes import int32, int64
from opsmith.runtime.plans.plan import WORKSPACE_BYTES

_ROWS = 4  # which share the loading of a term
_TASK = 8192  # elements
_FLAT_TAPS = 8192  # whose terms stay in the cache
_ROW_COST = 6  # in terms


def fits(x: Buffer, width: int) -> bool:
    return _ROWS * (width + 32) * x.dtype.itemsize <= WORKSPACE_BYTES


def resample(ctx: Context, x: Buffer, down: Taps, across: Taps, out: Buffer) -> None:
    """Both are contiguous [planes, rows, columns]."""
    tile = Tile.for_target(x.dtype)
    starts, bases, lanes, weights = _terms(across, tile.lanes)
    if down.outputs > 1 and max(len(down.targets) * len(across.targets), down.inputs * across.inputs) <= _FLAT_TAPS:
        # Short rows cost more to begin than to make, so a small plane may do better as one row.
        flat = down.kron(across)
        mixing = len(down.targets) * -(-across.inputs // tile.lanes) // 2
        if len(_terms(flat, tile.lanes)[1]) < down.outputs * (len(bases) + _ROW_COST) + mixing:
            x, out = (y.reshape(y.shape[0], 1, y.shape[1] * y.shape[2]) for y in (x, out))
            resample(ctx, x, Taps.identity(1), flat, out)
            return
    index = int32 if x.dtype.itemsize == 4 else int64
    rows = (
        ctx.constant(a, dtype) for a, dtype in [(down.starts, int64), (down.sources, int64), (down.weights, x.dtype)]
    )
    terms = (
        ctx.constant(a, dtype) for a, dtype in [(starts, int64), (bases, int64), (lanes, index), (weights, x.dtype)]
    )
    # Rows that are only picked are read where they lie.
    picks = across.inputs >= tile.lanes and bool((np.diff(down.starts) == 1).all() and (down.weights == 1).all())
    ctx.launch(_resample, tile.key, x, tuple(rows), tuple(terms), int(picks), out=out)


def _terms(taps: Taps, lanes: int) -> tuple[Array, Array, Array, Array]:
    """Where each vector's terms begin, and for each term the start of its window, its permutation and its weights."""
    vector, lane = np.divmod(taps.targets, lanes)
    vectors = -(-taps.outputs // lanes)
    lowest = np.full(vectors, taps.inputs)
    np.minimum.at(lowest, vector, taps.sources)
    base = taps.sources - (taps.sources - lowest[vector]) % lanes
    base = np.minimum(base, max(taps.inputs - lanes, 0))
    # Taps of one output in one window need a term each.
    order = np.arange(len(base))
    is_first = (np.diff(taps.targets, prepend=-1) != 0) | (np.diff(base, prepend=-1) != 0)
    rank = order - np.maximum.accumulate(np.where(is_first, order, 0))
    keys = (vector * taps.inputs + base) * (rank.max(initial=0) + 1) + rank
    _, first, term = np.unique(keys, return_index=True, return_inverse=True)
    permutations, weights = np.zeros((2, len(first), lanes))
    permutations[term, lane], weights[term, lane] = taps.sources - base, taps.weights
    return np.searchsorted(vector[first], np.arange(vectors + 1)), base[first], permutations, weights


@kernel(check_bounds=False, check_races=False)
def _resample(
    key: str, x: Array, rows: tuple[Array, ...], terms: tuple[Array, ...], picks: int, out: Array, *, workspace: Array
) -> None:
    lines, band = len(out) * out.shape[1], _ROWS * (1 + _TASK // (_ROWS * max(x.shape[2], out.shape[2])))
    for task in prange((lines + band - 1) // band):
        job = address_of(x), x.shape[1], x.shape[2], address_of(out), out.shape[1], out.shape[2], address_of(workspace)
        down = address_of(rows[0]), address_of(rows[1]), address_of(rows[2])
        across = address_of(terms[0]), address_of(terms[1]), address_of(terms[2]), address_of(terms[3])
        _make_lines(key, job, down, across, picks, task * band, min((task + 1) * band, lines))


class _Job(NamedTuple):
    x: Int
    height: Int
    width: Int
    out: Int
    rows: Int
    columns: Int
    stage: Int


class _Down(NamedTuple):
    starts: Int
    sources: Int
    weights: Int


class _Across(NamedTuple):
    starts: Int
    bases: Int
    permutations: Int
    weights: Int


def _entry(table: Int, index: Int) -> Int:
    word = ir.IntType(64)
    return Int(table.builder, table.builder.load((table + index * 8).pointer(word), typ=word))


def _write(e: Emitter, tile: Tile, job: _Job, down: _Down, across: _Across, picks: Int, first: Int, last: Int) -> None:
    """Lines are the output rows of all planes, end to end."""
    builder, size = e.builder, tile.dtype.itemsize
    pitch, area = job.width * size, job.height * job.width * size
    plane_slot, row_slot = e.variable((job.x + first // job.rows * area).value), e.variable((first % job.rows).value)
    stage_pitch = (pitch + 127).round_down(64)
    for case in e.cases([picks.is_set]):
        with e.loop(first, last, _ROWS) as line:
            sources, targets = [], []
            for i in range(_ROWS):  # lines past the end repeat the last one
                plane, row = Int(builder, builder.load(plane_slot)), Int(builder, builder.load(row_slot))
                if case == 0:
                    sources.append(plane + _entry(down.sources, row) * pitch)
                else:
                    sources.append(job.stage + stage_pitch * i)
                    _mix_rows(e, tile, plane, job.width, down, row, sources[-1])
                targets.append(job.out + (line + i).at_most(last - 1) * job.columns * size)
                row = (row + 1).where(line + i + 1 < last, row)
                builder.store(plane.where(row < job.rows, plane + area).value, plane_slot)
                builder.store(row.where(row < job.rows, 0).value, row_slot)
            _mix_lanes(e, tile, sources, across, targets, job.columns)


def _mix_rows(e: Emitter, tile: Tile, plane: Int, width: Int, down: _Down, row: Int, to: Int) -> None:
    builder, items, lanes = e.builder, Elements(e, tile.dtype, tile.dtype), tile.lanes
    first, last = _entry(down.starts, row), _entry(down.starts, row + 1)

    def mix(column: Int, vectors: int, count: Int | None = None) -> None:
        sums = [e.variable(items.zeros(lanes)) for _ in range(vectors)]
        with e.loop(first, last) as tap:
            start = plane + (_entry(down.sources, tap) * width + column) * items.size
            items.prefetch_beyond(start, vectors * lanes)
            weight = items.broadcast(down.weights + tap * items.size, lanes)
            for i, total in enumerate(sums):
                value = items.load(start + i * tile.vector_bytes, lanes, count if i == vectors - 1 else None)
                builder.store(items.mul_add(weight, value, builder.load(total)), total)
        for i, total in enumerate(sums):
            items.store(builder.load(total), to + column * items.size + i * tile.vector_bytes)

    whole = (width - 1).round_down(4 * lanes)
    with e.loop(0, whole, 4 * lanes) as column:
        mix(column, 4)
    rest = width - whole
    for case in e.cases([rest < vectors * lanes + 1 for vectors in (1, 2, 3)]):
        mix(whole, case + 1, rest - case * lanes)


def _mix_lanes(e: Emitter, tile: Tile, sources: list[Int], across: _Across, targets: list[Int], columns: Int) -> None:
    builder, items, lanes = e.builder, Elements(e, tile.dtype, tile.dtype), tile.lanes
    index = int32 if items.size == 4 else int64
    with e.loop(0, columns, lanes) as column:
        sums = [e.variable(items.zeros(lanes)) for _ in sources]
        with e.loop(_entry(across.starts, column // lanes), _entry(across.starts, column // lanes + 1)) as term:
            base = _entry(across.bases, term) * items.size
            permutation = Elements(e, index, index).load(across.permutations + term * tile.vector_bytes, lanes)
            weights = items.load(across.weights + term * tile.vector_bytes, lanes)
            # A lane with no tap must stay as it is, even beside an infinity.
            has_tap = builder.fcmp_ordered("!=", weights, items.zeros(lanes))
            for source, total in zip(sources, sums, strict=True):
                values, old = _permuted(builder, items.load(source + base, lanes), permutation), builder.load(total)
                builder.store(builder.select(has_tap, items.mul_add(weights, values, old), old), total)
        for case in e.cases([columns - column >= lanes]):
            for target, total in zip(targets, sums, strict=True):
                items.store(builder.load(total), target + column * items.size, columns - column if case else None)


def _permuted(builder: ir.IRBuilder, values: ir.Value, permutation: ir.Value) -> ir.Value:
    """LLVM has no shuffle by a run-time vector, but makes one instruction of this pattern."""
    result = values.type(None)
    for lane in map(ir.IntType(32), range(values.type.count)):
        element = builder.extract_element(values, builder.extract_element(permutation, lane))
        result = builder.insert_element(result, element, lane)
    return result


@intrinsic
def _make_lines(
    typing: object,
    key: types.Type,
    job: types.Type,
    down: types.Type,
    across: types.Type,
    picks: types.Type,
    first: types.Type,
    last: types.Type,
) -> object:
    return typed_routine(_write, (_Job, _Down, _Across), key, job, down, across, picks, first, last)
