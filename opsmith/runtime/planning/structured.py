"""Lets a lowering tell the fuser along which axes its kernels may be cut."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from opsmith.runtime.planning.context import Context
from opsmith.runtime.plans.buffer import Buffer
from opsmith.runtime.plans.plan import StructuredOp


def plan_structured(ctx: Context, op: StructuredOp) -> None:
    """Plan the op whole. Its launches must write nothing but its outputs and their own scratch memory."""
    start = len(ctx._steps)
    op.lower(ctx, *op.inputs, *op.outputs)
    if any(x is not None and x.dtype.is_complex for x in (*op.inputs, *op.outputs)):
        return  # the fuser sees only their parts
    ctx._steps[start:] = [[replace(launch, part_of=op) for launch in step] for step in ctx._steps[start:]]


def plan_along(
    ctx: Context,
    axes: Collection[int],
    lower: Callable[..., None],
    *inputs: Buffer | None,
    out: Sequence[Buffer | None],
    in_parts: Callable[..., None] | None = None,
) -> None:
    """Plan `lower(ctx, *inputs, *out)`, which works along `axes`, and apart for each index of the others.

    The operands have one rank, and the same sizes on the other axes. Only the outputs are sure to be contiguous.
    """
    operands = *inputs, *out
    rank = next(x.ndim for x in operands if x)
    numbers = tuple(None if axis in axes else axis for axis in range(rank))
    plan_structured(ctx, StructuredOp(lower, inputs, tuple(out), (numbers,) * len(operands), in_parts=in_parts))
