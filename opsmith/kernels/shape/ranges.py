"""Slices that are given as lists of axes and bounds, each spelt as a `subscript`."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType

from opsmith.kernels.meta import size_along
from opsmith.runtime import (
    ANY_DTYPE,
    UNKNOWN,
    Buffer,
    Context,
    Meta,
    composite,
    infer_meta,
    lowering,
    normalize_axes,
    normalize_axis,
)
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.ops.argument_types import Bounds
from opsmith.runtime.tensor import Tensor

Ints = tuple[int, ...]


def _spelt(op: str, x: Tensor, axes: Ints, *bounds: Bounds) -> tuple[str, list[int | Tensor]]:
    """The pattern and the numbers of a subscript, from the starts, ends and steps on `axes`."""
    if any(len(bound) != len(axes) for bound in bounds):
        raise ValueError(f"{op}: starts, ends and strides must each be as long as axes, {list(axes)}")
    position = {axis: at for at, axis in enumerate(normalize_axes(axes, x.ndim, f"{op}: axis"))}
    pattern = "".join("s" if axis in position else ":" for axis in range(max(position, default=-1) + 1))
    return pattern, [bound[position[axis]] for axis in sorted(position) for bound in bounds]


def _without(ops: ModuleType, op: str, x: Tensor, axes: Ints) -> Tensor:
    if any(x.shape[axis] not in (1, -1) for axis in normalize_axes(axes, x.ndim, f"{op}: axis")):
        raise ValueError(f"{op}: the axes {list(axes)} can be dropped only if they have size 1, got shape {x.shape}")
    return ops.squeeze(x, axes) if axes else x


@composite
def unit_slice(ops: ModuleType, x: Tensor, axes: Ints, starts: Bounds, ends: Bounds, dropped: Ints) -> object:
    part = ops.subscript(x, *_spelt("slice", x, axes, starts, ends, [1] * len(axes)))
    return _without(ops, "slice", part, dropped) if dropped else part


@composite
def strided_slice(ops: ModuleType, x: Tensor, axes: Ints, starts: Bounds, ends: Bounds, strides: Bounds) -> object:
    return ops.subscript(x, *_spelt("strided_slice", x, axes, starts, ends, strides))


@composite
def view_slice(ops: ModuleType, x: Tensor, begin: int, end: int) -> object:
    if not x.ndim or 0 <= x.shape[0] < end:
        raise IndexError(f"view_slice: a tensor of shape {x.shape} does not have {end} rows")
    return ops.subscript(x, "s", [begin, end, 1])


@composite
def index_select_strided(ops: ModuleType, x: Tensor, index: int, axis: int) -> object:
    return ops.subscript(x, ":" * normalize_axis(axis, x.ndim, "index_select_strided: axis") + "i", [index])


@composite
def set_value_with_tensor(
    ops: ModuleType,
    x: Tensor,
    values: Tensor,
    starts: Bounds,
    ends: Bounds,
    steps: Bounds,
    axes: Ints,
    dropped: Ints,
    added: Ints,
) -> object:
    index = _spelt("set_value", x, axes, starts, ends, steps)
    part = ops.subscript(x, *index)
    seen = ops.unsqueeze(_without(ops, "set_value", part, dropped), added)
    values = _without(ops, "set_value", values, tuple(range(values.ndim - seen.ndim)))
    return ops.subscript_put(x, ops.reshape_as(ops.expand_as(values, seen), part), *index)


@composite
def set_value(
    ops: ModuleType,
    x: Tensor,
    starts: Bounds,
    ends: Bounds,
    steps: Bounds,
    axes: Ints,
    dropped: Ints,
    added: Ints,
    shape: Ints,
    values: tuple[float, ...],
) -> object:
    tensor = ops.assign_value(shape, x.dtype, values, place_of(x))
    return ops.set_value_with_tensor(x, tensor, starts, ends, steps, axes, dropped, added)


@infer_meta
def CropInferMeta(x: Meta, shape: Ints, offsets: Ints) -> Meta:
    shape, offsets = shape or (-1,) * x.ndim, offsets or (0,) * x.ndim
    if not len(shape) == len(offsets) == x.ndim:
        raise ValueError(f"shape {list(shape)} and offsets {list(offsets)} must have an item for each axis of x")
    sizes = []
    for whole, size, start in zip(x.shape, shape, offsets, strict=True):
        if size is UNKNOWN or start is UNKNOWN:
            sizes.append(size)
        elif start < 0 or size < -1 or 0 <= whole < start + max(size, 0):
            raise ValueError(f"a block of shape {list(shape)} at {list(offsets)} does not lie within x")
        else:
            sizes.append(whole - start if size == -1 and whole != -1 else size)
    return Meta(sizes, x.dtype)


@lowering(dtypes=ANY_DTYPE)
def crop(ctx: Context, x: Buffer, offsets: Ints, out: Buffer) -> None:
    ctx.copy(x[tuple(slice(start, None) for start in offsets)][tuple(map(slice, out.shape))], out)


@composite
def crop_grad(ops: ModuleType, x: Tensor, out_grad: Tensor, offsets: Bounds) -> object:
    starts = [offsets[axis] if len(offsets) else 0 for axis in range(x.ndim)]
    ends = [size_along(ops, out_grad, axis) + start for axis, start in enumerate(starts)]
    index = _spelt("crop", x, tuple(range(x.ndim)), starts, ends, [1] * x.ndim)
    return ops.subscript_put(ops.full_like(x, 0, out_grad.dtype), out_grad, *index)


def _columns(ops: ModuleType, op: str, matrices: Sequence[Tensor], start: int, length: int) -> list[Tensor]:
    if any(x.ndim != 2 or x.shape[1] != matrices[0].shape[1] for x in matrices):
        raise ValueError(f"{op}: x must hold matrices of one shape, got {[x.shape for x in matrices]}")
    width = matrices[0].shape[1]
    if not -width <= start < width or start % width + length > width:
        raise ValueError(f"{op}: {length} columns from {start} on do not lie within a known width, got {width}")
    return [ops.subscript(x, ":s", [start, width if length < 0 else start % width + length, 1]) for x in matrices]


@composite
def partial_concat(ops: ModuleType, x: Sequence[Tensor], start: int, length: int) -> object:
    return ops.concat(_columns(ops, "partial_concat", x, start, length), 1)


@composite
def partial_sum(ops: ModuleType, x: Sequence[Tensor], start: int, length: int) -> object:
    return ops.add_n(_columns(ops, "partial_sum", x, start, length))
