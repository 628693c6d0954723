"""Gathers the launches of a plan into groups that can run as one, and puts the groups in order."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

from opsmith.runtime.fusion.dependence import Aliasing, Node, dependence_graph
from opsmith.runtime.fusion.settings import note
from opsmith.runtime.plans.buffer import Buffer, Slot
from opsmith.runtime.plans.plan import Launch, Origin, Plan, slots_in

_MOST_MEMBERS = 96  # beyond this, compiling takes long and little is saved
_REACH = 512  # launches: how far back a group is looked for
_SIBLINGS = 4  # of the earlier readers of an input, how many are tried


class Unfit(Exception):
    """Why some launches cannot be fused. It gives no reason where nothing is lost."""


class Fusion(Protocol):
    """Launches that a back end can run as one. Each method raises Unfit where it cannot."""

    def joined(self, later: Self, *, is_needed: bool) -> Self:
        """`is_needed` says that `later` depends on these launches, and does not just read the same input."""

    def launches(self, private: set[Slot]) -> list[Launch]:
        """What to run in their place, in order. Nothing else touches the `private` slots."""


Start = Callable[[Node], Fusion]  # of one launch


@dataclass(eq=False)
class _Group:
    nodes: list[Node]
    fusion: Fusion | None
    earlier: dict[_Group, None] = field(default_factory=dict)
    later: dict[_Group, None] = field(default_factory=dict)

    @property
    def position(self) -> int:
        return self.nodes[-1].index


def fuse_groups(plan: Plan, aliasing: Aliasing, start: Start) -> Plan:
    if sum(map(len, plan.steps)) < 2:
        return plan
    nodes = dependence_graph(plan, aliasing)
    grouper = _Grouper(start)
    for node in nodes:
        grouper.add(node)
    groups = list(dict.fromkeys(grouper.group_of.values()))
    if len(groups) == len(nodes):
        return plan
    users: dict[Slot, set[Node | None]] = {slot: {None} for slot in slots_in(plan.results)}
    for node in nodes:
        for slot in node.launch.slots():
            users.setdefault(slot, set()).add(node)

    def launches(members: Sequence[Node], fusion: Fusion | None) -> list[Launch]:
        if len(members) == 1:
            return [members[0].launch]
        inside = set(members)
        slots = {slot for node in members for slot in node.launch.slots() if slot.nbytes is not None}
        try:
            fusion = fusion or _all_joined(list(map(start, members)))
            return fusion.launches({slot for slot in slots if users[slot] <= inside})
        except Unfit as reason:
            half = len(members) // 2
            note(members[half].launch, str(reason))
            return launches(members[:half], None) + launches(members[half:], None)

    steps = []
    for together in _in_steps(groups):
        for stage in itertools.zip_longest(*(launches(group.nodes, group.fusion) for group in together)):
            steps.append(tuple(launch for launch in stage if launch is not None))
    return replace(plan, steps=tuple(steps))


def _all_joined(fusions: list[Fusion]) -> Fusion:
    whole, *rest = fusions
    for fusion in rest:
        whole = whole.joined(fusion, is_needed=True)
    return whole


class _Grouper:
    """Takes the launches in order, and merges each with the groups that it follows or shares an input with."""

    def __init__(self, start: Start) -> None:
        self.start = start
        self.group_of: dict[Node, _Group] = {}
        self.readers: dict[Slot, list[Node]] = {}

    def add(self, node: Node) -> None:
        group = self.group_of[node] = _Group([node], None)
        for other in map(self.group_of.__getitem__, node.earlier):
            group.earlier[other] = other.later[group] = None
        try:
            group.fusion = self.start(node)
        except Unfit as reason:
            if reason.args:
                note(node.launch, str(reason))
            return
        touched = set(node.launch.slots())
        sources = [other for other in node.earlier if not touched.isdisjoint(slots_in(other.launch.outputs))]
        refusals = self._merge_all(sources, group, is_needed=True)
        streamed = [x.slot for x in node.launch.inputs if isinstance(x, Buffer) and x.size > 1 and all(x.strides)]
        siblings = [other for slot in streamed for other in self.readers.get(slot, [])[-_SIBLINGS:]]
        self._merge_all(siblings, group, is_needed=False)
        for slot in streamed:
            self.readers.setdefault(slot, []).append(node)
        for source, refusal in refusals:
            if self.group_of[source] is not group and refusal.args:
                note(node.launch, f"it cannot join {source.launch.op_name}, because {refusal}")

    def _merge_all(self, nodes: list[Node], group: _Group, *, is_needed: bool) -> list[tuple[Node, Unfit]]:
        """The latest go first, since an earlier group may lead to this one through them."""
        refusals = []
        candidates = {self.group_of[node]: node for node in nodes}
        for other in sorted(candidates, key=lambda other: -other.position):
            if other is not group and other.fusion is not None:
                try:
                    self._merge(other, group, is_needed)
                except Unfit as reason:
                    refusals.append((candidates[other], reason))
        return refusals

    def _merge(self, other: _Group, group: _Group, is_needed: bool) -> None:
        assert other.fusion is not None
        assert group.fusion is not None
        nodes = sorted(other.nodes + group.nodes, key=lambda node: node.index)
        if len(nodes) > _MOST_MEMBERS or group.position - other.position > _REACH:
            raise Unfit("the kernel would be too long")
        if other.nodes[0].launch.skips != group.nodes[0].launch.skips:
            raise Unfit("only one of them may be skipped")
        if any(node.is_update for node in nodes) and any(node.is_witness for node in nodes):
            raise Unfit("a write in place must wait for what can fail, or may read the same memory")
        fusion = other.fusion.joined(group.fusion, is_needed=is_needed)
        if _has_detour(other, group):
            raise Unfit("another launch has to run between them")
        group.nodes, group.fusion = nodes, fusion
        self.group_of.update(dict.fromkeys(other.nodes, group))
        for before in other.earlier:
            del before.later[other]
            if before is not group:
                before.later[group] = group.earlier[before] = None
        for after in other.later:
            del after.earlier[other]
            if after is not group:
                after.earlier[group] = group.later[after] = None


def _has_detour(a: _Group, b: _Group) -> bool:
    """Whether a path leads from one to the other through a third."""
    for start, goal in ((a, b), (b, a)):
        pending = [group for group in start.later if group is not goal]
        seen = set(pending)
        while pending:
            following = pending.pop().later
            if goal in following:
                return True
            pending += [group for group in following if group not in seen]
            seen.update(following)
    return False


def _in_steps(groups: list[_Group]) -> Iterator[list[_Group]]:
    """Each group runs where its last launch did, or as soon after as it can. What shared a step still does."""
    waiting = {group: len(group.earlier) for group in groups}
    at = {group.position: group for group in groups}
    ready = sorted(group.position for group in groups if not group.earlier)
    step: dict[_Group, None] = {}
    while ready:
        group = at[heapq.heappop(ready)]
        is_beside = step and next(iter(step)).nodes[-1].step == group.nodes[-1].step
        if step and not (is_beside and step.keys().isdisjoint(group.earlier)):
            yield list(step)
            step = {}
        step[group] = None
        for after in group.later:
            waiting[after] -= 1
            if not waiting[after]:
                heapq.heappush(ready, after.position)
    yield list(step)


def fused_names(launches: Sequence[Launch]) -> tuple[str, Origin]:
    """What errors and profiles call the launch that replaces these."""
    origins = dict.fromkeys(launch.origin for launch in launches)
    if len(origins) == 1:
        return launches[0].op_name, launches[0].origin
    names = {launch.origin: launch.op_name for launch in launches}
    return " + ".join(names.values()), Origin("+".join(origin.label for origin in origins))
