"""Puts loops over blocks in place of each region that gains from them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

from opsmith.runtime.fusion.blocks.graph import Graph, Node, footprint, nodes_of
from opsmith.runtime.fusion.blocks.limits import Limits
from opsmith.runtime.fusion.blocks.masks import Mask, find_mask
from opsmith.runtime.fusion.blocks.nests import plan_checks, plan_nest
from opsmith.runtime.fusion.blocks.regions import (
    Dimension,
    Factor,
    NeedsParts,
    NoGain,
    Refused,
    Region,
    grow,
    leaves_whole_ranges,
    merged,
)
from opsmith.runtime.fusion.blocks.schedule import choose, gains
from opsmith.runtime.fusion.settings import note
from opsmith.runtime.planning.context import Context
from opsmith.runtime.plans.plan import Launch, Origin, Plan

Steps = tuple[tuple[Launch, ...], ...]


def rewrite(plan: Plan, limit: Limits) -> Plan:
    tried: set[int] = set()  # the ids of launches, which the first plan keeps alive
    current = plan
    while True:
        nodes = nodes_of(current)
        seeds = [node for node in nodes if id(node.launches[0]) not in tried and _expands(node, limit)]
        if not seeds:
            return current
        graph = Graph(nodes, current.results)
        for seed in seeds:
            if seed not in graph.positional and (rewritten := _around(current, graph, seed, limit)):
                current = rewritten
                break
            tried.add(id(seed.launches[0]))
        else:
            return current


def _expands(node: Node, limit: Limits) -> bool:
    """Whether it makes something large out of less, as a product can, or two operands that broadcast together."""
    sizes = [footprint(x.buffer) // x.buffer.dtype.itemsize for x in node.inputs]
    if sum(size > 1 for size in sizes) < 2 or not node.outputs:
        return False
    out = node.outputs[0].buffer
    given = min(sizes[:2]) if node.is_product else max(sizes)
    return out.slot.nbytes is not None and footprint(out) >= limit.worth_cutting and out.size >= 2 * given


def _around(plan: Plan, graph: Graph, seed: Node, limit: Limits) -> Plan | None:
    out = seed.outputs[0]
    if out.buffer.slot in graph.returned:
        note(seed.launches[0], "not run in blocks, as its result is kept")
        return None
    axes = [axis for axis, size in zip(out.axes, out.buffer.shape, strict=True) if axis is not None and size > 1]
    refusals = []
    for axis in [*axes[-2:], *reversed(axes[:-2])]:
        try:
            return _along(plan, graph, seed, axes, axis, limit)
        except Refused as refusal:
            refusals.append(refusal)
        except NoGain:  # nor would another axis, though beside a large weight it might seem to
            refusals = [Refused(seed, "its intermediates are not much larger than what is stored whole")]
            break
    for first in refusals[:1]:
        note(first.node.launches[0], f"not run in blocks, as {first.reason}")
    return None


def _along(plan: Plan, graph: Graph, seed: Node, axes: list[int], axis: int, limit: Limits) -> Plan:
    """With the rows along one of the `axes` of the seed."""
    try:
        region, (*factors, innermost) = grow(graph, seed, axis, limit.worth_cutting // 4)
    except NeedsParts as needs:
        return _along(*_opened(plan, seed, needs.nodes), axes, axis, limit)
    rows = region.spread(seed, innermost)
    across = [x for x in axes[-2:] if x != axis]
    # A GPU's products cannot be skipped by a flag that is on the device.
    may_skip = plan.backend == "cpu" and len(across) == 1 and region.has_mask(rows)
    # A proof cannot see into a kernel, and a product with a bias cannot be summed in parts.
    closed = [node for node in region.members if node.has_parts and (may_skip or rows.is_reduced_by(node))]
    if closed:
        return _along(*_opened(plan, seed, closed), axes, axis, limit)
    region.require_separable(rows)
    if not gains(region, rows, limit):
        raise NoGain
    batch = [x for x in axes[:-2] if x < axis]
    factors = [*(y for x in batch for y in region.dimensions(seed, Factor(x, 1, seed.size(x)))), *factors]
    dimensions = _merge([*_separable(region, seed, factors), rows])

    ctx = _context(plan, region)
    schedule = choose(region, seed, dimensions, None, limit, ctx.threads)
    # The gradient of a weight is often transposed last, and is too large to have twice.
    totals = (node for node in region.members if node.is_product and rows.is_reduced_by(node))
    copies = {node: found for node in totals if (found := region.final_copy(node))}
    targets = {node: target for node, (_, target) in copies.items()}
    plan_nest(ctx, region, schedule, targets)
    steps = ctx.finish(()).steps
    if may_skip and (mask := _mask(region, seed, dimensions[-1], across[0])):
        narrow = choose(region, seed, dimensions, mask, limit, ctx.threads)
        if narrow.mask:
            ctx, schedule = _context(plan, region), narrow
            plan_nest(ctx, region, schedule, targets)
            holds = plan_checks(ctx, mask)
            again = [tuple(replace(launch, skips=(holds,)) for launch in step) for step in steps]
            steps = (*ctx.finish(()).steps, *again)
    note(seed.launches[0], f"runs in {schedule}")
    return _replaced(plan, region, steps, [copy for copy, _ in copies.values()])


def _opened(plan: Plan, seed: Node, nodes: list[Node]) -> tuple[Plan, Graph, Node]:
    """The plan with each of these structured ops in parts, and its graph and seed."""
    parts: dict[int, Steps] = {}
    for node in nodes:
        ctx, first = Context(plan.backend), node.launches[0]
        ctx.op_name, ctx._origin, op = first.op_name, first.origin, first.part_of
        assert op is not None and op.in_parts is not None
        op.in_parts(ctx, *op.inputs, *op.outputs)
        parts |= dict.fromkeys(map(id, node.launches), ()) | {id(first): ctx.finish(()).steps}
    steps: list[tuple[Launch, ...]] = []
    for step in plan.steps:
        steps.append(tuple(launch for launch in step if id(launch) not in parts))
        steps += (part for launch in step for part in parts.get(id(launch), ()))
    plan = replace(plan, steps=tuple(step for step in steps if step))
    graph = Graph(nodes_of(plan), plan.results)
    first = parts[id(seed.launches[0])][0][0] if seed in nodes else seed.launches[0]
    return plan, graph, next(node for node in graph.nodes if node.launches[0] is first)


def _context(plan: Plan, region: Region) -> Context:
    ctx = Context(plan.backend)
    ctx.op_name = region.members[0].launches[0].op_name
    ctx._origin = Origin("+".join(dict.fromkeys(node.launches[0].origin.label for node in region.members)))
    return ctx


def _separable(region: Region, seed: Node, factors: Iterable[Factor]) -> Iterator[Dimension]:
    for factor in factors:
        try:
            dimension = region.spread(seed, factor)
            region.require_separable(dimension)
        except Refused:
            continue
        yield dimension


def _merge(dimensions: list[Dimension]) -> list[Dimension]:
    result = dimensions[:1]
    for dimension in dimensions[1:]:
        both = merged(result[-1], dimension)
        result[-1:] = [both] if both else [result[-1], dimension]
    return result


def _mask(region: Region, seed: Node, rows: Dimension, axis: int) -> Mask | None:
    factor = Factor(axis, 1, seed.size(axis))
    if region.dimensions(seed, factor) != [factor]:
        return None
    try:
        columns = region.spread(seed, factor)
        region.require_aligned(columns)
    except Refused:
        return None
    for node in columns.factors:
        # A result that has columns must be a total over the rows, so that what is not visited has a value.
        is_stored = any(x.buffer.slot in region.escaping and columns.stride(node, x) for x in node.outputs)
        if is_stored and not rows.is_reduced_by(node):
            return None
    return find_mask(region, rows, columns) if leaves_whole_ranges([columns]) else None


def _replaced(plan: Plan, region: Region, nest: Steps, needless: list[Node]) -> Plan:
    graph, gone = region.graph, {*region.members, *needless}
    still_read = {slot for step in nest for launch in step for slot in launch.slots()} | graph.returned
    for node in reversed(region.nodes):
        slots = [x.buffer.slot for x in node.outputs]
        if still_read.isdisjoint(slots) and all((gone | {node}).issuperset(graph.users[slot]) for slot in slots):
            gone.add(node)
    later = graph.following(region.members).union(
        itertools.dropwhile(lambda x: x is not region.members[-1], graph.nodes)
    )

    def steps_of(nodes: set[Node]) -> Steps:
        launches = {id(launch) for node in nodes for launch in node.launches}
        steps = (tuple(launch for launch in step if id(launch) in launches) for step in plan.steps)
        return tuple(step for step in steps if step)

    return replace(plan, steps=(*steps_of(set(graph.nodes) - later - gone), *nest, *steps_of(later - gone)))
