"""The backward pass of one block, and of the branches and loops in it."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

from opsmith.runtime.autograd.derived import derived_gradients
from opsmith.runtime.autograd.node import (
    arrange_grads,
    fit_gradient,
    flatten,
    flatten_like,
    lengths,
    no_gradient,
    regroup,
)
from opsmith.runtime.ir.aliases import Aliases
from opsmith.runtime.ir.builder import appending_to, emit
from opsmith.runtime.ir.control import (
    HasElementsOp,
    IfOp,
    NewStackOp,
    PopOp,
    PushOp,
    WhileOp,
    YieldOp,
    new_region,
    yielded,
)
from opsmith.runtime.ir.core import Block, Operation, Value, types_of
from opsmith.runtime.ir.history import History, Splice, Step, Version, inputs_of, outputs_of, overwritten_later
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.mode import Forward, differentiating, mode
from opsmith.runtime.roles import roles


class Edits:
    """Ops to put into the forward part. They go in at the end of a `with` block, unless that fails."""

    def __init__(self) -> None:
        self.before: dict[Operation, list[Operation]] = collections.defaultdict(list)

    def insert(self, anchor: Operation, build: Callable[[], Any]) -> Any:
        """Build ops that will come just before `anchor`."""
        block = anchor.block
        assert block is not None
        start = len(block._ops)
        with appending_to(block):
            result = build()
        self.before[anchor] += block._ops[start:]
        del block._ops[start:]
        return result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is not None:
            for op in flatten(self.before.values()):
                op._drop_uses()
            return
        for block in {anchor.block for anchor in self.before}:
            assert block is not None
            block.replace_ops([new for op in block._ops for new in (*self.before.get(op, ()), op)])


class Reverse:
    """The backward pass of one block. It is appended wherever the builder stands."""

    def __init__(
        self,
        block: Block,
        sources: Sequence[Value],
        blocked: set[Value],
        aliases: Aliases,
        edits: Edits,
        doomed: Callable[[Value], bool],
    ) -> None:
        """`doomed` tells whether a class of memory is written after this block has run."""
        self.block, self.sources, self.blocked, self.aliases = block, sources, blocked, aliases
        self.edits, self.doomed, self.ops = edits, doomed, block.ops
        self.history = History(block, sources, blocked, aliases)
        self.positions = {op: position for position, op in enumerate(self.ops)}
        self.last_write = overwritten_later(self.ops, aliases)
        self.totals: dict[Version | None, Any] = {}

    def run(self, outputs: Sequence[Value], seeds: Sequence[Any]) -> list[Value | None]:
        for output, seed in zip(outputs, seeds, strict=True):
            if version := self.history.version(output):
                self.add(version, roles.full_like(output, 1.0) if seed is None else seed, "the result", unsure=False)
        wanted = list(map(self.history.of_source, self.sources))
        for step in reversed(self.history.steps):
            with differentiating(_forward(step.op)):
                if isinstance(step, Splice):
                    self.splice(step)
                elif any(version in self.totals for version in step.outputs):
                    self.step(step)
        return list(map(self.totals.get, wanted))

    def add(self, version: Version | None, grad: Any, op_name: str, *, unsure: bool) -> None:
        if version is not None and grad is not None:
            # An unknown size may turn out to be 1, and so to have been broadcast.
            grad = fit_gradient(grad, version.value, op_name, may_broadcast=unsure and -1 in version.value.shape)
            self.totals[version] = roles.add(self.totals[version], grad) if version in self.totals else grad

    def step(self, step: Step) -> None:
        op, grads = step.op, [self.totals.get(version) for version in step.outputs]
        wanted = [version is not None for version in step.inputs]
        if isinstance(op, SpecOp):
            found = self.rule(op, grads, wanted)
        elif not isinstance(op, (IfOp, WhileOp)) or any(isinstance(inner, PopOp) for inner in op._blocks[0]._ops):
            raise NotImplementedError(f"{op.op_name}: a branch or a loop has no gradient of the second order")
        else:
            found = self.branch(op, grads, wanted) if isinstance(op, IfOp) else self.loop(op, grads, wanted)
        unsure = isinstance(op, SpecOp) and sum(value is not None for value in inputs_of(op)) > 1
        for version, grad in zip(step.inputs, found, strict=True):
            self.add(version, grad, op.op_name.partition(".")[2], unsure=unsure)

    def splice(self, step: Splice) -> None:
        grad, op = self.totals.get(step.result), step.op
        if grad is None:
            return
        source = next(old for new, old, _ in op._shared() if new is outputs_of(op)[step.index])
        again, at = self.kept(op, op.arguments()), next(i for i, x in enumerate(op._inputs()) if x is source)
        again[at] = grad
        part = flatten([_out_of_place(op)(*again)])[step.index]
        self.add(step.part, part, op.definition.name, unsure=False)
        if step.whole is not None:
            grads = [roles.full_like(part, 1.0) if i == step.index else None for i in range(len(outputs_of(op)))]
            wanted = [value is source for value in inputs_of(op)]
            covered = self.rule(op, grads, wanted)[wanted.index(True)]
            self.add(
                step.whole, roles.select(roles.cast(covered, "bool"), _zeros_like(grad), grad), "a view", unsure=False
            )

    def rule(self, op: SpecOp, flat_grads: list[Any], flat_wanted: list[bool]) -> list[Any]:
        inputs, results = op._inputs(), op._outputs()
        grads = regroup(flat_grads, lengths(results))
        wanted = tuple(any(flatten([flag])) for flag in regroup(flat_wanted, lengths(inputs)))
        found: Sequence[Any]
        if op.derived:
            given = arrange_grads(op.definition, ["optional"] * len(grads), grads, results, _zeros_like)
            found = derived_gradients(op.definition, wanted, self.kept(op, op.arguments()), given)
        elif op.grad_node is not None:
            given = arrange_grads(op.definition, op.grad_node.grads, grads, results, _zeros_like)
            found = op.grad_node.backward(wanted, *self.kept(op, op.saved()), *given)
        else:
            raise no_gradient(op.definition)
        return flatten_like(found, lengths(inputs))

    def kept(self, op: Operation, values: Sequence[Any]) -> list[Any]:
        """What an op read or made, with copies of whatever is overwritten by the time that its gradient runs."""
        position, made = self.positions[op], set(outputs_of(op))

        def keep(value: Any) -> Any:
            if isinstance(value, (list, tuple)):
                return type(value)(map(keep, value))
            if not isinstance(value, Value):
                return value
            root, first_safe = self.aliases.root(value), position + (value in made)
            if not self.doomed(root) and self.last_write.get(root, -1) < first_safe:
                return value
            while value in made and first_safe <= self.positions[value.get_defining_op()]:  # after its split
                first_safe += 1
            return self.edits.insert(self.ops[first_safe], lambda: roles.copy(value))

        return list(map(keep, values))

    def branch(self, op: Operation, grads: list[Any], wanted: list[bool]) -> list[Any]:
        sources = [value for value, flag in zip(inputs_of(op), wanted, strict=True) if flag]
        stack = self.edits.insert(op, lambda: emit(NewStackOp()).result(0))
        (condition,), regions = self.kept(op, op.operands_source()), []
        for forward in op._blocks:
            regions.append(new_region())
            with self.reversing(forward, regions[-1], stack):
                found = self.inner(op, forward, sources, yielded(forward), grads)
                emit(
                    YieldOp([_zeros_like(x) if grad is None else grad for x, grad in zip(sources, found, strict=True)])
                )
        return _scatter(self.finish(IfOp(condition, *regions)), wanted)

    def loop(self, op: Operation, grads: list[Any], wanted: list[bool]) -> list[Any]:
        """A loop that pops one turn after another, carrying the gradients of the values and of what is captured."""
        (forward,), count = op._blocks, len(op._results)
        carried = [index for index, argument in enumerate(forward.args()) if argument._tracked]
        captured = [value for value, flag in zip(inputs_of(op)[count:], wanted[count:], strict=True) if flag]
        sources = [forward.args()[index] for index in carried] + captured
        initial = [_zeros_like(op.result(index)) if grads[index] is None else grads[index] for index in carried]
        initial += map(_zeros_like, captured)
        stack = self.edits.insert(op, lambda: emit(NewStackOp()).result(0))
        region = new_region(types_of(sources))
        with self.reversing(forward, region, stack):
            incoming, sums = region.args()[: len(carried)], region.args()[len(carried) :]
            found = self.inner(op, forward, sources, [yielded(forward)[1 + index] for index in carried], incoming)
            following = [
                _zeros_like(x) if grad is None else grad
                for x, grad in zip(sources[: len(carried)], found, strict=False)
            ]
            following += [
                s if grad is None else roles.add(s, grad) for s, grad in zip(sums, found[len(carried) :], strict=True)
            ]
            emit(YieldOp([emit(HasElementsOp(stack)).result(0), *following]))
        results = self.finish(WhileOp(emit(HasElementsOp(stack)).result(0), initial, region))
        return _scatter(results, [index in carried for index in range(count)] + wanted[count:])

    def inner(
        self, op: Operation, forward: Block, sources: list[Value], outputs: Sequence[Value], seeds: Sequence[Any]
    ) -> list[Value | None]:
        # A later turn of a loop comes after an earlier one, so its own writes count too.
        start = self.positions[op] + isinstance(op, IfOp)

        def doomed(root: Value) -> bool:
            return self.doomed(root) or self.last_write.get(root, -1) >= start

        pairs = [(output, seed) for output, seed in zip(outputs, seeds, strict=True) if seed is not None]
        reverse = Reverse(forward, sources, self.blocked, self.aliases, self.edits, doomed)
        return reverse.run([output for output, _ in pairs], [seed for _, seed in pairs])

    @contextlib.contextmanager
    def reversing(self, forward: Block, region: Block, stack: Value) -> Iterator[None]:
        """Build `region` as if it could see the values of `forward`, and then pass those on the stack."""
        region.sees = forward
        with appending_to(region):
            yield
        region.sees = None
        saved = [value for value in region.free_values() if value.block is forward]
        self.edits.insert(forward._ops[-1], lambda: emit(PushOp(stack, saved)))
        pop = PopOp(stack, types_of(saved))
        for value, popped in zip(saved, pop._results, strict=True):
            popped.constant = value.constant
            for use in list(value.uses):
                if use._owner.block and use._owner.block.is_within(region):
                    use.set_source(popped)
        region.replace_ops([pop, *region._ops])

    def finish(self, op: Operation) -> list[Value]:
        for result in emit(op)._results:
            result.stop_gradient = not mode.grad_enabled
        return op.results()


def _forward(op: Operation) -> Forward:
    if isinstance(op, SpecOp):
        return Forward(op.definition.name, op.definition, op.location)
    return Forward(op.op_name.partition(".")[2], None)


def _out_of_place(op: SpecOp) -> Any:
    return getattr(op.definition.library.namespace, op.definition.name)


def _zeros_like(value: Value) -> Any:
    return roles.full_like(value, 0.0)


def _scatter(values: Sequence[Any], flags: Sequence[bool]) -> list[Any]:
    items = iter(values)
    return [next(items) if flag else None for flag in flags]
