"""Triangles and one-hot rows, with a thread for each element."""

from __future__ import annotations

from typing import Any

from opsmith.runtime import INTEGERS, Buffer, Context, kernel, prange


def keep_band(ctx: Context, x: Buffer, height: int, first: int, end: int, out: Buffer) -> None:
    ctx.launch(_band, x, height, first, end, out=out)


@kernel(backend="cuda", dtypes=INTEGERS, check_bounds=False)
def _band(x: Any, height: int, first: int, end: int, out: Any) -> None:
    for flat in prange(x.size):
        i, j = flat // x.shape[1], flat % x.shape[1]
        out[i, j] = x[i, j] if first <= j - i % height < end else 0


def one_hot(ctx: Context, labels: Buffer, out: Buffer) -> None:
    ctx.launch(_one_hot, labels, out=out)


@kernel(backend="cuda", check_bounds=False)
def _one_hot(labels: Any, out: Any) -> None:
    classes = out.shape[1]
    for flat in prange(out.size):
        i, j = flat // classes, flat % classes
        label = labels[i]
        if not 0 <= label < classes:
            raise IndexError(f"label {label} is out of range for {classes} classes")
        out[i, j] = 1 if j == label else 0
