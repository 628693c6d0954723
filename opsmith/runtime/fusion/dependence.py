"""Which launches of a plan have to keep their order."""

from __future__ import annotations

import dis
import functools
import types
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from opsmith.runtime.compiler.names import helper_function, look_up
from opsmith.runtime.plans.buffer import Number, Slot
from opsmith.runtime.plans.plan import Call, Copy, Launch, Plan, Reduce, Sweep, slots_in
from opsmith.runtime.tensor import Tensor


class Memory(NamedTuple):
    """What a slot lies on. Two slots are apart if their keys differ, unless both are external and one is unknown."""

    key: object
    is_external: bool  # it outlives the plan
    is_unknown: bool


@dataclass(frozen=True)
class Aliasing:
    are_parameters_apart: bool
    known: Mapping[Slot, Memory] = field(default_factory=dict)  # the parameters of a loop's body

    def of(self, slot: Slot) -> Memory:
        if slot in self.known:
            return self.known[slot]
        if isinstance(slot.fixed, Tensor):
            return Memory(slot.fixed._storage, True, False)
        is_external = slot.nbytes is None
        return Memory(slot, is_external, is_external and not self.are_parameters_apart)


@dataclass(eq=False)
class Node:
    """A launch, and those that must run before it.

    An update writes external memory. A witness could tell if one came early or late: it can fail, or reads memory that
    may be the same.
    """

    launch: Launch
    step: int
    index: int
    is_update: bool = False
    is_witness: bool = False
    earlier: dict[Node, None] = field(default_factory=dict)

    @property
    def is_opaque(self) -> bool:
        return not isinstance(self.launch, (Sweep, Copy, Reduce))


_ORDER, _EXTERNAL = object(), object()  # keys that stand for no one block of memory


def dependence_graph(plan: Plan, aliasing: Aliasing) -> list[Node]:
    nodes: list[Node] = []
    writers: dict[object, list[Node]] = {}
    readers: dict[object, list[Node]] = {}
    updates: list[Node] = []
    witnesses: list[Node] = []
    latest_opaque: list[Node] = []
    for number, step in enumerate(plan.steps):
        added = [Node(launch, number, len(nodes) + at) for at, launch in enumerate(step)]
        accesses = [_accesses(node, aliasing) for node in added]
        for node, (read, written) in zip(added, accesses, strict=True):
            earlier = [other for key in read + written for other in writers.get(key, ())]
            earlier += [other for key in written for other in readers.get(key, ())]
            if node.is_update:
                earlier += witnesses + latest_opaque
            if node.is_witness:
                earlier += updates
            node.earlier = dict.fromkeys(earlier)
        for key in (key for _, written in accesses for key in written):
            writers[key], readers[key] = [], []
        for node, (read, written) in zip(added, accesses, strict=True):
            for key in read:
                readers.setdefault(key, []).append(node)
            for key in written:
                writers[key].append(node)
        # Opaque launches follow each other and every update, so the latest stand for all that went before.
        if opaque := [node for node in added if node.is_opaque]:
            latest_opaque = opaque
            updates = list(opaque) if updates else []
        updates += [node for node in added if node.is_update]
        witnesses += [node for node in added if node.is_witness and not node.is_opaque]
        nodes += added
    return nodes


def _accesses(node: Node, aliasing: Aliasing) -> tuple[list[object], list[object]]:
    """The keys that a launch reads and writes. This also sets the node's flags."""
    launch = node.launch

    def memories(slots: Iterable[Slot]) -> list[Memory]:
        return list(dict.fromkeys(map(aliasing.of, slots)))

    numbers = {x.slot for x in launch.inputs if isinstance(x, Number)}
    touched, changed = memories(x for x in launch.slots() if x not in numbers), memories(slots_in(launch.outputs))
    if isinstance(launch, Call) and not launch.kernel.is_built_in:
        changed = touched
    node.is_update = any(memory.is_external for memory in changed)
    if not node.is_opaque:
        written = [memory.key for memory in changed]
        node.is_witness = any(memory.is_unknown for memory in touched) or can_fail(launch)
    else:  # a kernel may write to any of its arguments, or have other effects
        written = [_ORDER, *(memory.key for memory in touched)]
        node.is_witness = True
    read = [memory.key for memory in touched]
    if any(memory.is_unknown for memory in changed):
        written.append(_EXTERNAL)
    elif any(memory.is_external for memory in touched):
        read.append(_EXTERNAL)
    return read, written


def can_fail(launch: Launch) -> bool:
    return isinstance(launch, Sweep) and _raises_or_indexes(launch.body.function)


@functools.lru_cache(maxsize=4096)
def _raises_or_indexes(function: types.FunctionType) -> bool:
    pending, seen = [(function, function.__code__)], set[types.CodeType]()
    while pending:
        owner, code = pending.pop()
        if code in seen:
            continue
        seen.add(code)
        for step in dis.get_instructions(code):
            if "RAISE" in step.opname or "SUBSCR" in step.opname or step.argrepr == "[]":
                return True
        pending += [(owner, inner) for inner in code.co_consts if isinstance(inner, types.CodeType)]
        named = [look_up(owner, name) for name in (*code.co_names, *code.co_freevars)]
        modules = [value for value in named if isinstance(value, types.ModuleType)]
        named += [vars(module).get(name) for module in modules for name in code.co_names]
        pending += [(helper, helper.__code__) for helper in map(helper_function, named) if helper]
    return False
