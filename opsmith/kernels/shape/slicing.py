"""Basic indexing, which gives views.

The op `subscript` spells an index as a pattern, with a character for each item, and the numbers that those take:

    i   an integer, which takes one number         n   a new axis
    s   a slice, which takes start, stop and step   :   a whole axis
    .   an ellipsis
"""

from __future__ import annotations

from typing import Any

from opsmith.runtime import (
    ALL_DTYPES,
    ANY_DTYPE,
    INEXACT,
    PARTWISE,
    UNKNOWN,
    Buffer,
    Context,
    Meta,
    composite,
    elementwise,
    infer_meta,
    lowering,
    shapes_agree,
    view,
)

Ints = tuple[int, ...]
_PLAIN = {":": slice(None), "n": None}


def _decode(pattern: str, numbers: Ints, ndim: int) -> list[Any]:
    """The index as Python writes it, with an item for every axis."""
    if pattern.strip("isn:.") or len(numbers) != pattern.count("i") + 3 * pattern.count("s"):
        raise ValueError(f"the pattern {pattern!r} is malformed, or does not take {len(numbers)} numbers")
    if pattern.count(".") > 1:
        raise IndexError("an index can have only one ellipsis")
    used = len(pattern) - pattern.count("n") - pattern.count(".")
    if used > ndim:
        raise IndexError(f"{used} indices are too many for a tensor with {ndim} axes")
    whole, take = ":" * (ndim - used), iter(numbers).__next__
    return [
        take() if kind == "i" else slice(take(), take(), take()) if kind == "s" else _PLAIN[kind]
        for kind in (pattern.replace(".", whole) if "." in pattern else pattern + whole)
    ]


def _length(item: slice, size: int) -> int:
    """`len(range(size)[item])`, in arithmetic that leaves a symbolic size symbolic."""
    if item.step is None:
        return size
    low, high = (0, size) if item.step > 0 else (-1, size - 1)
    start, stop = (max(at + size, low) if at < 0 else min(at, high) for at in (item.start, item.stop))
    span = stop - start if item.step > 0 else start - stop
    return 0 if span <= 0 else (span - 1) // abs(item.step) + 1


@infer_meta
def SubscriptInferMeta(x: Meta, pattern: str, numbers: Ints) -> Meta:
    shape, axis = [], 0
    for item in _decode(pattern, numbers, x.ndim):
        if item is None:
            shape.append(1)
            continue
        size = x.shape[axis]
        if isinstance(item, slice):
            if item.step == 0:
                raise ValueError("a slice's step cannot be zero")
            is_unknown = size == -1 or any(bound is UNKNOWN for bound in (item.start, item.stop, item.step))
            shape.append(-1 if is_unknown else _length(item, size))
        elif size != -1 and item is not UNKNOWN and not -size <= item < size:
            raise IndexError(f"index {item} is out of range for axis {axis} of size {size}")
        axis += 1
    return Meta(shape, x.dtype)


@view
def subscript(ctx: Context, x: Buffer, pattern: str, numbers: Ints, out: Meta) -> Buffer:
    return x[tuple(_decode(pattern, numbers, x.ndim))]


@infer_meta
def SubscriptGradInferMeta(x: Meta, out_grad: Meta, pattern: str, numbers: Ints) -> Meta:
    return gradient_of(x, SubscriptInferMeta(x, pattern, numbers), out_grad)


def gradient_of(x: Meta, out: Meta, out_grad: Meta) -> Meta:
    """The gradient of `x`, once `out_grad` is seen to fit the forward op's result."""
    if not shapes_agree(out.shape, out_grad.shape):
        raise ValueError(f"out_grad must have the result's shape, {list(out.shape)}")
    return Meta(x.shape, out_grad.dtype)


@lowering(dtypes=INEXACT)
def subscript_grad(ctx: Context, out_grad: Buffer, pattern: str, numbers: Ints, x_grad: Buffer) -> None:
    if out_grad.size != x_grad.size:
        ctx.fill(x_grad, 0.0)
    ctx.copy(out_grad, x_grad[tuple(_decode(pattern, numbers, x_grad.ndim))])


@infer_meta
def SubscriptPutInferMeta(x: Meta, value: Meta, pattern: str, numbers: Ints) -> Meta:
    part = SubscriptInferMeta(x, pattern, numbers)
    if value.dtype is not x.dtype or not shapes_agree(value.shape, part.shape):
        raise ValueError(f"value must be like the selected part, which is {part}")
    return x


@lowering(dtypes=ANY_DTYPE)
def subscript_put(ctx: Context, x: Buffer, value: Buffer, pattern: str, numbers: Ints, out: Buffer) -> None:
    if value.size != x.size:
        ctx.copy(x, out)
    ctx.copy(value, out[tuple(_decode(pattern, numbers, x.ndim))])


@composite
def subscript_put_grad(ops: Any, out_grad: Any, pattern: str, numbers: Ints, x_grad: bool) -> Any:
    part = ops.subscript(out_grad, pattern, numbers)
    return ops.subscript_put(out_grad, ops.full_like(part, 0.0), pattern, numbers) if x_grad else None, part


@elementwise(dtypes=ALL_DTYPES, on_complex=PARTWISE)
def overwrite(x: float, value: float) -> float:
    return value


@composite
def overwrite_grad(ops: Any, out_grad: Any, x_grad: bool) -> Any:
    return ops.full_like(out_grad, 0.0) if x_grad else None, out_grad


@elementwise(dtypes=ALL_DTYPES, fixed={"mask": "bool"}, on_complex=PARTWISE)
def masked_fill(x: float, mask: bool, value: float) -> float:
    return value if mask else x
