"""Lets a lowering tell the fuser along which axes its kernels may be cut."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from opsmith.runtime.planning.context import Context
from opsmith.runtime.plans.buffer import Buffer
from opsmith.runtime.plans.plan import StructuredOp


def plan_structured(ctx: Context, op: StructuredOp) -> None:
    """Plan the op whole. Its launches must write nothing but its outputs and their own scratch memory."""
    start = len(ctx._steps)
    op.lower(ctx, *op.inputs, *op.outputs)
    ctx._steps[start:] = [[replace(launch, part_of=op) for launch in step] for step in ctx._steps[start:]]


def plan_along(
    ctx: Context, axis: int, lower: Callable[..., None], *inputs: Buffer | None, out: Sequence[Buffer | None]
) -> None:
    """Plan `lower(ctx, *inputs, *out)`, which treats each line along `axis` apart from the others.

    The operands have one rank, and the same sizes on the other axes.
    """
    operands = *inputs, *out
    rank = next(x.ndim for x in operands if x)
    axes = tuple(None if at == axis else at for at in range(rank))
    plan_structured(ctx, StructuredOp(lower, inputs, tuple(out), (axes,) * len(operands)))
