"""Finds the launches that need not run: those whose results are never read, and those that only make a number."""

from __future__ import annotations

import collections
from dataclasses import replace

from opsmith.runtime.dtypes import DType
from opsmith.runtime.fusion.dependence import can_fail
from opsmith.runtime.plans.buffer import Buffer, Slot
from opsmith.runtime.plans.plan import Call, Copy, Launch, PerTensor, Plan, Reduce, Sweep, slots_in
from opsmith.runtime.plans.rows import RowKernel

_DEEPEST = 8  # launches in a recipe, each of which needs the last


def without_dead_launches(plan: Plan) -> Plan:
    live, steps = set(slots_in(plan.results)), []
    for step in reversed(plan.steps):
        kept = tuple(launch for launch in step if not _is_dead(launch, live))
        live.update(slot for launch in kept for slot in launch.slots())
        steps += [kept] if kept else []
    return replace(plan, steps=tuple(reversed(steps)))


def _is_dead(launch: Launch, live: set[Slot]) -> bool:
    members = launch.members if isinstance(launch, RowKernel) else [launch]
    is_pure = isinstance(launch, Call) and launch.is_pure
    if not is_pure and not all(
        isinstance(member, (Sweep, Copy, Reduce)) and not can_fail(member) for member in members
    ):
        return False
    return all(slot.nbytes is not None and slot not in live for slot in slots_in(launch.outputs))


def scalar_recipes(plan: Plan) -> dict[Slot, Launch]:
    """The one-element buffers that are computed from numbers alone, which any kernel can compute for itself."""
    launches = [launch for step in plan.steps for launch in step]
    writers = collections.Counter(
        slot
        for launch in launches
        for slot in (slots_in(launch.outputs) if isinstance(launch, (Sweep, Copy, Reduce)) else launch.slots())
    )
    recipes: dict[Slot, Launch] = {}
    depths: dict[tuple[Slot, DType], int] = {}
    for launch in launches:
        if not isinstance(launch, (Sweep, Copy)) or len(launch.outputs) > 1 or launch.skips or can_fail(launch):
            continue
        (out,) = launch.outputs
        if not isinstance(out, Buffer) or out.slot.nbytes != out.dtype.itemsize or writers[out.slot] > 1:
            continue
        read = (x.buffer if isinstance(x, PerTensor) else x for x in launch.inputs)
        sources = [x for x in read if isinstance(x, Buffer)]
        depth = 1 + max((depths.get((x.slot, x.dtype), _DEEPEST) for x in sources), default=0)
        if depth <= _DEEPEST:
            recipes[out.slot], depths[out.slot, out.dtype] = launch, depth
    return recipes
