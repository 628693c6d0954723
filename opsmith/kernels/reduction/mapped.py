"""Reductions of an elementwise function of x, which never hold all of its values at once.

That is a sweep and a reduction, which the fuser joins. Where it cannot, a large input is taken a slab at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from opsmith.kernels.reduction.reduce import (
    count_over,
    kept_shape,
    memory_order,
    outer_axis_inner,
    passes_over,
    reduce,
    reduce_into,
    reduce_slabs,
    result_for,
)
from opsmith.kernels.reduction.slabs import Slab, Slabs
from opsmith.runtime import Buffer, Context, DType
from opsmith.runtime.fusion import fuse
from opsmith.runtime.plans.marks import Elementwise

_FEW = 4096  # elements, for which fusing would save less than it costs to plan
_FEW_IF_SELDOM_RUN = 1 << 20  # storing these takes no longer than fusing a plan once


@dataclass(frozen=True)
class Mapped:
    """What to reduce in place of x: `body(x, *operands)` in this dtype, or without a body x cast to it."""

    dtype: DType
    body: Elementwise | None = None
    operands: tuple[Buffer | float | None, ...] = ()  # a buffer is shaped like the result

    def of(self, ctx: Context, x: Buffer, memory: Buffer | None = None) -> Buffer:
        values = ctx.scratch(x.shape, self.dtype) if memory is None else memory[: x.size].reshape(*x.shape)
        if self.body is None:
            ctx.copy(x, values)
        else:
            ctx.map(self.body, x, *self.operands, out=values)
        return values

    def with_buffers(self, change: Callable[[Buffer], Buffer]) -> Mapped:
        return replace(self, operands=tuple(change(x) if isinstance(x, Buffer) else x for x in self.operands))


def reduce_mapped(
    ctx: Context,
    how: str,
    x: Buffer,
    axes: Collection[int],
    mapped: Mapped,
    *,
    mean: bool = False,
    out: Buffer | None = None,
) -> Buffer:
    """`reduce`, of what `mapped` makes of x."""
    divisor = count_over(x, axes) if mean else 1
    result = result_for(ctx, how, x.shape, mapped.dtype, axes, out)
    if x.size <= (_FEW_IF_SELDOM_RUN if ctx._is_seldom_run else _FEW):
        return reduce(ctx, how, mapped.of(ctx, x), axes, mean=mean, out=result)
    ctx._has_bodies = True
    order = memory_order(x)
    x, mapped = x.transpose(*order), mapped.with_buffers(lambda operand: operand.transpose(*order))
    axes, target = [at for at, axis in enumerate(order) if axis in axes], result.transpose(*order)
    totals = target if target.is_contiguous else ctx.scratch(target.shape, target.dtype)
    _reduce_in_order(ctx, how, x, axes, mapped, divisor, totals)
    ctx.copy(totals, target)
    return result


def _reduce_in_order(
    ctx: Context, how: str, x: Buffer, axes: list[int], mapped: Mapped, divisor: int, out: Buffer
) -> None:
    """Only the first pass reads x, and it takes the longest run of axes, as that of a plain reduction does."""
    shape, passes = passes_over(ctx, x.shape, axes)
    if len(passes) == 1 or not x.is_contiguous:
        _reduce_fused_or_in_slabs(ctx, how, x, axes, mapped, divisor, out)
        return
    outer, length, inner = outer_axis_inner(tuple(shape), passes[0])
    halfway, kept = kept_shape(shape, passes[:1]), kept_shape(shape, passes)

    def repeated(operand: Buffer) -> Buffer:
        return ctx.contiguous(ctx.reshape(operand, kept).broadcast_to(halfway)).reshape(outer, 1, inner)

    rows = x.reshape(outer, length, inner)
    partials = result_for(ctx, how, rows.shape, mapped.dtype, [1], None)
    _reduce_fused_or_in_slabs(ctx, how, rows, [1], mapped.with_buffers(repeated), 1, partials)
    reduce_into(ctx, how, partials.reshape(*halfway), passes[1:], divisor, out.reshape(*kept))


def _reduce_fused_or_in_slabs(
    ctx: Context, how: str, x: Buffer, axes: list[int], mapped: Mapped, divisor: int, out: Buffer
) -> None:
    slabs = Slabs(ctx, x, axes)
    if slabs.is_whole or _is_fusable(ctx.backend, how, x, axes, mapped, out):
        reduce_into(ctx, how, mapped.of(ctx, x), axes, divisor, out)
        return

    # The slabs take turns in one buffer. If each had its own, the fuser would fill them all at once.
    memory = ctx.scratch([max(x[slab.inputs].size for slab in slabs)], mapped.dtype)

    def values_of(slab: Slab) -> Buffer:
        return mapped.with_buffers(lambda operand: operand[slab.results]).of(ctx, x[slab.inputs], memory)

    reduce_slabs(ctx, how, slabs, values_of, mapped.dtype, divisor, out)


def _is_fusable(backend: str, how: str, x: Buffer, axes: list[int], mapped: Mapped, out: Buffer) -> bool:
    trial = Context(backend)
    values = mapped.of(trial, x)
    reduce_into(trial, how, values, axes, 1, out)
    plan = fuse(trial.finish([out]), are_parameters_apart=True)
    return all(values.slot not in launch.slots() for step in plan.steps for launch in step)
