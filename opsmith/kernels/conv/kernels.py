"""The kernels. `method` is "dense", "lanewise" (depthwise) or "winograd", and is settled at compile time.

Vectors run along the output's channels, a panel of them at a time. A task copies the part of the image under a
block of pixels into its thread's own memory, padded, and the tile reads it there. See `layout` for the records.
"""

from __future__ import annotations

from typing import Any

from opsmith.kernels.conv.blocks import Integers, list_pixels, locate, move_sums, placed, stage_image
from opsmith.kernels.conv.routines import clear, multiply, transform
from opsmith.kernels.conv.tile import PAIR_BYTES
from opsmith.kernels.conv.winograd import CENTRE, POINTS
from opsmith.kernels.simd.routines import address_of, move
from opsmith.runtime import kernel, prange

Strided = tuple[Any, Integers]  # a pointer, and an offset and strides for `placed`
_DEPTH = 320  # this many rows of a panel are read at a time, which keeps them in the cache


@kernel(check_bounds=False, check_races=False)
def convolve(
    key: str,
    method: str,
    image: Strided,
    weights: Any,
    bias: Any,
    rectify: bool,
    taps: Any,
    phases: Any,
    plan: Any,
    spill: Any,
    out: Strided,
    *,
    workspace: Any,
) -> None:
    """`weights` is [groups, panels, rows, pitch]. `bias` is [groups, panels, pitch], and then a row of zeros."""
    axes, (groups, channels, filters, panels, lanes, _), (workers, bundles), regions = plan
    pitch, tasks = weights.shape[3], axes[0][2] * axes[1][2] * axes[2][2] * groups * bundles
    for worker in prange(workers):
        space = address_of(spill[worker]) if spill.shape[1] else address_of(workspace)
        stage, sums, pixels = placed(regions[0], space), placed(regions[1], space), space + regions[2][0]
        for task in range(tasks * worker // workers, tasks * (worker + 1) // workers):
            rest, bundle = task // bundles, task % bundles
            group = rest % groups
            corner, size = locate(axes, rest // groups)
            first, count = group * channels, channels
            if method == "lanewise":
                first, count = bundle * pitch, min(pitch, channels - bundle * pitch)
            source = placed(image[1], address_of(image[0]) + first * image[1][4])
            stage_image(key, stage, source, axes, corner, size, count, lanes)
            if method == "winograd":
                points, point, products, product, squares = regions[2][1:]
                count = list_pixels(pixels, axes, size, 0, 0, stage, sums)
                line = address_of(taps) + squares, count
                to = space + points, 4 * point, point
                transform(key, "image", to, (stage[0], stage[2], stage[3]), line, (pixels, count), channels)

            for panel in range(panels * bundle // bundles, panels * (bundle + 1) // bundles):
                width, matrix = min(pitch, filters - panel * pitch), address_of(weights[group, panel])
                start = address_of(bias[group * panels + panel])
                if method == "winograd":
                    for i in range(POINTS):
                        operands = (
                            space + products + i * product,
                            start if i == CENTRE else address_of(bias[groups * panels]),
                            space + points + i * point,
                            matrix + i * channels * sums[3],
                        )
                        multiply(key, "dense", operands, line, (address_of(taps), channels), width)
                    to, given = (sums[0], sums[2], sums[3]), (space + products, 4 * product, product)
                    transform(key, "out", to, given, (pixels + 8, count), (line[0] + 8, count), width)
                else:
                    for phase in range(len(phases)):
                        count = list_pixels(pixels, axes, size, phases[phase, 0], phases[phase, 1], stage, sums)
                        front, back = phases[phase, 2], phases[phase, 3]
                        for tap in range(front, max(back, front + 1), _DEPTH):
                            operands = sums[0], start if tap == front else sums[0], stage[0], matrix
                            depth = address_of(taps) + tap * PAIR_BYTES, min(_DEPTH, back - tap)
                            multiply(key, method, operands, (pixels, count), depth, width)
                if rectify:
                    memory = spill[worker] if spill.shape[1] else workspace
                    _rectify(memory[regions[1][0] : regions[1][0] + size[0] * sums[1]].view(weights.dtype))
                target = placed(out[1], address_of(out[0]) + (group * filters + panel * pitch) * out[1][4])
                move_sums(key, sums, target, corner, size, width, True)


def _rectify(values: Any) -> None:
    for i in range(len(values)):
        values[i] = values.dtype.type(0) if values[i] < 0 else values[i]


@kernel(check_bounds=False, check_races=False)
def correlate(
    key: str,
    method: str,
    image: Strided,
    out_grad: Strided,
    zeros: Any,
    taps: Any,
    wants_bias: int,
    plan: Any,
    spill: Any,
    totals: Any,
    bias_totals: Any,
    *,
    workspace: Any,
) -> None:
    """The gradient of packed weights, [shares, groups, panels, rows, pitch]. Each share sums some of the blocks."""
    axes, (groups, channels, filters, panels, lanes, run), (workers, bundles), regions = plan
    shares, pitch, blocks = len(totals), totals.shape[4], axes[0][2] * axes[1][2] * axes[2][2]
    tasks = shares * groups * bundles
    for worker in prange(workers):
        space = address_of(spill[worker]) if spill.shape[1] else address_of(workspace)
        stage, sums, pixels = placed(regions[0], space), placed(regions[1], space), space + regions[2][0]
        nothing = address_of(zeros)  # also a table of one pair
        for task in range(tasks * worker // workers, tasks * (worker + 1) // workers):
            rest, bundle = task // bundles, task % bundles
            share, group = rest // groups, rest % groups
            first, used = group * channels, channels
            if method == "lanewise":
                first, used = bundle * pitch, min(pitch, channels - bundle * pitch)
            source = placed(image[1], address_of(image[0]) + first * image[1][4])
            is_first = True
            for block in range(blocks * share // shares, blocks * (share + 1) // shares):
                corner, size = locate(axes, block)
                stage_image(key, stage, source, axes, corner, size, used, lanes)
                count = list_pixels(pixels, axes, size, 0, 0, stage, sums)
                line, summed = (pixels, count), sums[0]
                if method == "winograd":
                    points, point, products, product, squares = regions[2][1:]
                    line, summed = (address_of(taps) + squares, count), space + products + CENTRE * product
                    to, given = (space + points, 4 * point, point), (stage[0], stage[2], stage[3])
                    transform(key, "image", to, given, line, (pixels, count), channels)
                    if size[1] % 2 or size[2] % 2:
                        clear(key, sums[0], sums[0] + size[0] * sums[1])

                for panel in range(panels * bundle // bundles, panels * (bundle + 1) // bundles):
                    width, matrix = min(pitch, filters - panel * pitch), address_of(totals[share, group, panel])
                    grads = address_of(out_grad[0]) + (group * filters + panel * pitch) * out_grad[1][4]
                    move_sums(key, sums, placed(out_grad[1], grads), corner, size, width, False)
                    if method == "winograd":
                        to, given = (space + products, 4 * product, product), (sums[0], sums[2], sums[3])
                        transform(key, "out_grad", to, given, (line[0] + 8, count), (pixels + 8, count), width)
                        for i in range(POINTS):
                            part = matrix + i * channels * sums[3]
                            start = nothing if is_first else part
                            operands = part, start, space + points + i * point, to[0] + i * product
                            multiply(key, "dense", operands, (address_of(taps), channels), line, width)
                    else:
                        for pixel in range(0, count, run):
                            operands = matrix, nothing if is_first and pixel == 0 else matrix, stage[0], sums[0]
                            depth = pixels + pixel * PAIR_BYTES, min(run, count - pixel)
                            multiply(key, method, operands, (address_of(taps), len(taps)), depth, width)
                    if wants_bias:
                        bias = address_of(bias_totals[share, group, panel])
                        operands = bias, nothing if is_first else bias, 0, summed
                        multiply(key, "totals", operands, (nothing, 1), line, width)
                is_first = False


@kernel(check_bounds=False, check_races=False)
def exchange_weights(key: str, filters: int, packs: int, plain: Strided, packed: Any) -> None:
    """Fill `packed` [groups, panels, parts, rows, pitch] from `plain` [groups, parts, rows, filters], or go back."""
    groups, panels, parts, rows, pitch = packed.shape
    _, group_stride, part_stride, row_stride, filter_stride = plain[1]
    for task in prange(groups * panels * parts):
        rest, part = task // parts, task % parts
        group, panel = rest // panels, rest % panels
        near = address_of(packed[group, panel, part]), packed.strides[3], packed.strides[4]
        start = address_of(plain[0]) + group * group_stride + part * part_stride + panel * pitch * filter_stride
        far = start, row_stride, filter_stride
        move(key, near if packs else far, far if packs else near, rows, min(pitch, filters - panel * pitch))


@kernel(check_bounds=False, check_races=False)
def transform_weights(key: str, name: str, offsets: Any, turn: int, weights: Any, points: Any) -> None:
    """From `weights` [panels, channels, 9, pitch] to `points` [panels, 16, channels, pitch], or their gradients back.

    A `turn` of -1 gives the filter half a turn.
    """
    for panel in prange(len(weights)):
        step, point = turn * weights.strides[2], points.strides[1]
        near = address_of(weights[panel, 0, 4]) - 4 * step, 3 * step, step
        far = address_of(points[panel]), 4 * point, point
        in_weights, in_points = (address_of(offsets), len(offsets)), (address_of(offsets) + 8, len(offsets))
        if name == "filter":
            transform(key, name, far, near, in_points, in_weights, weights.shape[3])
        else:
            transform(key, name, near, far, in_weights, in_points, weights.shape[3])


@kernel(check_bounds=False, check_races=False)
def add_shares(shares: Any, total: Any) -> None:
    """Sum [shares, pieces, length] over its first axis, in order."""
    for piece in prange(len(total)):
        sums = total[piece]
        for i in range(len(sums)):
            sums[i] = shares[0, piece, i]
        for share in range(1, len(shares)):
            terms = shares[share, piece]
            for i in range(len(sums)):
                sums[i] += terms[i]
