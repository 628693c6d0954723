"""Pooling over regions of interest. A box is (x1, y1, x2, y2), and the boxes of each image follow each other.

In the gradients each task owns a part of the image and goes through the boxes in order, so results repeat.
"""

from __future__ import annotations

import math

import numpy as np

from opsmith.kernels.grid.strips import strip_of, strip_width
from opsmith.kernels.indexing.gathering import require_integers
from opsmith.kernels.meta import Array, require_shape
from opsmith.kernels.shape.slicing import gradient_of
from opsmith.runtime import Buffer, Context, Meta, infer_meta, kernel, lowering, prange

_FARTHEST = 1 << 20  # pixels; it bounds the number of samples in a bin


@infer_meta
def RoiInferMeta(x: Meta, boxes: Meta, boxes_num: Meta | None, height: int, width: int) -> Meta:
    require_shape("x", x, -1, -1, -1, -1)
    require_shape("boxes", boxes, -1, 4)
    if boxes.dtype.kind != "float":
        raise TypeError(f"boxes must hold floats, not {boxes.dtype}")
    if boxes_num is not None:
        require_integers(boxes_num, "boxes_num")
        require_shape("boxes_num", boxes_num, x.shape[0])
    elif x.shape[0] not in (1, -1):
        raise ValueError("boxes_num is needed, unless there is one image")
    if min(height, width) < 1:
        raise ValueError(f"the pooled size must be positive, got {height} by {width}")
    return Meta((boxes.shape[0], x.shape[1], height, width), x.dtype)


@infer_meta
def RoiGradInferMeta(x: Meta, boxes: Meta, boxes_num: Meta | None, out_grad: Meta, height: int, width: int) -> Meta:
    return gradient_of(x, RoiInferMeta(x, boxes, boxes_num, height, width), out_grad)


def locate_boxes(
    ctx: Context, x: Buffer, boxes: Buffer, boxes_num: Buffer | None, scale: float
) -> tuple[Buffer, Buffer, Buffer]:
    """The checked boxes in the dtype to compute in, each one's image, and where each image's boxes start."""
    counts = ctx.contiguous(boxes_num, "int64") if boxes_num else ctx.constant(boxes.shape[:1], "int64")
    boxes = ctx.contiguous(boxes, x.dtype.compute)
    images, starts = ctx.scratch(boxes.shape[:1], "int64"), ctx.scratch([x.shape[0] + 1], "int64")
    ctx.launch(_locate_boxes, boxes, counts, scale, out=(images, starts))
    return boxes, images, starts


@kernel(backend="any", check_bounds=False)
def _locate_boxes(boxes: Array, counts: Array, scale: float, images: Array, starts: Array) -> None:
    real, starts[0] = boxes.dtype.type, 0
    for image in range(len(counts)):
        start = starts[image]
        if not 0 <= counts[image] <= len(boxes) - start:
            raise ValueError(f"boxes_num must hold counts that add up to {len(boxes)}")
        starts[image + 1] = start + counts[image]
        for box in range(start, start + counts[image]):
            images[box] = image
            for side in range(4):
                if not (abs(boxes[box, side]) + real(1)) * abs(real(scale)) < real(_FARTHEST):
                    raise ValueError(f"box {box} is not finite, or lies over {_FARTHEST} pixels away")
    if starts[len(counts)] != len(boxes):
        raise ValueError(f"boxes_num must hold counts that add up to {len(boxes)}")


def channels_last(ctx: Context, x: Buffer) -> Buffer:
    return ctx.contiguous(x.transpose(0, 2, 3, 1), x.dtype.compute)


def like_channels_last(ctx: Context, x: Buffer, dtype: object) -> Buffer:
    return ctx.scratch(x.transpose(0, 2, 3, 1).shape, dtype)


def _bins(ctx: Context, x: Buffer, boxes: Buffer, out: Buffer, scale: float, rounds_first: bool) -> Buffer:
    """For each box, the start and the end in pixels of each row of bins, and then of each column."""
    bins = ctx.scratch((boxes.shape[0], out.shape[2] + out.shape[3], 2), "int64")
    ctx.launch(_find_bins, boxes, out.shape[2], *x.shape[2:], scale, rounds_first, out=bins)
    return bins


def _rounded(value: float) -> float:
    """Ties go away from zero."""
    whole = math.trunc(value)
    return whole + math.trunc((value - whole) + (value - whole))


