"""Copies that take a tensor apart, or repeat it."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING

from opsmith.runtime import (
    ANY_DTYPE,
    Buffer,
    Context,
    Meta,
    broadcast_shapes,
    composite,
    infer_meta,
    lowering,
    normalize_axis,
)

if TYPE_CHECKING:
    from opsmith.runtime.tensor import Tensor


@composite
def unstack(ops: ModuleType, x: Tensor, axis: int, num: int) -> object:
    if not x.ndim or (not num and x.shape[normalize_axis(axis, x.ndim, "unstack: axis")] < 0):
        raise ValueError(f"unstack: x needs an axis {axis}, and `num` if its size is unknown, got shape {x.shape}")
    parts = [ops.squeeze(part, axis) for part in ops.split(x, [1] * num, axis)] if num else ops.unbind(x, axis)
    return [ops.assign(part) for part in parts]


@infer_meta
def BroadcastTensorsInferMeta(input: list[Meta]) -> list[Meta]:
    shape = broadcast_shapes(*(x.shape for x in input))
    return [Meta(shape, x.dtype) for x in input]


@lowering(dtypes=ANY_DTYPE)
def broadcast_tensors(ctx: Context, input: list[Buffer], out: list[Buffer]) -> None:
    for source, target in ctx.each(zip(input, out, strict=True)):
        ctx.copy(source, target)


@composite
def broadcast_tensors_grad(ops: ModuleType, input: Sequence[Tensor], out_grad: Sequence[Tensor | None]) -> object:
    pairs = zip(input, out_grad, strict=True)
    return [ops.reduce_as(grad, x) if grad is not None and x.dtype.is_inexact else grad for x, grad in pairs]


@composite
def meshgrid(ops: ModuleType, inputs: Sequence[Tensor]) -> object:
    if any(vector.ndim > 1 for vector in inputs):
        raise ValueError(f"meshgrid: the inputs must be vectors, got shapes {[vector.shape for vector in inputs]}")
    axes = range(len(inputs))
    return ops.broadcast_tensors(
        [ops.reshape(inputs[own], [-1 if axis == own else 1 for axis in axes]) for own in axes]
    )


@composite
def repeat_interleave(ops: ModuleType, x: Tensor, repeats: int, axis: int) -> object:
    axis = normalize_axis(axis, x.ndim, "repeat_interleave: axis")
    spaced = ops.unsqueeze(x if x.ndim else ops.flatten(x), axis + 1)
    return ops.flatten(
        ops.tile(spaced, [repeats if at == axis + 1 else 1 for at in range(spaced.ndim)]), axis, axis + 1
    )
