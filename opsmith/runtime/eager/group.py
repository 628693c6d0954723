"""Gathers many in-place calls, such as one optimizer op for each parameter, into one launch."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from opsmith.runtime.autograd.aliasing import base_of
from opsmith.runtime.backend import Run, get_backend, misplaced
from opsmith.runtime.core.caching import on_forget, rebinds, remember
from opsmith.runtime.core.lists import flatten
from opsmith.runtime.core.mode import in_dynamic_mode, mode, set_handler, set_skip_flag, skip_flag
from opsmith.runtime.core.storage import Storage, WriteBatch
from opsmith.runtime.eager import inplace
from opsmith.runtime.eager.group_matcher import GroupMatcher
from opsmith.runtime.ops.definition import OpDefinition
from opsmith.runtime.ops.lowering import backend_of, declare, finish, lower_call
from opsmith.runtime.planning.context import Context, NeedsData
from opsmith.runtime.plans.plan import Plan
from opsmith.runtime.tensor import Tensor, TensorBase

_plans: dict[Any, tuple[Plan, Run]] = {}
on_forget(_plans.clear)


@dataclass(slots=True)
class _Call:
    op_class: Any
    op: OpDefinition
    arguments: tuple[Any, ...]
    flat: list[Any]
    written: list[Tensor]
    number: int = field(default_factory=itertools.count().__next__)  # stages take calls out of order
    start: int = 0  # of `flat` among the launch's arguments


class Group:
    """Inside this context, in-place calls are held back, and then run together.

    The results are those of running every call in order: one that depends on another waits for a later stage,
    and anything else that touches a held tensor first runs what is held. If the block raises, held calls are
    dropped. Where a program is being built it only hands `skip` to the calls, since the executor groups them.

    Code that runs the same block again and again passes the last group's `matcher()` to the next.
    """

    builds_program = False

    def __init__(self, skip: Any = None, matcher: GroupMatcher | None = None) -> None:
        if skip is not None and not isinstance(skip, Tensor if in_dynamic_mode() else TensorBase):
            raise TypeError(f"skip must be a Tensor holding one bool, got {type(skip).__name__}")
        self._skip: Any = skip
        self._stages: list[list[_Call]] = []
        self._last_write: dict[Storage, int] = {}
        self._last_read: dict[Storage, int] = {}
        self._launched: list[tuple[Plan, list[Any], list[Tensor]]] = []
        self._only_held_calls = True
        self._matcher = matcher if matcher is not None and skip is None and matcher.is_current else None
        self._matched: list[tuple[Any, tuple[Any, ...]]] = []
        self._flat = list(matcher.flat) if matcher else []
        self._last_calls: list[_Call] = []

    def __enter__(self) -> Group:
        self._outer = mode.handler
        if self._outer is None:
            set_handler(self)
        elif self._skip is not None:
            if in_dynamic_mode() or skip_flag() is not None:
                raise ValueError("a skip flag works only on an outermost group")
            set_skip_flag(self._skip)
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        set_handler(self._outer)
        if self._outer is not None and self._skip is not None:
            set_skip_flag(None)
        if kind is not None:
            return
        if self._matcher is not None and len(self._matched) == len(self._matcher.calls):
            self._matcher.run(self._flat)
        else:
            self._flush()

    def __call__(self, op_class: Any, *arguments: Any) -> Any:
        op: OpDefinition = op_class.definition
        if self._matcher is not None and op_class.inplace:
            if self._matcher.matches(len(self._matched), op_class, arguments, self._flat):
                self._matched.append((op_class, arguments))
                return inplace.results_of(op, arguments, op.targets)
            self._stop_matching()
        count = len(op.inputs)
        op.check_inputs(arguments[:count])
        if op_class.inplace and None not in op.targets and not op.has_views:
            arguments = (*arguments[:count], *map(op.attribute, range(len(op.attributes)), arguments[count:]))
            call = _Call(op_class, op, arguments, op.run_arguments(arguments), inplace.targets_of(op, arguments))
            if not (inplace.overlaps(call.written, call.flat) or _records_gradient(call)):
                self._hold(call)
                return inplace.results_of(op, arguments, op.targets)
        self._only_held_calls = False
        touched = {t._storage for t in flatten(arguments[:count]) if t is not None}
        if self._matcher is not None and self._matcher.has_written(touched, len(self._matched)):
            self._stop_matching()
        if op_class.inplace or not touched.isdisjoint(self._last_write):
            self._flush()
        return self._run_alone(op_class, arguments)

    def before_host_access(self) -> None:
        self._only_held_calls = False
        self._flush()

    def before_gradient_access(self, tensors: Iterable[Tensor], owner: object = None) -> None:
        pass

    def before_gradient_read(self, tensor: Tensor) -> None:
        pass

    def bound_launch(self, varying: Sequence[Tensor]) -> BoundLaunch | None:
        """A way to repeat what the block did, with other tensors for `varying`, if one launch was all it did."""
        if len(self._launched) != 1 or not self._only_held_calls or len(set(varying)) != len(varying):
            return None
        return BoundLaunch.of(*self._launched[0], varying)

    def matcher(self) -> GroupMatcher | None:
        """What lets the next group skip the work of gathering, for as long as its calls look like this one's."""
        if self._matcher is not None or len(self._launched) != 1 or self._skip is not None:
            return self._matcher
        calls = self._last_calls
        if any(call.op.has_lists for call in calls):
            return None
        return GroupMatcher(
            [(call.op_class, call.arguments, call.start) for call in calls], self._last_run, self._launched[0][1]
        )

    def _stop_matching(self) -> None:
        matched, self._matcher, self._matched = self._matched, None, []
        for op_class, arguments in matched:
            self(op_class, *arguments)

    def _run_alone(self, op_class: Any, arguments: Sequence[Any]) -> Any:
        before = set_handler(None)
        try:
            if op_class.inplace and self._skip is not None and self._skip.item():
                return inplace.results_of(op_class.definition, arguments, [None] * len(op_class.definition.outputs))
            return op_class.run_eagerly(*arguments)
        finally:
            set_handler(before)

    def _hold(self, call: _Call) -> None:
        read = [value._storage for value in call.flat if isinstance(value, Tensor)]
        stage = 1 + max([self._last_write.get(storage, -1) for storage in read])
        for tensor in call.written:
            stage = max(stage, self._last_read.get(tensor._storage, -1) + 1)
        for storage in read:
            self._last_read[storage] = max(stage, self._last_read.get(storage, 0))
        for tensor in call.written:
            self._last_write[tensor._storage] = stage
        if stage == len(self._stages):
            self._stages.append([])
        self._stages[stage].append(call)

    def _flush(self) -> None:
        self._stop_matching()
        stages, self._stages, self._last_write, self._last_read = self._stages, [], {}, {}
        if not stages:
            return
        calls = [call for stage in stages for call in stage]
        key = (
            tuple([inplace.call_key(call.op, call.arguments) for call in calls]),
            tuple(map(len, stages)),
            None if self._skip is None else self._skip._layout,
        )
        try:
            plan, run = _plans.get(key) or remember(_plans, key, _prepare(stages, self._skip), 32)
        except NeedsData:
            self._only_held_calls = False
            for call in calls:
                self._run_alone(call.op_class, call.arguments)
            return
        flat = [self._skip]
        for call in calls:
            call.start = len(flat)
            flat += call.flat
        written = [tensor for call in calls for tensor in call.written]
        try:
            run(*flat)
        finally:
            for tensor in written:
                tensor._storage.version += 1
        self._launched.append((plan, flat, written))
        self._last_calls, self._last_run = sorted(calls, key=lambda call: call.number), run


