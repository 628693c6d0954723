"""Ops that return another window on their input's memory."""

from __future__ import annotations

import math
from typing import Any

from opsmith.runtime import (
    UNKNOWN,
    Buffer,
    Context,
    Meta,
    composite,
    infer_meta,
    normalize_axes,
    normalize_axis,
    sizes_agree,
    view,
)

Ints = tuple[int, ...]


@infer_meta
def ReshapeInferMeta(x: Meta, shape: Ints) -> Meta:
    free = [i for i, size in enumerate(shape) if size == -1 and size is not UNKNOWN]
    if len(free) > 1 or min(shape, default=0) < -1:
        raise ValueError(f"shape {list(shape)} may hold one -1, and no other negative size")
    # In a tensor with no elements, a 0 is more likely meant as a size.
    literal = x.size == 0 and not free
    if not literal and 0 in shape[x.ndim :]:
        raise ValueError(f"a 0 in shape {list(shape)} copies a size, but x has no such axis")
    sizes = [x.shape[i] if size == 0 and not literal else size for i, size in enumerate(shape)]
    others: list[int] = [size for i, size in enumerate(sizes) if i not in free]
    if x.size == -1 or -1 in others:
        return Meta(sizes, x.dtype)
    if free and math.prod(others):
        sizes[free[0]] = x.size // math.prod(others)
    elif free:  # what is left of x once the copied axes are set aside
        rest = math.prod(size for i, size in enumerate(x.shape) if shape[i : i + 1] != (0,))
        sizes[free[0]] = rest // math.prod(size for size in shape if size > 0)
    if math.prod(sizes) != x.size:
        raise ValueError(f"shape {list(shape)} does not hold x's {x.size} elements")
    return Meta(sizes, x.dtype)


@infer_meta
def ReshapeAsInferMeta(x: Meta, like: Meta) -> Meta:
    if not sizes_agree(x.size, like.size):
        raise ValueError("x and `like` must have the same number of elements")
    return Meta(like.shape, x.dtype)


@infer_meta
def UnsqueezeInferMeta(x: Meta, axis: Ints) -> Meta:
    shape = list(x.shape)
    for position in axis:
        shape.insert(normalize_axis(position, len(shape) + 1), 1)
    return Meta(shape, x.dtype)


@view
def reshape(ctx: Context, x: Buffer, out: Meta) -> Buffer:
    return ctx.reshape(x, out.shape)


@infer_meta
def TransposeInferMeta(x: Meta, perm: Ints) -> Meta:
    if len(perm) != x.ndim:
        raise ValueError(f"perm {list(perm)} must name each of x's {x.ndim} axes")
    return Meta([x.shape[axis] for axis in normalize_axes(perm, x.ndim, "perm")], x.dtype)


@view
def transpose(ctx: Context, x: Buffer, perm: Ints, out: Meta) -> Buffer:
    return x.transpose(*perm)


@composite
def transpose_grad(ops: Any, out_grad: Any, perm: Ints) -> Any:
    return ops.transpose(out_grad, sorted(range(len(perm)), key=lambda i: perm[i] % len(perm)))


@infer_meta
def ExpandAsInferMeta(x: Meta, y: Meta) -> Meta:
    pairs = zip(reversed(x.shape), reversed(y.shape), strict=False)
    if x.ndim > y.ndim or not all(small == 1 or sizes_agree(small, large) for small, large in pairs):
        raise ValueError("x does not broadcast to y")
    return Meta(y.shape, x.dtype)


@view
def expand(ctx: Context, x: Buffer, out: Meta) -> Buffer:
    return x.broadcast_to(out.shape)
