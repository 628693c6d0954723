"""For kernels of both devices whose tasks each take a strip of one row: a run of vectors, or on a GPU one element."""

from __future__ import annotations

from opsmith.runtime import Context

_WIDEST = 512


def strip_width(ctx: Context, columns: int) -> int:
    return 1 if ctx.backend == "cuda" else max(min(columns, _WIDEST), 1)


def strip_of(task: int, columns: int, width: int) -> tuple[int, int, int]:
    """A task's row, and the start and the end of its strip."""
    if width == columns:
        return task, 0, columns
    strips = (columns + width - 1) // width
    row = task // strips
    left = (task - row * strips) * width
    return row, left, min(left + width, columns)
