"""The positions of a mask's set flags: blocks count their chunks, a scan places the chunks, and blocks fill them in."""

from __future__ import annotations

from typing import Any

from opsmith.runtime import Buffer, Context, gpu, kernel

CHUNK = 2048


def true_positions(ctx: Context, mask: Buffer) -> Buffer:
    chunks = -(-mask.size // CHUNK)
    counts, starts = ctx.scratch([chunks], "int64"), ctx.scratch([chunks + 1], "int64")
    ctx.launch(_count_flags, mask, CHUNK, out=counts, blocks=chunks)
    ctx.launch(_place_chunks, counts, out=starts, blocks=1)
    positions = ctx.scratch([int(ctx.read(starts[chunks:])[0])], "int64")
    ctx.launch(_list_flags, mask, CHUNK, starts, out=positions, blocks=chunks)
    return positions


def _own_run(values: Any, start: int, stop: int) -> tuple[int, int, int, int]:
    """This thread's run of neighbours within [start, stop), the sum of the runs before it, and the sum of all."""
    share = (stop - start + gpu.thread_count() - 1) // gpu.thread_count()
    first = start + gpu.thread_index() * share
    end, own = min(first + share, stop), 0
    for i in range(first, end):
        own += int(values[i])
    through, total = gpu.block_scan(own)
    return first, end, through - own, total


@kernel(backend="cuda", check_bounds=False)
def _count_flags(mask: Any, size: int, counts: Any) -> None:
    for chunk in gpu.blocks(len(counts)):
        flags, own = mask[chunk * size : (chunk + 1) * size], 0
        for i in gpu.threads(len(flags)):
            own += 1 if flags[i] else 0
        total = gpu.block_sum(own)
        if gpu.thread_index() == 0:
            counts[chunk] = total


@kernel(backend="cuda", check_bounds=False)
def _place_chunks(counts: Any, starts: Any) -> None:
    for _ in gpu.blocks(1):
        first, end, found, total = _own_run(counts, 0, len(counts))
        for chunk in range(first, end):
            starts[chunk] = found
            found += counts[chunk]
        if gpu.thread_index() == 0:
            starts[len(counts)] = total


@kernel(backend="cuda", check_bounds=False)
def _list_flags(mask: Any, size: int, starts: Any, positions: Any) -> None:
    for chunk in gpu.blocks(len(starts) - 1):
        first, end, before, _ = _own_run(mask, chunk * size, min((chunk + 1) * size, len(mask)))
        found = starts[chunk] + before
        for i in range(first, end):
            if mask[i]:
                positions[found] = i
                found += 1