def _records_gradient(call: _Call) -> bool:
    if not mode.grad_enabled:
        return False
    if call.op.name.endswith("_") and not (call.op_class.grad_node or call.op_class.derived):  # as optimizer ops are
        writes_leaves = all(base_of(tensor).is_leaf for tensor in call.written)
        return not writes_leaves or bool(inplace.tracked_sources(call.op, call.arguments))
    return inplace.any_history(call.flat)


def _prepare(stages: list[list[_Call]], skip: Tensor | None) -> tuple[Plan, Run]:
    context = Context(backend_of(stages[0][0].op, stages[0][0].arguments))
    if skip is not None and skip._layout.backend != context.backend:
        raise misplaced("skip", skip._layout.backend, "its group's first call", context.backend)
    with context.skipped_if(context.parameter(skip)):
        for stage in stages:
            for call in context.each(stage):
                call.op.check_call(call.arguments)
                if (backend := backend_of(call.op, call.arguments)) != context.backend:
                    what = f"{call.op.name}: argument {call.op.inputs[0].name!r}"
                    raise misplaced(what, backend, "its group's first call", context.backend)
                lower_call(context, call.op, declare(context, call.op, call.arguments), inplace=True)
    plan = finish(context, [], are_parameters_apart=len(stages) == 1)
    return plan, get_backend(plan.backend).prepare(plan)


@dataclass(frozen=True, slots=True)
class BoundLaunch:
    """A group's launch with every address built in, except those of a few tensors that change."""

    run: Run
    order: list[int] | None
    layouts: list[Any]
    written: WriteBatch
    untouchable: frozenset[Storage]
    rebinds: int

    @classmethod
    def of(cls, plan: Plan, flat: list[Any], written: list[Tensor], varying: Sequence[Tensor]) -> BoundLaunch | None:
        positions = {id(tensor): index for index, tensor in enumerate(varying)}
        if any(id(tensor) in positions for tensor in written):
            return None
        bound = {slot: value for slot, value in zip(plan.parameters, flat, strict=True) if id(value) not in positions}
        order = [positions[id(value)] for value in flat if id(value) in positions]
        run = get_backend(plan.backend).prepare(plan, bound=bound)
        storages = [tensor._storage for tensor in written]
        in_order = order == list(range(len(varying)))
        layouts = [tensor._layout for tensor in varying]
        return cls(run, None if in_order else order, layouts, WriteBatch(storages), frozenset(storages), rebinds[0])

    def __call__(self, varying: Sequence[Any]) -> bool:
        """Run, and return True; or return False, having done nothing, if the launch no longer fits."""
        if self.rebinds != rebinds[0] or mode.handler is not None or mode.watchers or len(varying) != len(self.layouts):
            return False
        untouchable = self.untouchable
        try:
            for tensor, layout in zip(varying, self.layouts, strict=False):
                if tensor._layout is not layout or tensor._storage in untouchable:
                    return False
        except AttributeError:  # one of them is no tensor this time
            return False
        try:
            self.run(*(varying if self.order is None else [varying[index] for index in self.order]))
        finally:
            self.written.record()
        return True


def run_grouped(binding: Callable[..., Any], calls: Iterable[Sequence[Any]], skip: Tensor | None) -> None:
    with Group(skip):
        for call in calls:
            binding(*call)
