"""A stable merge sort of rows. Blocks sort tiles in shared memory, and then each launch merges pairs of runs.

Each element finds its own place in a merge, by a binary search of the other run. A run is cut to the number of
elements that are wanted, so the launches of a top-k shrink by halves.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith.kernels.sorting.ordering import precedes
from opsmith.runtime import ALL_DTYPES, Buffer, Context, gpu, kernel, prange

SHORT = 32  # a row up to this long would leave most of a block idle
TILE = 1024
_ROOM = 2 * TILE  # a merge reads one half and writes the other


def sort(ctx: Context, rows: Buffer, wanted: int, descending: bool) -> tuple[Buffer, Buffer]:
    """The first `wanted` of each sorted row, and their positions."""
    count, length = rows.shape

    def room_for(total: int, span: int) -> tuple[Buffer, Buffer]:
        shape = count, total // span * min(span, wanted) + min(total % span, wanted)
        return ctx.scratch(shape, rows.dtype.compute), ctx.scratch(shape, "int64")

    if length <= SHORT:
        runs = room_for(length, SHORT)
        ctx.launch(_sort_by_counting, rows, descending, out=runs)
        return runs
    runs, width = room_for(length, TILE), min(TILE, wanted)
    ctx.launch(_sort_tiles, rows, TILE, width, descending, out=runs, blocks=count * -(-length // TILE))
    while (total := runs[0].shape[1]) > width:
        merged, kept = room_for(total, 2 * width), min(2 * width, wanted)
        ctx.launch(_merge_runs, *runs, width, kept, descending, out=merged)
        runs, width = merged, kept
    return runs


@kernel(backend="cuda", dtypes=ALL_DTYPES, check_bounds=False)
def _sort_by_counting(x: Any, descending: bool, values: Any, positions: Any) -> None:
    length = x.shape[1]
    for flat in prange(x.size):
        line, at = flat // length, flat % length
        value, place = x[line, at], 0
        for other in range(length):
            place += 1 if _goes_first(x[line, other], value, other < at, descending) else 0
        if place < values.shape[1]:
            values[line, place], positions[line, place] = value, at


def _goes_first(a: Any, b: Any, wins_ties: bool, descending: bool) -> Any:
    return not precedes(b, a, descending) if wins_ties else precedes(a, b, descending)


def _merged_place(runs: Any, at: int, width: int, descending: bool) -> tuple[int, int]:
    """Which pair of sorted runs holds `runs[at]`, and where it goes when those two are merged."""
    run, value = at // width, runs[at]
    first = min((run ^ 1) * width, len(runs))
    low, high = first, min(first + width, len(runs))
    while low < high:
        middle = (low + high) >> 1
        if _goes_first(runs[middle], value, middle < at, descending):
            low = middle + 1
        else:
            high = middle
    return run >> 1, at - run * width + low - first


@kernel(backend="cuda", dtypes=ALL_DTYPES, check_bounds=False)
def _sort_tiles(x: Any, size: int, kept: int, descending: bool, values: Any, positions: Any) -> None:
    keys, origins = gpu.shared(_ROOM, x[0, 0]), gpu.shared(_ROOM, np.int32(0))
    tiles = (x.shape[1] + size - 1) // size
    for task in gpu.blocks(len(x) * tiles):
        line, tile = task // tiles, task % tiles
        length = min(size, x.shape[1] - tile * size)
        for i in gpu.threads(length):
            keys[i], origins[i] = x[line, tile * size + i], i
        gpu.syncthreads()
        old, new, width = 0, size, 1
        while width < length:
            for i in gpu.threads(length):
                pair, place = _merged_place(keys[old : old + length], i, width, descending)
                slot = new + 2 * width * pair + place
                keys[slot], origins[slot] = keys[old + i], origins[old + i]
            gpu.syncthreads()
            old, new, width = new, old, 2 * width
        for i in gpu.threads(min(kept, length)):
            values[line, tile * kept + i] = keys[old + i]
            positions[line, tile * kept + i] = tile * size + np.int64(origins[old + i])
        gpu.syncthreads()  # before the next tile is loaded


@kernel(backend="cuda", dtypes=ALL_DTYPES, check_bounds=False)
def _merge_runs(runs: Any, origins: Any, width: int, kept: int, descending: bool, values: Any, positions: Any) -> None:
    for flat in prange(runs.size):
        line, at = flat // runs.shape[1], flat % runs.shape[1]
        pair, place = _merged_place(runs[line], at, width, descending)
        if place < kept:
            values[line, pair * kept + place], positions[line, pair * kept + place] = runs[line, at], origins[line, at]
