"""The kernels. See `Planes.record` for `plan`. An image is a pointer and the strides in bytes of its four axes."""

from __future__ import annotations

from typing import Any

from opsmith.kernels.conv.planar.tile import match, slide
from opsmith.kernels.conv.routines import clear
from opsmith.kernels.conv.tile import PAIR_BYTES
from opsmith.kernels.simd.routines import address_of, move
from opsmith.runtime import kernel, prange

Strided = tuple[Any, tuple[int, ...]]


@kernel(check_bounds=False, check_races=False)
def convolve(
    key: str,
    image: Strided,
    weights: Strided,
    bias: Any,
    rectify: int,
    taps: Any,
    phases: Any,
    plan: Any,
    workers: int,
    out: Strided,
    *,
    workspace: Any,
) -> None:
    """`weights` has the strides of its groups and its filters."""
    counts, sizes, (in_stage, in_sums, in_woven), axes, (height, width, period, period_across) = plan
    batch, groups, channels, filters, bundle, bands, band, turns = counts
    size, pitch, _, _, sum_plane, sum_strand = sizes
    bundles, space, strides = (groups + bundle - 1) // bundle, address_of(workspace), out[1]
    tasks, filter_bytes = batch * bundles * bands, period * sum_plane * size
    for worker in prange(workers):
        clear(key, space, space + in_sums)
        for task in range(tasks * worker // workers, tasks * (worker + 1) // workers):
            rest, top = task // bands, task % bands * band
            item, first = rest // bundles, rest % bundles * bundle
            count, run = min(bundle, groups - first), min(band, turns - top) * pitch * size
            source = _from(image, item, first * channels)
            channel_bytes = _stage(key, space, in_stage, sizes, axes, source, top, count * channels)
            for index in range(count):
                staged, group = space + in_stage + index * channels * channel_bytes, first + index
                factors = address_of(weights[0]) + group * weights[1][0], weights[1][1]
                starts = address_of(bias) + group * filters * size, size
                for phase in range(len(phases)):
                    sums = space + in_sums + index * filters * filter_bytes + phases[phase, 0], filter_bytes
                    table = address_of(taps) + phases[phase, 1] * PAIR_BYTES, phases[phase, 2]
                    slide(key, sums, factors, starts, table, staged, filters, run, rectify)

            if period_across > 1:
                woven, strands = (
                    (space + in_woven, period_across * size, size),
                    (space + in_sums, size, sum_strand * size),
                )
                move(key, woven, strands, sum_strand, period_across)
            for phase in range(period):
                row = top * period + phase
                rows = min(band, (height - row + period - 1) // period)
                for index in range(count * filters):
                    made = space + in_woven + (index * period + phase) * sum_plane * period_across * size
                    to = (
                        _from(out, item, first * filters + index)[0] + row * strides[2],
                        period * strides[2],
                        strides[3],
                    )
                    move(key, to, (made, pitch * period_across * size, size), rows, width)


@kernel(check_bounds=False, check_races=False)
def correlate(
    key: str, image: Strided, out_grad: Strided, taps: Any, live: Any, plan: Any, totals: Any, *, workspace: Any
) -> None:
    """Add to the weights' gradient, [shares, groups, filters, taps, lanes]. Each share sums some of the bands."""
    counts, sizes, (in_stage, in_sums, _), axes, (_, width, _, _) = plan
    batch, groups, channels, filters, bundle, bands, band, turns = counts
    size, pitch, _, _, sum_plane, _ = sizes
    shares, bundles, space = len(totals), (groups + bundle - 1) // bundle, address_of(workspace)
    grads, grad_bytes, table = space + in_sums, sum_plane * size, (address_of(taps), len(taps))
    for task in prange(shares * bundles):
        share, first = task // bundles, task % bundles * bundle
        count = min(bundle, groups - first)
        clear(key, space, grads + count * filters * grad_bytes)
        for block in range(batch * bands * share // shares, batch * bands * (share + 1) // shares):
            item, top = block // bands, block % bands * band
            rows = min(band, turns - top)
            source = _from(image, item, first * channels)
            channel_bytes = _stage(key, space, in_stage, sizes, axes, source, top, count * channels)
            if rows < band:
                clear(key, grads, grads + count * filters * grad_bytes)
            for index in range(count * filters):
                start, _, down, across = _from(out_grad, item, first * filters + index)
                to = grads + index * grad_bytes, pitch * size, size
                move(key, to, (start + top * down, down, across), rows, width)
            for index in range(count):
                staged = space + in_stage + index * channels * channel_bytes
                sums = address_of(totals[share, first + index]), totals.strides[2]
                given = grads + index * filters * grad_bytes, grad_bytes
                match(key, sums, given, table, staged, address_of(live[int(rows < band)]), filters, rows * pitch * size)


def _from(image: Any, item: int, channel: int) -> tuple[int, int, int, int]:
    strides = image[1]
    return address_of(image[0]) + item * strides[0] + channel * strides[1], strides[1], strides[2], strides[3]


def _stage(key: str, space: int, in_stage: int, sizes: Any, axes: Any, source: Any, top: int, planes: int) -> Any:
    """Copy the rows under a band, from turn `top` on, and return the stride of a staged channel.

    The padding between rows is zero already.
    """
    (height, step, origin, depth, has_bands), (width, step_across, skipped, lead) = axes
    size, pitch, plane, strand, _, _ = sizes
    row_bytes, plane_bytes = pitch * step_across * size, plane * step_across * size
    for phase in range(step):
        start = origin + top * step + phase
        first, stop = max(-(start // step), 0), max(min(-((start - height) // step), depth), 0)
        for index in range(planes):
            to = space + (index * step + phase) * plane_bytes
            if has_bands:
                clear(key, to, to + min(first, depth) * row_bytes)
                clear(key, to + stop * row_bytes, to + depth * row_bytes)
            line = source[0] + index * source[1] + (start + first * step) * source[2] + skipped * source[3]
            into = to + first * row_bytes + lead * size, row_bytes, size
            move(key, into, (line, step * source[2], source[3]), stop - first, width)
    if step_across > 1:
        move(key, (space + in_stage, strand * size, size), (space, size, step_across * size), step_across, strand)
    return step * plane * size
