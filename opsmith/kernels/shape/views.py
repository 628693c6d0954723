"""Ops that return another window on their input's memory."""

from __future__ import annotations

import math
from typing import Any

from opsmith.kernels.meta import any_unknown
from opsmith.runtime import (
    UNKNOWN,
    Buffer,
    Context,
    Meta,
    composite,
    infer_meta,
    normalize_axes,
    normalize_axis,
    shapes_agree,
    sizes_agree,
    view,
)

Ints = tuple[int, ...]


@infer_meta
def ReshapeInferMeta(x: Meta, shape: Ints) -> Meta:
    free = [i for i, size in enumerate(shape) if size == -1 and size is not UNKNOWN]
    if len(free) > 1 or any(size < -1 for size in shape):  # `min` would tie symbolic sizes to one order
        raise ValueError(f"shape {list(shape)} may hold one -1, and no other negative size")
    # In a tensor with no elements, a 0 is more likely meant as a size.
    literal = x.size == 0 and not free
    if not literal and 0 in shape[x.ndim :]:
        raise ValueError(f"a 0 in shape {list(shape)} copies a size, but x has no such axis")
    sizes = [x.shape[i] if size == 0 and not literal else size for i, size in enumerate(shape)]
    others: list[int] = [size for i, size in enumerate(sizes) if i not in free]
    if x.size == -1 or -1 in others:
        return Meta(sizes, x.dtype)
    given = math.prod(others)
    if free and given:
        sizes[free[0]] = x.size // given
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
    if any_unknown(axis):
        return Meta([-1] * (x.ndim + len(axis)), x.dtype)
    shape = list(x.shape)
    for position in axis:
        shape.insert(normalize_axis(position, len(shape) + 1), 1)
    return Meta(shape, x.dtype)


@infer_meta
def SqueezeInferMeta(x: Meta, axis: Ints) -> Meta:
    if any_unknown(axis):
        return Meta([-1] * (x.ndim - len(axis)), x.dtype)
    named = {normalize_axis(position, x.ndim) for position in axis}
    dropped = [i in named and size in (1, -1) if axis else size == 1 for i, size in enumerate(x.shape)]
    return Meta([size for size, drop in zip(x.shape, dropped, strict=True) if not drop], x.dtype)


@infer_meta
def FlattenInferMeta(x: Meta, start_axis: int, stop_axis: int) -> Meta:
    start, stop = normalize_axis(start_axis, x.ndim, "start_axis"), normalize_axis(stop_axis, x.ndim, "stop_axis")
    if start > stop:
        raise ValueError(f"start_axis {start_axis} comes after stop_axis {stop_axis}")
    return Meta([*x.shape[:start], Meta(x.shape[start : stop + 1], x.dtype).size, *x.shape[stop + 1 :]], x.dtype)


@infer_meta
def RequireInferMeta(x: Meta, conditions: Ints, message: str) -> Meta:
    if 0 in conditions:
        raise ValueError(message)
    return x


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


def require_broadcast(shape: Ints, target: Ints, name: str) -> None:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    if len(shape) > len(target) or not all(small == 1 or sizes_agree(small, large) for small, large in pairs):
        raise ValueError(f"{name}, of shape {list(shape)}, does not broadcast to {list(target)}")


@infer_meta
def ExpandAsInferMeta(x: Meta, y: Meta | None, target_shape: Ints = ()) -> Meta:
    if y is None:
        return ExpandInferMeta(x, target_shape)
    if target_shape and not shapes_agree(target_shape, y.shape):
        raise ValueError(f"target_shape {list(target_shape)} must be the shape of y")
    require_broadcast(x.shape, y.shape, "x")
    return Meta(y.shape, x.dtype)


@infer_meta
def ExpandInferMeta(x: Meta, shape: Ints) -> Meta:
    sizes = list(shape)
    for axis in range(-len(shape), 0):
        if shape[axis] == -1 and shape[axis] is not UNKNOWN:
            if axis < -x.ndim:
                raise ValueError(f"a -1 in shape {list(shape)} keeps a size, but x has no such axis")
            sizes[axis] = x.shape[axis]
    return ExpandAsInferMeta(x, Meta(sizes, x.dtype))


@view
def expand(ctx: Context, x: Buffer, out: Meta) -> Buffer:
    return x.broadcast_to(out.shape)
