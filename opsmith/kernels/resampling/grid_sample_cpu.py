"""grid_sample on the CPU, with vectors across the channels.

A task copies a group of one image's channels side by side into a stage, inside a border of zeros. Every corner of
every point then lies on the stage, so nothing is tested. One task adds up all of a plane's gradient, in a fixed order.
"""

from __future__ import annotations

import math

from opsmith.kernels.meta import Array
from opsmith.kernels.reduction.sums import sum_to
from opsmith.kernels.resampling.points import BORDER, POINTS, differentiate, read, split, spread
from opsmith.kernels.simd.routines import address_of, move
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime import Buffer, Context, kernel, prange
from opsmith.runtime.core.meta import Shape, dense_strides


def sample(ctx: Context, x: Buffer, positions: Buffer, is_linear: bool, out: Buffer) -> None:
    """`positions` is [axes, images, points] with x first, and `out` is [images, channels, points]."""
    plan = _Plan(ctx, x, is_linear)
    ctx.launch(_sample, *plan.inputs(positions), out=(plan.stages(), out), work=x.size + 4 * out.size)


def gradients(
    ctx: Context,
    x: Buffer,
    positions: Buffer,
    is_linear: bool,
    grad: Buffer,
    x_grad: Buffer | None,
    sums: Buffer | None,
) -> None:
    """`sums` is the gradient of the positions."""
    plan, nothing = _Plan(ctx, x, is_linear), ctx.scratch((0, 0, 0), positions.dtype)
    parts = nothing[None] if sums is None else sums[None]
    if sums is not None and plan.groups > 1:
        parts = ctx.scratch((plan.groups, *sums.shape), sums.dtype)
    outputs = plan.stages(), plan.stages(), nothing if x_grad is None else plan.planes(x_grad), parts
    ctx.launch(_gradients, *plan.inputs(positions), grad, out=outputs, work=2 * x.size + 8 * grad.size)
    if sums is not None and plan.groups > 1:
        sum_to(ctx, parts, sums)


class _Plan:
    def __init__(self, ctx: Context, x: Buffer, is_linear: bool) -> None:
        self.ctx, self.x, self.tile = ctx, x, Tile.for_target(x.dtype.compute)
        self.lanes = x.shape[1] if x.shape[1] <= 4 else self.tile.lanes
        self.groups, self.variant = -(-x.shape[1] // self.lanes), f"{self.lanes} {int(is_linear)}"
        self.padded = *(size + 2 * BORDER for size in x.shape[2:]), self.lanes

    def planes(self, x: Buffer) -> Buffer:
        return self.ctx.reshape(x, (*x.shape[:2], math.prod(x.shape[2:])))

    def inputs(self, positions: Buffer) -> tuple[object, ...]:
        steps = tuple(stride * self.tile.dtype.itemsize for stride in dense_strides(self.padded)[-2::-1])
        layout = self.lanes, *(1, *self.x.shape[2:])[-3:], BORDER * sum(steps)
        return self.tile.key, self.variant, self.planes(self.x), positions, layout, steps

    def stages(self) -> Buffer:
        workers = min(self.x.shape[0] * self.groups, self.ctx.threads)
        # With an element to spare, as three channels are read as four.
        return self.ctx.scratch((workers, math.prod(self.padded) + 1), self.tile.dtype)


def _clear(values: Array) -> None:
    for i in range(len(values)):
        values[i] = 0


def _exchange(key: str, stage: int, planes: Array, layout: Shape, steps: Shape, stages: bool) -> None:
    """Copy `planes` [channels, pixels] into the stage whose first pixel is at this address, or else back."""
    _, depth, height, width, _ = layout
    for layer in range(depth):
        for row in range(height):
            near = stage + layer * steps[-1] + row * steps[1], steps[0], planes.itemsize
            far = (
                address_of(planes) + (layer * height + row) * width * planes.itemsize,
                planes.itemsize,
                planes.strides[0],
            )
            move(key, near if stages else far, far if stages else near, width, len(planes))


@kernel(check_bounds=False, check_races=False)
def _sample(
    key: str,
    variant: str,
    x: Array,
    positions: Array,
    layout: Shape,
    steps: Shape,
    stages: Array,
    out: Array,
    *,
    workspace: Array,
) -> None:
    lanes, size, points = layout[0], x.itemsize, out.shape[2]
    groups = (x.shape[1] + lanes - 1) // lanes
    for worker in prange(len(stages)):
        _clear(stages[worker])
        stage, tile = address_of(stages[worker]) + layout[4], address_of(workspace)
        for task in range(len(x) * groups * worker // len(stages), len(x) * groups * (worker + 1) // len(stages)):
            image, first = task // groups, task % groups * lanes
            _exchange(key, stage, x[image, first : first + lanes], layout, steps, True)
            for start in range(0, points, POINTS):
                count = min(POINTS, points - start)
                split(key, address_of(positions[0, image, start:]), positions.strides[0], count, tile, steps)
                read(key, variant, (stage, count, tile), steps)
                target = address_of(out[image, first, start:]), size, out.strides[1]
                move(key, target, (tile, steps[0], size), count, min(lanes, x.shape[1] - first))


@kernel(check_bounds=False, check_races=False)
def _gradients(
    key: str,
    variant: str,
    x: Array,
    positions: Array,
    layout: Shape,
    steps: Shape,
    grad: Array,
    stages: Array,
    totals: Array,
    x_grad: Array,
    parts: Array,
    *,
    workspace: Array,
) -> None:
    """An output that is not wanted is empty."""
    lanes, size, points = layout[0], x.itemsize, grad.shape[2]
    groups = (x.shape[1] + lanes - 1) // lanes
    for worker in prange(len(stages)):
        stage, total = address_of(stages[worker]) + layout[4], address_of(totals[worker]) + layout[4]
        tile, begin = address_of(workspace), len(x) * groups * worker // len(stages)
        for task in range(begin, len(x) * groups * (worker + 1) // len(stages)):
            image, group = task // groups, task % groups
            first, last = group * lanes, min((group + 1) * lanes, x.shape[1])
            if task == begin or last - first < lanes:  # spare lanes must add nothing
                _clear(stages[worker])
                _clear(workspace[: POINTS * steps[0]])
            if parts.size:
                _exchange(key, stage, x[image, first:last], layout, steps, True)
            if x_grad.size:
                _clear(totals[worker])
            for start in range(0, points, POINTS):
                count = min(POINTS, points - start)
                split(key, address_of(positions[0, image, start:]), positions.strides[0], count, tile, steps)
                source = address_of(grad[image, first, start:]), size, grad.strides[1]
                move(key, (tile, steps[0], size), source, count, last - first)
                if x_grad.size:
                    spread(key, variant, (total, count, tile), steps)
                if parts.size:
                    target = address_of(parts[group, 0, image, start:])
                    differentiate(key, variant, (stage, count, tile), steps, (target, parts.strides[1]))
            if x_grad.size:
                _exchange(key, total, x_grad[image, first:last], layout, steps, False)
