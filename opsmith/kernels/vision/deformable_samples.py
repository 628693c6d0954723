"""The bilinear samples of a deformable convolution, and their gradients. `deformable.py` describes the arrays.

`image` is [pixels, channels], and `pitch` is the number of pixels in one of its rows.
"""

from __future__ import annotations

import math

from opsmith.kernels.grid.strips import strip_of
from opsmith.kernels.meta import Array
from opsmith.runtime import gpu, kernel, prange
from opsmith.runtime.cpu.reductions import loose_add


@kernel(backend="any", check_bounds=False, check_races=False)
def locate_samples(
    offset: Array,
    mask: Array,
    height: int,
    width: int,
    taps_across: int,
    window: tuple[int, ...],
    corners: Array,
    fractions: Array,
) -> None:
    """`window` holds the strides, the paddings and the dilations."""
    real, (_, _, rows, columns), (_, groups, taps) = offset.dtype.type, offset.shape, corners.shape
    for p in prange(len(corners)):
        n, i, j = p // (rows * columns), p // columns % rows, p % columns
        for tap in range(taps):
            top = i * window[0] - window[2] + tap // taps_across * window[4]
            left = j * window[1] - window[3] + tap % taps_across * window[5]
            for group in range(groups):
                at = group * taps + tap
                y, x = real(top) + offset[n, 2 * at, i, j], real(left) + offset[n, 2 * at + 1, i, j]
                corners[p, group, tap] = -1
                if real(-1) < y < real(height) and real(-1) < x < real(width):
                    row, column = int(math.floor(y)), int(math.floor(x))  # noqa: RUF046
                    corners[p, group, tap] = (n * (height + 2) + row + 1) * (width + 2) + column + 1
                    fractions[p, group, tap, 0], fractions[p, group, tap, 1] = y - real(row), x - real(column)
                    fractions[p, group, tap, 2] = mask[n, at, i, j]


def _weights(fractions: Array, p: int, group: int, tap: int) -> tuple[float, float, float, float]:
    """Of the four pixels round a sample, row by row."""
    down, right, mask = fractions[p, group, tap, 0], fractions[p, group, tap, 1], fractions[p, group, tap, 2]
    upper, lower = mask - mask * down, mask * down
    return upper - upper * right, upper * right, lower - lower * right, lower * right


@kernel(backend="any", check_bounds=False, check_races=False)
def read_samples(image: Array, corners: Array, fractions: Array, pitch: int, run: int, columns: Array) -> None:
    channels, per_group = image.shape[1], columns.shape[3]
    for task in prange(len(columns) * (channels // run)):
        p, left, right = strip_of(task, channels, run)
        group, first = left // (channels // corners.shape[1]), left % per_group
        for tap in range(columns.shape[2]):
            out, corner = columns[p, left // per_group, tap, first : first + run], corners[p, group, tap]
            if corner < 0:
                for i in range(len(out)):
                    out[i] = 0
                continue
            wa, wb, wc, wd = _weights(fractions, p, group, tap)
            a, b = image[corner, left:right], image[corner + 1, left:right]
            c, d = image[corner + pitch, left:right], image[corner + pitch + 1, left:right]
            for i in range(len(out)):
                out[i] = wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]


@kernel(check_bounds=False, check_races=False)
def spread_samples(
    columns: Array, corners: Array, fractions: Array, pitch: int, run: int, width: int, old: Array, image: Array
) -> None:
    """Each task owns a strip of a run of channels, so every sum has one order."""
    channels, per_group = image.shape[1], columns.shape[3]
    for task in prange(channels // run * -(-run // width)):
        which, start, stop = strip_of(task, run, width)
        left = which * run + start
        group, own, first = left // (channels // corners.shape[1]), left // per_group, left % per_group
        for p in range(len(columns)):
            for tap in range(columns.shape[2]):
                grad, corner = columns[p, own, tap, first : first + stop - start], corners[p, group, tap]
                if corner >= 0:
                    weights = _weights(fractions, p, group, tap)
                    for k in range(4):
                        sums, weight = image[corner + (k >> 1) * pitch + (k & 1), left:], weights[k]
                        for i in range(len(grad)):
                            sums[i] += weight * grad[i]


@kernel(backend="cuda", check_bounds=False)
def spread_samples_cuda(columns: Array, corners: Array, fractions: Array, pitch: int, old: Array, image: Array) -> None:
    """Samples that meet in a pixel add up in no fixed order, so their last bits can differ from run to run."""
    channels, per_group = image.shape[1], columns.shape[3]
    for task in prange(len(columns) * channels):
        p, c = task // channels, task % channels
        group = c // (channels // corners.shape[1])
        for tap in range(columns.shape[2]):
            grad, corner = columns[p, c // per_group, tap, c % per_group], corners[p, group, tap]
            if corner >= 0:
                wa, wb, wc, wd = _weights(fractions, p, group, tap)
                gpu.atomic_add(image, corner * channels + c, wa * grad)
                gpu.atomic_add(image, (corner + 1) * channels + c, wb * grad)
                gpu.atomic_add(image, (corner + pitch) * channels + c, wc * grad)
                gpu.atomic_add(image, (corner + pitch + 1) * channels + c, wd * grad)


@kernel(backend="any", check_bounds=False, check_races=False)
def sample_slopes(
    image: Array, columns: Array, corners: Array, fractions: Array, pitch: int, run: int, out: Array
) -> None:
    """The gradient of `fractions`, from that of `columns`."""
    (_, groups, taps), per_group, zero = corners.shape, columns.shape[3], image.dtype.type(0)
    shared = image.shape[1] // groups
    for task in prange(corners.size):
        p, group, tap = task // (groups * taps), task // taps % groups, task % taps
        corner = corners[p, group, tap]
        if corner < 0:
            out[p, group, tap, 0], out[p, group, tap, 1], out[p, group, tap, 2] = 0, 0, 0
            continue
        sa, sb, sc, sd = zero, zero, zero, zero
        for left in range(group * shared, (group + 1) * shared, run):
            grad = columns[p, left // per_group, tap, left % per_group : left % per_group + run]
            a, b = image[corner, left:], image[corner + 1, left:]
            c, d = image[corner + pitch, left:], image[corner + pitch + 1, left:]
            for i in range(len(grad)):
                sa, sb = loose_add(sa, grad[i] * a[i]), loose_add(sb, grad[i] * b[i])
                sc, sd = loose_add(sc, grad[i] * c[i]), loose_add(sd, grad[i] * d[i])
        down, right, mask = fractions[p, group, tap, 0], fractions[p, group, tap, 1], fractions[p, group, tap, 2]
        upper, lower = sa + right * (sb - sa), sc + right * (sd - sc)
        out[p, group, tap, 0] = mask * (lower - upper)
        out[p, group, tap, 1] = mask * (sb - sa + down * (sd - sc - sb + sa))
        out[p, group, tap, 2] = upper + down * (lower - upper)