@kernel(backend="any", check_bounds=False, check_races=False)
def _find_bins(boxes: Array, rows: int, height: int, width: int, scale: float, rounds_first: bool, bins: Array) -> None:
    real = boxes.dtype.type
    for box in prange(len(bins)):
        for at in range(bins.shape[1]):
            side, i, count, size = (1, at, rows, height) if at < rows else (0, at - rows, bins.shape[1] - rows, width)
            low, high = boxes[box, side], boxes[box, side + 2]
            if rounds_first:
                origin, start = 0, real(real(_rounded(low)) * real(scale))
                extent = max(real(real(_rounded(high) + 1) * real(scale)) - start, real(0.1))
            else:
                origin, start = int(_rounded(low * real(scale))), real(0)
                extent = real(max(int(_rounded(high * real(scale))) - origin + 1, 1))
            step = extent / real(count)
            bins[box, at, 0] = min(max(origin + int(math.floor(real(i) * step + start)), 0), size)  # noqa: RUF046
            bins[box, at, 1] = min(max(origin + int(math.ceil(real(i + 1) * step + start)), 0), size)  # noqa: RUF046


@infer_meta
def RoiPoolInferMeta(x: Meta, boxes: Meta, boxes_num: Meta | None, height: int, width: int) -> tuple[Meta, Meta]:
    out = RoiInferMeta(x, boxes, boxes_num, height, width)
    if min(x.shape[2:]) > 0 and x.shape[2] * x.shape[3] >= 1 << 31:
        raise ValueError("an image must have fewer than 2**31 pixels")
    return out, Meta((out.shape[0], height, width, out.shape[1]), "int32")


@lowering
def roi_pool(
    ctx: Context, x: Buffer, boxes: Buffer, boxes_num: Buffer | None, scale: float, out: Buffer, arg_max: Buffer
) -> None:
    boxes, images, _ = locate_boxes(ctx, x, boxes, boxes_num, scale)
    bins, pooled = _bins(ctx, x, boxes, out, scale, False), ctx.scratch(arg_max.shape, x.dtype.compute)
    inputs = channels_last(ctx, x), images, bins, strip_width(ctx, x.shape[1])
    ctx.launch(_pool_maxima, *inputs, out=(pooled, arg_max), work=16 * out.size)
    ctx.copy(pooled.transpose(0, 3, 1, 2), out)


