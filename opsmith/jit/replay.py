"""Calls a parsed program's ops as the code that first made them would: to build another program, or eagerly."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from opsmith.runtime.core.lists import flatten
from opsmith.runtime.core.mode import in_dynamic_mode, mode, set_grad_enabled
from opsmith.runtime.core.nesting import flatten_nest
from opsmith.runtime.eager.group import Group
from opsmith.runtime.ir import control
from opsmith.runtime.ir.builder import adopt, appending_to, current_block, emit
from opsmith.runtime.ir.builtin import CombineOp, FetchOp, SourceOp, SplitOp
from opsmith.runtime.ir.core import Block, Operation, Program, Value, types_of
from opsmith.runtime.ir.spec_op import SpecOp

_STACK_OPS = (control.NewStackOp, control.PushOp, control.PopOp, control.HasElementsOp)
_IMPLIED = (SourceOp, CombineOp, SplitOp, control.YieldOp, FetchOp)
REPLAYABLE = (SpecOp, control.IfOp, control.WhileOp, *_STACK_OPS, *_IMPLIED)


def runs_eagerly(program: Program) -> bool:
    """Gradient ops may use intermediate results, which eager calls do not return."""
    ops = [op for op in program.global_block().walk() if isinstance(op, SpecOp)]
    hidden = [
        x for op in ops for x, spec in zip(op._outputs(), op.definition.outputs, strict=True) if spec.intermediate
    ]
    return all(value is None or value.use_empty() for value in flatten(hidden))


def replay(program: Program, sources: Iterable[tuple[Value, Any]]) -> list[Value]:
    """What `program` fetches, given a tensor or a value for each of its feeds and variables."""
    player = _EagerPlayer() if in_dynamic_mode() else _Player()
    player.values.update((saved, given if in_dynamic_mode() else adopt(given)) for saved, given in sources)
    return player.block(program.global_block())


class _Player:
    def __init__(self) -> None:
        self.values: dict[Value, Value] = {}

    def block(self, block: Block) -> list[Value]:
        for op in block._ops:
            if isinstance(op, SpecOp):
                self.call(op)
            elif isinstance(op, control.IfOp):
                self.branch(op)
            elif isinstance(op, control.WhileOp):
                self.loop(op)
            elif isinstance(op, _STACK_OPS):
                self.values.update(zip(op._results, self.use_stack(op), strict=True))
        return self.mapped(block._ops[-1].operands_source())  # type: ignore[no-any-return]

    def mapped(self, item: Any) -> Any:
        if isinstance(item, (list, tuple)):
            return type(item)(map(self.mapped, item))
        return self.values[item] if isinstance(item, Value) else item

    def link(self, saved: Value, value: Value, causes: Sequence[Value | None]) -> None:
        """A saved value that has no gradient though one of its causes has, was given stop_gradient=True."""
        self.values[saved] = value
        if not saved._tracked and any(cause is not None and cause._tracked for cause in causes):
            value.stop_gradient = True

    def call(self, op: SpecOp) -> None:
        if op._results and all(map(_is_only_an_attribute, op._results)):
            return  # its users make it again
        assert mode.route is not None
        with set_grad_enabled(mode.grad_enabled and op._records), Group(self.mapped(op._skip())):
            mode.route(type(op), *self.mapped(op.arguments()))
        twin = next(new for new in reversed(current_block()._ops) if isinstance(new, SpecOp))
        causes = [] if op.inplace else [x for x in flatten(op._inputs()) if x is not None and x._tracked][:1]
        for saved, value in zip(flatten(op._outputs()), flatten(twin._outputs()), strict=True):
            if saved is not None:
                self.link(saved, value, causes)

    def use_stack(self, op: Operation) -> list[Value]:
        twin = type(op).__new__(type(op))
        Operation.__init__(twin, self.mapped(op.operands_source()), {}, types_of(op._results))
        return emit(twin).results()

    def branch(self, op: control.IfOp) -> None:
        sides: list[Any] = []
        for block in op._blocks:
            with appending_to(region := control.new_region()):
                sides += [region, self.block(block)]
        results = control.build_if(self.mapped(op.operand(0).source()), *sides)
        for saved, value, *causes in zip(op._results, results, *map(control.yielded, op._blocks), strict=True):
            self.link(saved, value, causes)

    def loop(self, op: control.WhileOp) -> None:
        (block,), (condition, *initial) = op._blocks, self.mapped(op.operands_source())

        def body(values: list[Value]) -> tuple[Value, list[Value]]:
            for saved, value, result in zip(block._arguments, values, op._results, strict=True):
                self.link(saved, value, [result])
            again, *following = self.block(block)
            return again, following

        results = control.build_while(condition, initial, body)
        for saved, value, argument in zip(op._results, results, block._arguments, strict=True):
            self.link(saved, value, [argument])


class _EagerPlayer(_Player):
    """Its values are tensors."""

    def link(self, saved: Value, value: Value, causes: Sequence[Value | None]) -> None:
        is_stopped = not saved._tracked and any(cause is not None and cause._tracked for cause in causes)
        self.values[saved] = value.detach() if is_stopped else value

    def call(self, op: SpecOp) -> None:
        if op._results and all(map(_is_only_an_attribute, op._results)):
            return
        arguments, kind = self.mapped(op.arguments()), type(op)
        with set_grad_enabled(mode.grad_enabled and op._records):
            results = kind.run_eagerly(*arguments) if mode.route is None else mode.route(kind, *arguments)
        saved = flatten_nest(op.definition.returned(op._outputs()))[0]
        for value, tensor in zip(saved, flatten_nest(results)[0], strict=True):
            if value is not None:
                self.link(value, tensor, [] if op.inplace else flatten(op._inputs()))

    def use_stack(self, op: Operation) -> list[Any]:
        if isinstance(op, control.NewStackOp):
            return [[]]
        stack, *tensors = self.mapped(op.operands_source())
        if isinstance(op, control.PushOp):
            stack.append(tensors)
            return []
        return list(stack.pop()) if isinstance(op, control.PopOp) else [bool(stack)]

    def branch(self, op: control.IfOp) -> None:
        block = op._blocks[not self.mapped(op.operand(0).source())]
        for saved, tensor, cause in zip(op._results, self.block(block), control.yielded(block), strict=True):
            self.link(saved, tensor, [cause])

    def loop(self, op: control.WhileOp) -> None:
        (block,), (again, *tensors) = op._blocks, self.mapped(op.operands_source())
        while again:
            for saved, tensor, result in zip(block._arguments, tensors, op._results, strict=True):
                self.link(saved, tensor, [result])
            again, *tensors = self.block(block)
        for saved, tensor, argument in zip(op._results, tensors, block._arguments, strict=True):
            self.link(saved, tensor, [argument])


def _is_only_an_attribute(value: Value) -> bool:
    return value.constant is not None and all(isinstance(op, (SpecOp, CombineOp)) for op in value.all_used_ops())
