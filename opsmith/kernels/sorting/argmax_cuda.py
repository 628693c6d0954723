"""The position of each row's extreme. A block searches a chunk, and a further pass searches the chunks' extremes."""

from __future__ import annotations

from typing import Any

from opsmith.runtime import ALL_DTYPES, Buffer, Context, gpu, kernel

SHORT = 32  # a row up to this long is better left to one thread
CHUNK = 4096


def find_extremes(ctx: Context, rows: Buffer, largest: bool, out: Buffer, origins: Buffer | None = None) -> None:
    count, chunks = rows.shape[0], -(-rows.shape[1] // CHUNK)
    extremes = ctx.scratch([count, chunks], rows.dtype.compute)
    positions = out.reshape(count, 1) if chunks == 1 else ctx.scratch(extremes.shape, "int64")
    ctx.launch(_chunk_extremes, rows, origins, CHUNK, largest, out=(extremes, positions), blocks=extremes.size)
    if chunks > 1:
        find_extremes(ctx, extremes, largest, out, positions)


@kernel(backend="cuda", dtypes=ALL_DTYPES, check_bounds=False)
def _chunk_extremes(x: Any, origins: Any, size: int, largest: bool, extremes: Any, positions: Any) -> None:
    for task in gpu.blocks(extremes.size):
        line, chunk = task // extremes.shape[1], task % extremes.shape[1]
        row = x[line, chunk * size : (chunk + 1) * size]
        best, at = row[0], 0
        for i in gpu.threads(len(row)):
            value = row[i]
            if best == best and not (value <= best if largest else value >= best):  # so the first NaN wins
                best, at = value, i
        extreme = gpu.block_max(best) if largest else gpu.block_min(best)
        first = chunk * size + gpu.block_min(at if best == extreme or best != best else size)
        if gpu.thread_index() == 0:
            extremes[line, chunk] = extreme
            positions[line, chunk] = first if origins is None else origins[line, first]