@kernel(backend="any", check_bounds=False, check_races=False)
def _pool_maxima(x: Array, images: Array, bins: Array, width: int, out: Array, arg_max: Array) -> None:
    _, rows, columns, channels = out.shape
    for task in prange(len(out) * rows * columns * -(-channels // width)):
        cell, left, right = strip_of(task, channels, width)
        box, i, j = cell // (rows * columns), cell // columns % rows, cell % columns
        best, found, is_first = out[box, i, j, left:right], arg_max[box, i, j, left:right], True
        for c in range(len(best)):
            best[c], found[c] = 0, -1
        for y in range(bins[box, i, 0], bins[box, i, 1]):
            for across in range(bins[box, rows + j, 0], bins[box, rows + j, 1]):
                pixel, place = x[images[box], y, across, left:right], arg_max.dtype.type(y * x.shape[2] + across)
                for c in range(len(best)):
                    new, old, old_place = pixel[c], best[c], found[c]
                    wins = is_first | (new > old) | (new != new)
                    best[c], found[c] = new if wins else old, place if wins else old_place
                is_first = False


@infer_meta
def RoiPoolGradInferMeta(
    x: Meta, boxes: Meta, boxes_num: Meta | None, arg_max: Meta, out_grad: Meta, height: int, width: int
) -> Meta:
    out, places = RoiPoolInferMeta(x, boxes, boxes_num, height, width)
    require_shape("arg_max", arg_max, *places.shape)
    require_integers(arg_max, "arg_max")
    return gradient_of(x, out, out_grad)


@lowering
def roi_pool_grad(
    ctx: Context, boxes: Buffer, boxes_num: Buffer | None, arg_max: Buffer, out_grad: Buffer, x_grad: Buffer
) -> None:
    _, _, starts = locate_boxes(ctx, x_grad, boxes, boxes_num, 0.0)
    count, channels, height, width = out_grad.shape
    places = ctx.contiguous(arg_max.transpose(0, 3, 1, 2), "int32").reshape(count, channels, height * width)
    planes = x_grad.reshape(*x_grad.shape[:2], x_grad.shape[2] * x_grad.shape[3])
    ctx.launch(_add_at_maxima, ctx.reshape(out_grad, places.shape), places, starts, out=planes)


@kernel(backend="any", check_bounds=False, check_races=False)
def _add_at_maxima(grad: Array, places: Array, starts: Array, out: Array) -> None:
    for task in prange(out.shape[0] * out.shape[1]):
        image, c = task // out.shape[1], task % out.shape[1]
        plane = out[image, c]
        for i in range(len(plane)):
            plane[i] = 0
        for box in range(starts[image], starts[image + 1]):
            for cell in range(grad.shape[2]):
                if 0 <= places[box, c, cell] < len(plane):
                    plane[places[box, c, cell]] += grad[box, c, cell]


@infer_meta
def PsroiPoolInferMeta(x: Meta, boxes: Meta, boxes_num: Meta | None, height: int, width: int, channels: int) -> Meta:
    count = RoiInferMeta(x, boxes, boxes_num, height, width).shape[0]
    if channels < 0 or x.shape[1] not in (-1, channels * height * width):
        raise ValueError(f"x needs a channel for each of {channels} x {height} x {width} results of a box")
    return Meta((count, channels, height, width), x.dtype)


@infer_meta
def PsroiPoolGradInferMeta(
    x: Meta, boxes: Meta, boxes_num: Meta | None, out_grad: Meta, height: int, width: int, channels: int
) -> Meta:
    return gradient_of(x, PsroiPoolInferMeta(x, boxes, boxes_num, height, width, channels), out_grad)


@lowering
def psroi_pool(ctx: Context, x: Buffer, boxes: Buffer, boxes_num: Buffer | None, scale: float, out: Buffer) -> None:
    boxes, images, _ = locate_boxes(ctx, x, boxes, boxes_num, scale)
    bins, width = _bins(ctx, x, boxes, out, scale, True), strip_width(ctx, out.shape[0])
    ctx.launch(_pool_means, x, images, bins, width, out=out, work=32 * out.size)


@kernel(backend="any", check_bounds=False, check_races=False)
def _pool_means(x: Array, images: Array, bins: Array, width: int, out: Array) -> None:
    count, _, rows, columns = out.shape
    for task in prange(x.shape[1] * -(-count // width)):  # a plane stays in the cache for a strip of boxes
        plane, first, stop = strip_of(task, count, width)
        c, i, j = plane // (rows * columns), plane // columns % rows, plane % columns
        for box in range(first, stop):
            top, bottom, left, right = bins[box, i, 0], bins[box, i, 1], bins[box, rows + j, 0], bins[box, rows + j, 1]
            pixels, total = x[images[box], plane], x.dtype.type(0)
            for y in range(np.uint64(top), np.uint64(bottom)):
                part = x.dtype.type(0)
                for at in range(np.uint64(left), np.uint64(right)):
                    part += pixels[y, at]
                total += part
            out[box, c, i, j] = total / x.dtype.type(max((bottom - top) * (right - left), 1))


@lowering
def psroi_pool_grad(
    ctx: Context, boxes: Buffer, boxes_num: Buffer | None, out_grad: Buffer, scale: float, x_grad: Buffer
) -> None:
    boxes, _, starts = locate_boxes(ctx, x_grad, boxes, boxes_num, scale)
    bins = _bins(ctx, x_grad, boxes, out_grad, scale, True)
    ctx.launch(_spread_means, out_grad, starts, bins, out=x_grad, work=x_grad.size + 32 * out_grad.size)


@kernel(backend="any", check_bounds=False, check_races=False)
def _spread_means(grad: Array, starts: Array, bins: Array, out: Array) -> None:
    _, _, rows, columns = grad.shape
    for task in prange(out.shape[0] * out.shape[1]):
        image, plane = task // out.shape[1], task % out.shape[1]
        c, i, j = plane // (rows * columns), plane // columns % rows, plane % columns
        for y in range(out.shape[2]):
            for at in range(out.shape[3]):
                out[image, plane, y, at] = 0
        for box in range(starts[image], starts[image + 1]):
            top, bottom, left, right = bins[box, i, 0], bins[box, i, 1], bins[box, rows + j, 0], bins[box, rows + j, 1]
            share = grad[box, c, i, j] / grad.dtype.type(max((bottom - top) * (right - left), 1))
            for y in range(top, bottom):
                line = out[image, plane, y, left:right]
                for at in range(len(line)):
                    line[at] += share
