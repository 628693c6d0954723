"""Joining tensors, and taking them apart."""

from __future__ import annotations

import itertools

from opsmith.kernels.meta import any_unknown
from opsmith.runtime import (
    ANY_DTYPE,
    Buffer,
    Context,
    Meta,
    infer_meta,
    lowering,
    normalize_axis,
    shapes_agree,
    view,
)


@infer_meta
def StackInferMeta(x: list[Meta], axis: int) -> Meta:
    if not all(item.dtype is x[0].dtype and shapes_agree(item.shape, x[0].shape) for item in x):
        raise ValueError("the tensors of x must have one shape and dtype")
    shape = [max(sizes) for sizes in zip(*(item.shape for item in x), strict=True)]
    shape.insert(normalize_axis(axis, len(shape) + 1), len(x))
    return Meta(shape, x[0].dtype)


@lowering(dtypes=ANY_DTYPE)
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


def _axis_of(x: Meta, axis: int) -> int:
    if not x.ndim:
        raise ValueError("a 0-d tensor has no axis to join or split along")
    return normalize_axis(axis, x.ndim)


def _resized(x: Meta, axis: int, size: int) -> Meta:
    return Meta((*x.shape[:axis], size, *x.shape[axis + 1 :]), x.dtype)


@infer_meta
def ConcatInferMeta(x: list[Meta], axis: int) -> Meta:
    axis = _axis_of(x[0], axis)
    others = _resized(x[0], axis, -1)
    if not all(item.dtype is others.dtype and shapes_agree(item.shape, others.shape) for item in x):
        raise ValueError(f"the tensors of x must have one dtype, and one shape apart from axis {axis}")
    columns = list(zip(*(item.shape for item in x), strict=True))
    return _resized(Meta(map(max, columns), others.dtype), axis, -1 if -1 in columns[axis] else sum(columns[axis]))


@lowering(dtypes=ANY_DTYPE)
def concat(ctx: Context, x: list[Buffer], axis: int, out: Buffer) -> None:
    for source, target in ctx.each(zip(x, _pieces(out, axis, [item.shape[axis] for item in x]), strict=True)):
        ctx.copy(source, target)


@infer_meta
def SplitInferMeta(x: Meta, sections: tuple[int, ...], axis: int) -> list[Meta]:
    axis = _axis_of(x, axis)
    if any_unknown(sections):
        return [_resized(x, axis, size) for size in sections]
    if not sections or min(sections) < -1 or sections.count(-1) > 1:
        raise ValueError(f"sections {list(sections)} must be sizes, of which one may be -1")
    total, given = x.shape[axis], sum(size for size in sections if size != -1)
    if total != -1 and (given > total if -1 in sections else given != total):
        raise ValueError(f"sections {list(sections)} do not add up to {total}, the size of axis {axis}")
    return [_resized(x, axis, total - given if size == -1 and total != -1 else size) for size in sections]


@infer_meta
def SplitWithNumInferMeta(x: Meta, num: int, axis: int) -> list[Meta]:
    axis = _axis_of(x, axis)
    total = x.shape[axis]
    if not 0 < num < 1 << 24 or (total != -1 and total % num):
        raise ValueError(f"axis {axis}, of size {total}, does not split into {num} equal parts")
    return [_resized(x, axis, -1 if total == -1 else total // num)] * num


@infer_meta
def SplitAsInferMeta(x: Meta, like: list[Meta], axis: int) -> list[Meta]:
    whole = ConcatInferMeta(like, axis)
    if not shapes_agree(x.shape, whole.shape):
        raise ValueError(f"x is not shaped like the tensors of `like` joined along axis {axis}")
    return [Meta(item.shape, x.dtype) for item in like]


@view
def split(ctx: Context, x: Buffer, axis: int, out: list[Meta]) -> list[Buffer]:
    return _pieces(x, axis, [piece.shape[axis] for piece in out])


def _pieces(x: Buffer, axis: int, sizes: list[int]) -> list[Buffer]:
    before = (slice(None),) * (axis % x.ndim)
    return [x[*before, start:stop] for start, stop in itertools.pairwise(itertools.accumulate(sizes, initial=0))]
