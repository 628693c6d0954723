"""Repeating each slice by a count of its own."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from opsmith.kernels.meta import Array
from opsmith.kernels.reduction.scans import cumsum
from opsmith.runtime import (
    INTEGERS,
    Buffer,
    Context,
    Meta,
    composite,
    infer_meta,
    kernel,
    lowering,
    normalize_axis,
    prange,
    sizes_agree,
)

if TYPE_CHECKING:
    from opsmith.runtime.tensor import Tensor

_FEW = 1 << 16  # positions


@composite
def repeat_by_counts(ops: ModuleType, x: Tensor, repeats: Tensor, axis: int, output_size: int) -> object:
    return ops.index_select(x, ops.repeated_positions(repeats, x, axis, output_size), axis)


@infer_meta
def RepeatedPositionsInferMeta(counts: Meta, like: Meta, axis: int, total: int) -> Meta:
    if not like.ndim or counts.ndim > 1:
        raise ValueError("it takes a vector of counts, and a tensor with an axis to repeat along")
    length = like.shape[normalize_axis(axis, like.ndim)]
    if counts.size != 1 and not sizes_agree(counts.size, length):
        raise ValueError(f"there are {counts.size} counts for {length} slices")
    return Meta([total], "int64")


@lowering(dtypes=INTEGERS)
def repeated_positions(ctx: Context, counts: Buffer, like: Buffer, axis: int, total: int, out: Buffer | Meta) -> Buffer:
    length = like.shape[axis]
    if total < 0 and ctx.backend == "cpu" and length <= _FEW:
        # The op is planned on every call, and planning launches would take longer than NumPy does.
        known = np.broadcast_to(ctx.read(counts), length)
        if known.size and known.min() >= 0 and int(known.max()) * length <= _FEW:
            return ctx.constant(np.repeat(np.arange(length), known), "int64")
    ends = ctx.scratch([length + 1], "int64")
    ctx.fill(ends[:1], 0)
    cumsum(ctx, ctx.contiguous(counts.broadcast_to([length]), "int64"), 0, False, False, ends[1:])
    total = max(int(ctx.read(ends[-1])), 0) if total < 0 else total
    positions = ctx.scratch([total + 1], "int64")  # never empty, so that the counts are always checked
    ctx.launch(_repeat_positions, ends, total, out=positions)
    return positions[:total]


@kernel(backend="any", check_bounds=False, check_races=False)
def _repeat_positions(ends: Array, total: int, out: Array) -> None:
    for i in prange(len(ends)):
        start, end = ends[max(i - 1, 0)], ends[i]
        if end < start:
            raise ValueError(f"a count must be at least 0, got {end - start}")
        if ends[len(ends) - 1] != total:
            raise ValueError(f"the counts add up to {ends[len(ends) - 1]}, and not to {total}")
        for at in range(max(start, 0), min(end, total)):
            out[at] = i - 1
