"""Ops that copy their input's elements in a fixed pattern: flipped, rolled, repeated or padded."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from opsmith.kernels.indexing.take_put import Selection, select, take, take_grad
from opsmith.kernels.reduction.sums import sum_to
from opsmith.kernels.shape.slicing import gradient_of
from opsmith.runtime import (
    ANY_DTYPE,
    INEXACT,
    UNKNOWN,
    Buffer,
    Context,
    Meta,
    Number,
    composite,
    infer_meta,
    kernel,
    lowering,
    normalize_axes,
    normalize_axis,
    prange,
)

if TYPE_CHECKING:
    from opsmith.kernels.meta import Ops
    from opsmith.runtime.tensor import Tensor

Ints = tuple[int, ...]
_PAD_MODES = ("constant", "reflect", "replicate", "circular")


@infer_meta
def FlipInferMeta(x: Meta, axis: Ints) -> Meta:
    normalize_axes(axis, x.ndim)
    return x


@lowering(dtypes=ANY_DTYPE)
def flip(ctx: Context, x: Buffer, axis: Ints, out: Buffer) -> None:
    axes = normalize_axes(axis, x.ndim)
    ctx.copy(x[tuple(slice(None, None, -1 if i in axes else 1) for i in range(x.ndim))], out)


@infer_meta
def RollInferMeta(x: Meta, shifts: Ints, axis: Ints) -> Meta:
    if len(shifts) != max(len(axis), 1):
        raise ValueError(f"shifts {list(shifts)} needs one number for each axis of {list(axis)}, or one in all")
    for position in axis:
        if position is not UNKNOWN:
            normalize_axis(position, x.ndim)
    return x


@lowering(dtypes=ANY_DTYPE)
def roll(ctx: Context, x: Buffer, shifts: Ints, axis: Ints, out: Buffer) -> None:
    if not axis or not x.ndim:
        x, out = ctx.reshape(x, [x.size]), out.reshape(x.size)
    moves = []  # for each axis, pairs of a part of x and its place in the result
    for i, size in enumerate(x.shape):
        shift = sum(by for by, at in zip(shifts, axis or (0,), strict=True) if at % x.ndim == i) % max(size, 1)
        wrapped = [(slice(size - shift, None), slice(shift))] if shift else []
        moves.append([(slice(size - shift), slice(shift, None)), *wrapped])
    for move in ctx.each(itertools.product(*moves)):
        source, target = zip(*move, strict=True)
        ctx.copy(x[source], out[target])


@composite
def roll_grad(ops: Ops, out_grad: Tensor, shifts: list[int | Tensor] | Ints | Tensor, axis: Ints) -> object:
    return ops.roll(out_grad, [-shift for shift in shifts] if isinstance(shifts, (list, tuple)) else -shifts, axis)


def _repeats(shape: Ints, repeat_times: Ints) -> list[tuple[int, int]]:
    """For each axis of a tiled tensor, how many copies it holds and how long one is."""
    return list(itertools.zip_longest(reversed(repeat_times), reversed(shape), fillvalue=1))[::-1]


@infer_meta
def TileInferMeta(x: Meta, repeat_times: Ints) -> Meta:
    if any(count < 0 and count is not UNKNOWN for count in repeat_times):
        raise ValueError(f"repeat_times cannot hold a negative count, got {list(repeat_times)}")
    return Meta([Meta(pair, x.dtype).size for pair in _repeats(x.shape, repeat_times)], x.dtype)


def _as_tiles(ctx: Context, one: Buffer, tiled: Buffer, repeat_times: Ints) -> tuple[Buffer, Buffer]:
    """Both with each axis split in two, so that the first broadcasts to the second."""
    pairs = _repeats(one.shape, repeat_times)
    small = [size for _, length in pairs for size in (1, length)]
    return one.reshape(*small), ctx.reshape(tiled, itertools.chain(*pairs))


@lowering(dtypes=ANY_DTYPE)
def tile(ctx: Context, x: Buffer, repeat_times: Ints, out: Buffer) -> None:
    ctx.copy(*_as_tiles(ctx, x, out, repeat_times))


@infer_meta
def TileGradInferMeta(x: Meta, out_grad: Meta, repeat_times: Ints) -> Meta:
    return gradient_of(x, TileInferMeta(x, repeat_times), out_grad)


@lowering(dtypes=INEXACT)
def tile_grad(ctx: Context, out_grad: Buffer, repeat_times: Ints, x_grad: Buffer) -> None:
    one, tiled = _as_tiles(ctx, x_grad, out_grad, repeat_times)
    sum_to(ctx, tiled, one)


def _sides(shape: Ints, paddings: Ints) -> Iterator[tuple[int, int, int]]:
    return zip(paddings[::2], shape, paddings[1::2], strict=True)


@infer_meta
def PadInferMeta(x: Meta, paddings: Ints, mode: str) -> Meta:
    if mode not in _PAD_MODES:
        raise ValueError(f"mode must be one of {_PAD_MODES}, not {mode!r}")
    if len(paddings) != 2 * x.ndim:
        raise ValueError(f"paddings {list(paddings)} must have two widths for each of x's {x.ndim} axes")
    for axis, (before, size, after) in enumerate(_sides(x.shape, paddings)):
        if size != -1 and size + min(before, 0) + min(after, 0) < 0:
            raise ValueError(f"paddings {before} and {after} cut more than axis {axis} has")
        if mode != "constant" and max(before, after) > 0 and 0 <= size <= (mode == "reflect") * max(before, after):
            raise ValueError(f"axis {axis}, of size {size}, is too short to {mode!r}-pad by {max(before, after)}")
    return Meta([-1 if sides[1] == -1 else sum(sides) for sides in _sides(x.shape, paddings)], x.dtype)


def _shared(x: Buffer, padded: Buffer, paddings: Ints) -> tuple[Buffer, Buffer]:
    """The part of x that negative widths leave, and its place in the padded tensor."""

    def inside(buffer: Buffer, widths: Ints) -> Buffer:
        return buffer[tuple(slice(max(a, 0), size - max(b, 0)) for a, size, b in _sides(buffer.shape, widths))]

    return inside(x, tuple(-width for width in paddings)), inside(padded, paddings)


def _select_padded(ctx: Context, shape: Ints, axis: int, paddings: Ints, mode: str) -> Selection:
    before, after = paddings[2 * axis : 2 * axis + 2]
    sources = ctx.scratch([before + shape[axis] + after], "int64")
    ctx.launch(_pad_sources, before, shape[axis], mode == "reflect", mode == "circular", out=sources)
    return select(ctx, shape, [sources], axis)


@kernel(backend="any", check_bounds=False, check_races=False)
def _pad_sources(before: int, size: int, reflect: bool, circular: bool, sources: Any) -> None:
    last = size - 1
    for i in prange(len(sources)):
        at = i - before
        sources[i] = last - abs(last - abs(at)) if reflect else at % size if circular else min(max(at, 0), last)


def _padded_axes(paddings: Ints) -> list[int]:
    return [axis for axis in range(len(paddings) // 2) if any(paddings[2 * axis : 2 * axis + 2])]


@lowering(dtypes=ANY_DTYPE)
def pad(ctx: Context, x: Buffer, paddings: Ints, pad_value: Number, mode: str, out: Buffer) -> Buffer:
    if mode == "constant":
        ctx.fill(out, pad_value)
        ctx.copy(*_shared(x, out, paddings))
        return out
    for axis in reversed(_padded_axes(paddings)):
        x = take(ctx, x, _select_padded(ctx, x.shape, axis, paddings, mode))
    return x


@infer_meta
def PadGradInferMeta(x: Meta, out_grad: Meta, paddings: Ints, mode: str) -> Meta:
    return gradient_of(x, PadInferMeta(x, paddings, mode), out_grad)


@lowering(dtypes=INEXACT)
def pad_grad(ctx: Context, out_grad: Buffer, paddings: Ints, mode: str, x_grad: Buffer) -> Buffer:
    if mode == "constant":
        kept, source = _shared(x_grad, out_grad, paddings)
        if kept.size != x_grad.size:
            ctx.fill(x_grad, 0.0)
        ctx.copy(source, kept)
        return x_grad
    for axis in _padded_axes(paddings):
        folded = ctx.scratch(x_grad.shape[: axis + 1] + out_grad.shape[axis + 1 :], x_grad.dtype)
        take_grad(ctx, out_grad, _select_padded(ctx, folded.shape, axis, paddings, mode), folded)
        out_grad = folded
    return out_grad
