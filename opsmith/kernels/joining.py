"""Joining tensors, and taking them apart."""

from __future__ import annotations

from opsmith.runtime import ALL_DTYPES, Buffer, Context, Meta, infer_meta, lowering, normalize_axis, shapes_agree, view


@infer_meta
def StackInferMeta(x: list[Meta], axis: int) -> Meta:
    if not all(item.dtype is x[0].dtype and shapes_agree(item.shape, x[0].shape) for item in x):
        raise ValueError("the tensors of x must have one shape and dtype")
    shape = [max(sizes) for sizes in zip(*(item.shape for item in x), strict=True)]
    shape.insert(normalize_axis(axis, len(shape) + 1), len(x))
    return Meta(shape, x[0].dtype)


@lowering(dtypes=ALL_DTYPES)
def stack(ctx: Context, x: list[Buffer], axis: int, out: Buffer) -> None:
    for source, target in ctx.each(zip(x, _slices(out, axis), strict=True)):
        ctx.copy(source, target)


@infer_meta
def UnbindInferMeta(input: Meta, axis: int) -> list[Meta]:
    shape = list(input.shape)
    if not shape or (count := shape.pop(normalize_axis(axis, input.ndim))) < 0:
        raise ValueError(f"input needs an axis {axis} of known size")
    return [Meta(shape, input.dtype)] * count


@view
def unbind(ctx: Context, input: Buffer, axis: int, out: list[Meta]) -> list[Buffer]:
    return _slices(input, axis)


def _slices(x: Buffer, axis: int) -> list[Buffer]:
    before = (slice(None),) * (axis % x.ndim)
    return [x[*before, index] for index in range(x.shape[axis])]
