"""Plans a region as nested loops over its blocks."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from opsmith.runtime.dtypes import ALL_DTYPES, float64, int64
from opsmith.runtime.fusion.blocks.graph import Node, Operand
from opsmith.runtime.fusion.blocks.masks import Mask
from opsmith.runtime.fusion.blocks.regions import Dimension, Region, part_of_axis
from opsmith.runtime.fusion.blocks.schedule import Run, Schedule
from opsmith.runtime.planning.context import Context
from opsmith.runtime.planning.turns import Turn
from opsmith.runtime.plans.buffer import Buffer, Number, Slot
from opsmith.runtime.plans.marks import elementwise, kernel, prange
from opsmith.runtime.plans.plan import PerTensor, Reduce, StructuredOp, Sweep

_NEUTRAL = {"sum": 0, "prod": 1, "max": -math.inf, "min": math.inf}
_PIECE = 4096  # elements that one thread checks at a time


class _Level(NamedTuple):
    """One loop of a nest."""

    dimension: Dimension
    run: Run
    turn: Turn


def plan_nest(ctx: Context, region: Region, schedule: Schedule, targets: Mapping[Node, Buffer]) -> None:
    """`targets` has where some nodes write, in place of their own outputs."""
    _Nest(ctx, region, schedule, targets).plan()


def plan_checks(ctx: Context, mask: Mask) -> Buffer:
    """A flag that says whether the data was as the mask assumed."""
    holds = ctx.scratch([1], "bool")
    ctx.fill(holds, True)
    for given, is_divisor in ctx.each(mask.assumed.items()):
        x = given if isinstance(given, Buffer) else ctx.scratch([1], float64)
        if isinstance(given, Number):
            ctx.fill(x, given)
        x = x[tuple(slice(None) if stride else slice(1) for stride in x.strides)]
        x = x.transpose(*sorted(range(x.ndim), key=lambda axis: -x.strides[axis]))
        flat = ctx.contiguous(x, x.dtype.compute).reshape(x.size)
        ctx.launch(_check_range, flat, 1 / mask.bound if is_divisor else 0.0, mask.bound, _PIECE, out=holds)
    return holds


@kernel(check_bounds=False, check_races=False)
def _check_range(x: NDArray[np.floating], least: float, most: float, piece: int, holds: NDArray[np.bool_]) -> None:
    for task in prange((len(x) + piece - 1) // piece):
        part, inside = x[task * piece : (task + 1) * piece], 0
        for i in range(len(part)):
            inside += (least <= abs(part[i])) & (abs(part[i]) <= most)
        if inside < len(part):
            holds[0] = False


@elementwise(dtypes=ALL_DTYPES)
def _combined(total: float, part: float, how: str) -> float:
    if how == "sum":
        return total + part
    if how == "prod":
        return total * part
    wins = part > total if how == "max" else part < total
    return part if wins or part != part else total


class _Nest:
    def __init__(self, ctx: Context, region: Region, schedule: Schedule, targets: Mapping[Node, Buffer]) -> None:
        self.ctx, self.region, self.schedule = ctx, region, schedule
        self.outputs = {node: node.outputs for node in region.nodes}
        self.outputs |= {node: [Operand(target, node.outputs[0].axes)] for node, target in targets.items()}
        self.totals: dict[Node, Buffer] = {}  # where the nodes that combine all blocks keep their results so far
        self.group: Turn | None = None
        self.kept = region.escaping | {x.slot for x in schedule.mask.assumed} if schedule.mask else region.escaping

    def plan(self) -> None:
        ctx, groups = self.ctx, self.schedule.groups
        combining = [node for node in self.region.nodes if any(x.is_reduced_by(node) for x in self.schedule.loops)]
        copies = {node: self._room_for_totals(node, max(groups, 1)) for node in combining}
        if groups:
            with ctx.loop(groups, shared=True) as self.group:
                self._start({node: self.group.of(totals) for node, totals in copies.items()})
            for node, totals in copies.items():
                with ctx.loop(groups - 1) as other:
                    ctx.map(_combined, totals[0], other.of(totals[1:]), node.combiner, out=totals[0])
        else:
            self._start({node: totals[0] for node, totals in copies.items()})
        for node, totals in ctx.each(copies.items()):
            ctx.copy(totals[0], self.outputs[node][0].buffer)

    def _room_for_totals(self, node: Node, count: int) -> Buffer:
        out = self.outputs[node][0].buffer
        wide = float64 if out.dtype.kind == "float" else int64
        dtype = out.dtype.compute if node.is_product else wide
        return out[None] if count == 1 and dtype is out.dtype else self.ctx.scratch((count, *out.shape), dtype)

    def _start(self, totals: dict[Node, Buffer]) -> None:
        self.totals = totals
        for node, total in self.ctx.each(totals.items()):
            self.ctx.fill(total, _NEUTRAL[str(node.combiner)])
        self._descend([])

    def _descend(self, levels: list[_Level]) -> None:
        loops = list(self.schedule.loops.items())
        if len(levels) == len(loops):
            self._block(levels)
            return
        dimension, runs = loops[len(levels)]
        for index, run in enumerate(runs):
            start: int | Number = 0
            stop: int | Number = run.count
            if self.group and len(levels) == len(loops) - 1:
                count = self.group.count
                shares = [(group + index) % count for group in range(count)]  # short runs go to different groups
                start = self.group.pick(run.count * share // count for share in shares)
                stop = self.group.pick(run.count * (share + 1) // count for share in shares)
            with self.ctx.loop(run.count, shared=self.schedule.shared and not levels, start=start, stop=stop) as turn:
                self._descend([*levels, _Level(dimension, run, turn)])

    def _block(self, levels: list[_Level]) -> None:
        block = _Block(self.ctx, self.region, levels, self.schedule.mask)
        for node in self.region.nodes:
            self.ctx.op_name = node.launches[0].op_name
            inputs = [block.window(node, x) for x in node.inputs]
            if node in self.totals:
                self._accumulate(node, inputs, block.window(node, node.outputs[0]._replace(buffer=self.totals[node])))
            else:
                plan_node(self.ctx, node, inputs, [block.window(node, x) for x in self.outputs[node]])
        for node in self.region.members:
            for x in node.outputs:
                if x.buffer.slot in self.kept and x.buffer.slot in self.region.private:
                    self.ctx.copy(block.window(node, x), block.outer_window(node, x))

    def _accumulate(self, node: Node, inputs: list[Buffer], total: Buffer) -> None:
        if isinstance(node.source, StructuredOp):
            node.source.lower(self.ctx, *inputs, None, total, accumulate=True)
            return
        part = self.ctx.scratch(total.shape, total.dtype if node.combiner in ("sum", "prod") else inputs[0].dtype)
        plan_node(self.ctx, node, inputs, [part])
        self.ctx.map(_combined, total, part, node.combiner, out=total)


def plan_node(ctx: Context, node: Node, inputs: list[Buffer], outputs: list[Buffer]) -> None:
    """Plan a node on these windows of its operands."""
    source = node.source
    assert source is not None
    takes_strides = node.is_product or not isinstance(source, (Reduce, StructuredOp))
    dense = [x if takes_strides or x.is_contiguous else ctx.scratch(x.shape, x.dtype) for x in outputs]
    given, made = _substituted(source.inputs, inputs), _substituted(source.outputs, dense)
    if isinstance(source, StructuredOp):
        source.lower(ctx, *given, *made)
    elif isinstance(source, Sweep):
        ctx.append(replace(source, inputs=given, outputs=made, shape=outputs[0].shape))
    else:
        ctx.append(replace(source, inputs=given, outputs=made))
    for result, out in zip(dense, outputs, strict=True):
        ctx.copy(result, out)


def _substituted(values: Sequence[object], windows: Sequence[Buffer]) -> tuple[object, ...]:
    """The arguments of a launch, with these windows in place of its buffers."""
    remaining = iter(windows)
    return tuple(
        next(remaining) if isinstance(x, Buffer) else PerTensor(next(remaining)) if isinstance(x, PerTensor) else x
        for x in values
    )


class _Block:
    """Where the operands lie in one turn of the innermost loop."""

    def __init__(self, ctx: Context, region: Region, levels: list[_Level], mask: Mask | None) -> None:
        self.ctx, self.region, self.levels = ctx, region, levels
        self.columns = mask.columns if mask else None
        self.extents = {level.dimension: level.run.size for level in levels}
        if self.columns:
            self.extents[self.columns] = max(level.run.width for level in levels)
        self.slots: dict[Slot, Slot] = {}

    def window(self, node: Node, x: Operand) -> Buffer:
        return self._private_window(node, x) if x.buffer.slot in self.region.private else self.outer_window(node, x)

    def outer_window(self, node: Node, x: Operand) -> Buffer:
        window, itemsize = x.buffer.as_strided(self._shape(node, x), x.buffer.strides), x.buffer.dtype.itemsize
        across = self.columns.stride(node, x) // itemsize if self.columns else 0
        for dimension, run, turn in self.levels:
            down = dimension.stride(node, x) // itemsize
            first, step = run.first * down + run.column * across, run.size * down + run.step * across
            turns = window.as_strided((run.count, *window.shape), (step, *window.strides), first)
            window = turn.of(turns) if step else turns[0]
        return window

    def _private_window(self, node: Node, x: Operand) -> Buffer:
        """The slot keeps its layout, less the indices that are not in the block."""
        whole = x.buffer
        cuts = [(dimension.stride(node, x), dimension.size, extent) for dimension, extent in self.extents.items()]
        cuts = sorted((cut for cut in cuts if cut[0]), reverse=True)

        def shrunk(distance: int) -> int:
            if distance < 0:
                return -shrunk(-distance)
            for stride, size, extent in cuts:
                periods, within = divmod(distance, stride * size)
                distance = periods * stride * extent + within
            return distance

        if whole.slot not in self.slots:
            self.slots[whole.slot] = self.ctx.scratch([shrunk(whole.slot.nbytes or 0)], "uint8").slot
        strides = tuple(shrunk(stride * whole.dtype.itemsize) // whole.dtype.itemsize for stride in whole.strides)
        return Buffer(self.slots[whole.slot], self._shape(node, x), whole.dtype, strides, shrunk(whole.offset))

    def _shape(self, node: Node, x: Operand) -> tuple[int, ...]:
        sizes = zip(x.buffer.shape, x.axes, strict=True)
        return tuple(size if axis is None else part_of_axis(node, axis, self.extents) for size, axis in sizes)
