"""RoIAlign (He et al., 2017): each bin of a box is the mean of a grid of bilinear samples.

A pixel's weight in a bin is a product of one weight for each axis, so each pixel is read once for a bin however many
samples touch it. The images are transposed, so that vectors run along the channels.
"""

from __future__ import annotations

import math

from opsmith.kernels.grid.strips import strip_of, strip_width
from opsmith.kernels.meta import Array
from opsmith.kernels.vision.regions import channels_last, like_channels_last, locate_boxes
from opsmith.runtime import Buffer, Context, kernel, lowering, prange

_MOST_SAMPLES = 1024
Samples = tuple[float, float, int]  # along one axis of a bin: the first position, the step, and how many


def _grids(ctx: Context, boxes: Buffer, out: Buffer, scale: float, ratio: int, aligned: bool) -> Buffer:
    """For each box and axis: where the first bin's samples start, the size of a bin, and the samples in one."""
    if ratio > _MOST_SAMPLES:
        raise ValueError(f"sampling_ratio must be at most {_MOST_SAMPLES}, got {ratio}")
    grids = ctx.scratch((boxes.shape[0], 2, 3), boxes.dtype)
    ctx.launch(_find_grids, boxes, *out.shape[2:], scale, ratio, aligned, out=grids)
    return grids


@kernel(backend="any", check_bounds=False, check_races=False)
def _find_grids(boxes: Array, rows: int, columns: int, scale: float, ratio: int, aligned: bool, grids: Array) -> None:
    real = boxes.dtype.type
    for box in prange(len(boxes)):
        for axis in range(2):
            shift = real(0.5 if aligned else 0)
            start = boxes[box, 1 - axis] * real(scale) - shift
            extent = boxes[box, 3 - axis] * real(scale) - shift - start
            size = (extent if aligned else max(extent, real(1))) / real(columns if axis else rows)
            grids[box, axis, 0], grids[box, axis, 1] = start, size
            grids[box, axis, 2] = real(ratio) if ratio > 0 else max(real(math.ceil(size)), real(0))


def _samples(grids: Array, box: int, axis: int, i: int) -> Samples:
    real, size, count = grids.dtype.type, grids[box, axis, 1], grids[box, axis, 2]
    step = size / max(count, real(1))
    return grids[box, axis, 0] + real(i) * size + real(0.5) * step, step, int(count)


def _reach(samples: Samples, size: int) -> tuple[int, int]:
    """The start and the end of the pixels that may have a weight."""
    first, step, count = samples
    last = first + type(step)(count - 1) * step
    return max(min(int(min(first, last)), size - 1), 0), min(max(int(max(first, last)), 0) + 2, size)


def _weight(samples: Samples, pixel: int, size: int) -> float:
    """A sample up to one pixel outside the image moves to its edge, and any further out counts as zero."""
    first, step, count = samples
    real = type(step)
    total = real(0)
    for i in range(count):
        position = first + real(i) * step
        if real(-1) <= position <= real(size):
            total += max(real(1) - abs(min(max(position, real(0)), real(size - 1)) - real(pixel)), real(0))
    return total / real(max(count, 1))


@lowering
def roi_align(
    ctx: Context, x: Buffer, boxes: Buffer, counts: Buffer | None, scale: float, ratio: int, aligned: bool, out: Buffer
) -> None:
    boxes, images, _ = locate_boxes(ctx, x, boxes, counts, scale)
    grids, pooled = _grids(ctx, boxes, out, scale, ratio, aligned), like_channels_last(ctx, out, boxes.dtype)
    ctx.launch(
        _align, channels_last(ctx, x), images, grids, strip_width(ctx, x.shape[1]), out=pooled, work=16 * out.size
    )
    ctx.copy(pooled.transpose(0, 3, 1, 2), out)


@kernel(backend="any", check_bounds=False, check_races=False)
def _align(x: Array, images: Array, grids: Array, width: int, out: Array) -> None:
    _, rows, columns, channels = out.shape
    for task in prange(len(out) * rows * columns * -(-channels // width)):
        cell, left, right = strip_of(task, channels, width)
        box, i, j = cell // (rows * columns), cell // columns % rows, cell % columns
        down, across, total = _samples(grids, box, 0, i), _samples(grids, box, 1, j), out[box, i, j, left:right]
        (top, bottom), (first, stop) = _reach(down, x.shape[1]), _reach(across, x.shape[2])
        for c in range(len(total)):
            total[c] = 0
        for y in range(top, bottom):
            row_weight = _weight(down, y, x.shape[1])
            for at in range(first, stop if row_weight else first):
                weight, pixel = row_weight * _weight(across, at, x.shape[2]), x[images[box], y, at, left:right]
                for c in range(len(total) if weight else 0):
                    total[c] += weight * pixel[c]


@lowering
def roi_align_grad(
    ctx: Context,
    boxes: Buffer,
    counts: Buffer | None,
    out_grad: Buffer,
    scale: float,
    ratio: int,
    aligned: bool,
    x_grad: Buffer,
) -> None:
    boxes, _, starts = locate_boxes(ctx, x_grad, boxes, counts, scale)
    grids, sums = _grids(ctx, boxes, out_grad, scale, ratio, aligned), like_channels_last(ctx, x_grad, boxes.dtype)
    inputs = channels_last(ctx, out_grad), starts, grids, strip_width(ctx, x_grad.shape[1])
    ctx.launch(_spread, *inputs, out=sums, work=sums.size + 16 * out_grad.size)
    ctx.copy(sums.transpose(0, 3, 1, 2), x_grad)


@kernel(backend="any", check_bounds=False, check_races=False)
def _spread(grad: Array, starts: Array, grids: Array, width: int, out: Array) -> None:
    """A task owns a row of pixels, and goes through the bins that reach it."""
    count, height, pixels, channels = out.shape
    for task in prange(count * height * -(-channels // width)):
        line, left, right = strip_of(task, channels, width)
        image, y = line // height, line % height
        for at in range(pixels):
            total = out[image, y, at, left:right]
            for c in range(len(total)):
                total[c] = 0
        for box in range(starts[image], starts[image + 1]):
            for i in range(grad.shape[1]):
                down = _samples(grids, box, 0, i)
                top, bottom = _reach(down, height)
                row_weight = _weight(down, y, height) if top <= y < bottom else out.dtype.type(0)
                for j in range(grad.shape[2] if row_weight else 0):
                    across, cell = _samples(grids, box, 1, j), grad[box, i, j, left:right]
                    first, stop = _reach(across, pixels)
                    for at in range(first, stop):
                        weight, total = row_weight * _weight(across, at, pixels), out[image, y, at, left:right]
                        for c in range(len(total) if weight else 0):
                            total[c] += weight * cell[c]
