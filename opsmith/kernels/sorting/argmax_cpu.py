"""argmax and argmin in vectors, where each lane keeps its own extreme and the position of it."""

from __future__ import annotations

from typing import Any

from opsmith.kernels.simd.routines import address_of, move
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.kernels.simd.vectors import LANES, arg_start, arg_update, load, store, typed_like
from opsmith.runtime import NUMBERS, Buffer, Context, kernel, prange

_STAGE_BYTES = 12 << 10
_LONG = 256  # such a row is dealt out to the lanes; shorter ones get a lane each


def can_vectorise(x: Buffer, shape: tuple[int, int, int]) -> bool:
    """`shape` is the sizes before, at and after the axis."""
    outer, length, inner = shape
    has_lines = inner >= LANES // 2 if inner > 1 else outer >= LANES or length >= _LONG
    return has_lines and x.dtype.kind != "bool" and x.size >= 4096 and length < 1 << 31


def find_extremes(ctx: Context, x: Buffer, largest: bool, out: Buffer) -> None:
    """Along the middle axis of `x`, which is contiguous."""
    outer, length, inner = x.shape
    how = "max" if largest else "min"
    if inner > 1:
        ctx.launch(_columns, how, x, out=out.reshape(outer, inner))
    elif length >= _LONG:
        ctx.launch(_long_rows, how, x[..., 0], out=out.reshape(outer))
    else:
        rows = max(_STAGE_BYTES // (length * x.dtype.itemsize * LANES), 1) * LANES
        ctx.launch(_short_rows, Tile.for_target(x.dtype).key, how, x[..., 0], rows, out=out.reshape(outer))


def _positions(how: str, x: Any, at: int, count: int, length: int, step: int) -> Any:
    extremes = arg_start(load(x, at, count, 0))
    for position in range(1, length):
        extremes = arg_update(how, extremes, load(x, at + position * step, count, 0), position)
    return extremes[1]


@kernel(dtypes=NUMBERS, check_bounds=False, check_races=False)
def _columns(how: str, x: Any, out: Any) -> None:
    _, length, inner = x.shape
    strips = (inner + LANES - 1) // LANES
    for task in prange(len(x) * strips):
        plane, left = task // strips, task % strips * LANES
        found = _positions(how, x, plane * length * inner + left, inner - left, length, inner)
        store(out, plane * inner + left, inner - left, found)


@kernel(dtypes=NUMBERS, check_bounds=False, check_races=False)
def _short_rows(key: str, how: str, x: Any, run: int, out: Any, *, workspace: Any) -> None:
    length, size = x.shape[1], x.itemsize
    stage = typed_like(workspace, load(x, 0, 0, 0))
    for first in prange(0, len(x), run):
        rows, source = min(run, len(x) - first), (address_of(x) + first * length * size, length * size, size)
        move(key, (address_of(workspace), size, run * size), source, rows, length)
        for i in range(0, rows, LANES):
            store(out, first + i, rows - i, _positions(how, stage, i, LANES, length, run))


@kernel(dtypes=NUMBERS, check_bounds=False, check_races=False)
def _long_rows(how: str, x: Any, out: Any, *, workspace: Any) -> None:
    length = x.shape[1]
    for row in prange(len(x)):
        extremes = arg_start(load(x, row * length, LANES, 0))
        for start in range(LANES, length, LANES):
            first = min(start, length - LANES)  # the last vector overlaps the one before
            extremes = arg_update(how, extremes, load(x, row * length + first, LANES, 0), first)
        candidates = typed_like(workspace, extremes[1])
        store(candidates, 0, LANES, extremes[1])
        chosen = candidates[0] + 0
        for lane in range(1, LANES):
            earlier, later = min(chosen, candidates[lane] + lane), max(chosen, candidates[lane] + lane)
            best, value = x[row, earlier], x[row, later]
            chosen = earlier if best != best or (value <= best if how == "max" else value >= best) else later
        out[row] = chosen
