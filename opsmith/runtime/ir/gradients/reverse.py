"""The backward pass of one block, and of the branches and loops in it."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, cast

from opsmith.runtime import dtypes
from opsmith.runtime.autograd.node import arrange_grads, fit_gradient, no_gradient
from opsmith.runtime.autograd.selected_rows import counted_rows, row_counts
from opsmith.runtime.core.lists import flatten, flatten_like, lengths, regroup
from opsmith.runtime.core.meta import Meta
from opsmith.runtime.core.mode import Forward, differentiating, mode
from opsmith.runtime.core.roles import roles
from opsmith.runtime.ir.aliases import Aliases, reads_only_shape
from opsmith.runtime.ir.builder import adopt, appending_to, emit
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
from opsmith.runtime.ir.core import Block, Operation, Type, Value, types_of
from opsmith.runtime.ir.derived_op import derived_gradients
from opsmith.runtime.ir.gradients.history import (
    History,
    Splice,
    Step,
    Version,
    inputs_of,
    outputs_of,
    overwritten_later,
)
from opsmith.runtime.ir.gradients.presence import Gradient, any_of, constant_flag, either, exists
from opsmith.runtime.ir.gradients.scan import scan_gradients
from opsmith.runtime.ir.scan import ScanOp
from opsmith.runtime.ir.spec_op import SpecOp

if TYPE_CHECKING:
    from opsmith.runtime.tensor import Tensor

Gradients = list[Gradient | None]
_FLAG = Meta((), dtypes.bool_)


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
        self.totals: dict[Version | None, Gradient] = {}

    def run(self, outputs: Sequence[Value], seeds: Sequence[Gradient | None]) -> Gradients:
        """The gradient for each source."""
        pairs = [(self.history.version(x), seed) for x, seed in zip(outputs, seeds, strict=True) if seed is not None]
        wanted = list(map(self.history.of_source, self.sources))
        return self.propagate(self.history.steps, pairs, wanted)

    def propagate(
        self,
        steps: Sequence[Step | Splice],
        seeds: Iterable[tuple[Version | None, Gradient]],
        wanted: Iterable[Version | None],
    ) -> Gradients:
        self.totals = {}
        for version, seed in seeds:
            self.add(version, seed, "the result", unsure=False)
        for step in reversed(steps):
            if any(version in self.totals for version in step.outputs):
                with differentiating(_forward(step.op)):
                    self.splice(step) if isinstance(step, Splice) else self.step(step)
        return list(map(self.totals.get, wanted))

    def add(self, version: Version | None, grad: Gradient | None, op_name: str, *, unsure: bool) -> None:
        if version is not None and grad is not None:
            # An unknown size may turn out to be 1, and so to have been broadcast.
            may_broadcast = unsure and -1 in version.value.shape
            grad = replace(grad, value=fit_gradient(grad.value, version.value, op_name, may_broadcast=may_broadcast))
            self.totals[version] = self.totals[version] + grad if version in self.totals else grad

    def step(self, step: Step) -> None:
        op, grads = step.op, [self.totals.get(version) for version in step.outputs]
        wanted = [version is not None for version in step.inputs]
        for grad in grads:
            if grad is not None:
                grad.value._rows = None  # as in eager mode, only a leaf keeps rows
        if isinstance(op, SpecOp):
            flags = either(grad.flags for grad in grads if grad)
            given: list[Value | None] = [None] * len(grads)
            for index, grad in enumerate(grads):
                if grad is not None:
                    given[index] = grad.value if set(grad.flags) == set(flags) else grad.cleared()
            found = [None if value is None else Gradient(adopt(value), flags) for value in self.rule(op, given, wanted)]
        elif isinstance(op, ScanOp):
            found = scan_gradients(op, grads, wanted, lambda values: self.kept(op, values), self.pure_block)
        elif not isinstance(op, (IfOp, WhileOp)) or any(isinstance(inner, PopOp) for inner in op._blocks[0]._ops):
            raise NotImplementedError(f"{op.op_name}: a branch or a loop has no gradient of the second order")
        else:
            found = self.branch(op, grads, wanted) if isinstance(op, IfOp) else self.loop(op, grads, wanted)
        unsure = isinstance(op, SpecOp) and sum(value is not None for value in inputs_of(op)) > 1
        for version, grad in zip(step.inputs, found, strict=True):
            self.add(version, grad, op.op_name.partition(".")[2], unsure=unsure)

    def splice(self, step: Splice) -> None:
        grad, op = self.totals[step.result], step.op
        source = next(old for new, old, _ in op._shared() if new is outputs_of(op)[step.index])
        again, at = self.kept(op, op.arguments()), next(i for i, x in enumerate(op._inputs()) if x is source)
        again[at] = grad.value
        part = flatten([_out_of_place(op)(*again)])[step.index]
        self.add(step.part, replace(grad, value=part), op.definition.name, unsure=False)
        if step.whole is not None:
            grads = [roles.full_like(part, 1.0) if i == step.index else None for i in range(len(outputs_of(op)))]
            wanted = [value is source for value in inputs_of(op)]
            covered = self.rule(op, grads, wanted)[wanted.index(True)]
            rest = roles.select(roles.cast(covered, "bool"), _zeros_like(grad.value), grad.value)
            self.add(step.whole, replace(grad, value=rest), "a view", unsure=False)

    def rule(self, op: SpecOp, flat_grads: list[Any], flat_wanted: list[bool]) -> list[Any]:
        inputs, results = op._inputs(), op._outputs()
        grads = regroup(flat_grads, lengths(results))
        wanted = tuple(any(flatten([flag])) for flag in regroup(flat_wanted, lengths(inputs)))
        found: Sequence[Any]
        if op._stated_gradient is not None:
            (given,) = arrange_grads(op.definition, ["required"], grads, results, _zeros_like)
            operands, outputs = self.kept(op, [inputs[1], results[0]])
            found = [None, op._stated_gradient.append(operands, outputs, given)]
        elif op.derived:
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

    def branch(self, op: Operation, grads: Gradients, wanted: list[bool]) -> Gradients:
        """A branch that yields the gradients of what is captured, and a flag for each on which the sides differ."""
        sources = [value for value, flag in zip(inputs_of(op), wanted, strict=True) if flag]
        stack = self.edits.insert(op, lambda: emit(NewStackOp()).result(0))
        (condition,), regions, sides = self.kept(op, op.operands_source()), [new_region(), new_region()], []
        for forward, region in zip(op._blocks, regions, strict=True):
            with self.reversing(forward, region, stack):
                sides.append(self.inner(op, forward, sources).run(yielded(forward), grads))
        reached = {x: pair for x, pair in zip(sources, zip(*sides, strict=True), strict=True) if any(pair)}
        kinds = {
            x: tuple(None if grad is None else frozenset(grad.flags) for grad in pair) for x, pair in reached.items()
        }
        differing = {kind: reached[x] for x, kind in kinds.items() if kind[0] != kind[1]}
        sparse = [x for x, pair in reached.items() if any(grad and grad.value._rows for grad in pair)]
        for side, region in enumerate(regions):
            with appending_to(region):
                values = [_or_zeros(pair[side], x) for x, pair in reached.items()]
                counts = [_row_counts(reached[x][side], x) for x in sparse]
                emit(YieldOp([*counts, *values, *(exists(pair[side]) for pair in differing.values())]))
        results = self.finish(IfOp(condition, *regions))
        counts, results = results[: len(sparse)], results[len(sparse) :]
        flags, found = dict(zip(differing, results[len(reached) :], strict=True)), {}
        for (x, pair), value in zip(reached.items(), results, strict=False):
            given = [grad for grad in pair if grad]
            is_cleared = all(grad.is_cleared or not grad.flags for grad in given)
            found[x] = Gradient(value, (flags[kinds[x]],) if kinds[x] in flags else given[0].flags, is_cleared)
        for x, count in zip(sparse, counts, strict=True):
            found[x] = _as_rows(found[x], count)
        return list(map(found.get, inputs_of(op)))

    def loop(self, op: Operation, grads: Gradients, wanted: list[bool]) -> Gradients:
        """A loop that pops one turn after another. It carries the gradients of the values, the sums of those of what
        is captured, and flags for both.
        """
        (forward,), count = op._blocks, len(op._results)
        captured = [value for value, flag in zip(inputs_of(op)[count:], wanted[count:], strict=True) if flag]
        inner, ends = self.inner(op, forward, [*forward.args(), *captured]), yielded(forward)[1:]
        live = _live_values(inner.history, forward.args(), ends, grads)
        stack, carried = self.edits.insert(op, lambda: emit(NewStackOp()).result(0)), _Carried()
        arriving = {at: carried.gradient(grads[at], op.result(at)) for at in live}
        with self.reversing(forward, carried.region, stack):
            found = inner.run(ends, list(map(arriving.get, range(count))))
            for at, grad in arriving.items():
                carried.following[grad.value] = _or_zeros(found[at], forward.args()[at])
                carried.following[grad.flags[0]] = exists(found[at])
        sure = _sure_flags([(grads[at], grad.flags[0], found[at]) for at, grad in arriving.items()])
        terms = {x: grad for x, grad in zip(captured, found[count:], strict=True) if grad}
        sums = carried.sums(terms, sure)
        counts = {sums[x]: carried.row_counts(grad, x) for x, grad in terms.items() if grad.value._rows}
        with appending_to(carried.region):
            emit(YieldOp([emit(HasElementsOp(stack)).result(0), *map(carried.following.__getitem__, carried.initial)]))
        loop = WhileOp(emit(HasElementsOp(stack)).result(0), list(carried.initial.values()), carried.region)
        final = dict(zip(carried.initial, self.finish(loop), strict=True))

        def after_loop(grad: Gradient) -> Gradient:
            last = Gradient(final[grad.value], tuple(final[x] for x in grad.flags if x not in sure), grad.is_cleared)
            return _as_rows(last, final[counts[grad]]) if grad in counts else last

        return [
            None if grad is None else after_loop(grad)
            for grad in (*map(arriving.get, range(count)), *map(sums.get, inputs_of(op)[count:]))
        ]

    def pure_block(
        self, block: Block, sources: Sequence[Value], outputs: Sequence[Value], seeds: Gradients
    ) -> Gradients:
        """The backward pass of a block in which, and after which, nothing that it reads is written."""
        return type(self)(block, sources, set(), Aliases(block.ops), self.edits, lambda root: False).run(outputs, seeds)

    def inner(self, op: Operation, forward: Block, sources: list[Value]) -> Reverse:
        # A later turn of a loop comes after an earlier one, so its own writes count too.
        start = self.positions[op] + isinstance(op, IfOp)

        def doomed(root: Value) -> bool:
            return self.doomed(root) or self.last_write.get(root, -1) >= start

        return Reverse(forward, sources, self.blocked, self.aliases, self.edits, doomed)

    @contextlib.contextmanager
    def reversing(self, forward: Block, region: Block, stack: Value) -> Iterator[None]:
        """Build `region` as if it could see the values of `forward`, and then pass those on the stack."""
        region.sees = forward
        with appending_to(region):
            yield
        region.sees = None
        saved = [value for value in region.free_values() if value.block is forward]
        push = self.edits.insert(forward._ops[-1], lambda: emit(PushOp(stack, saved)))
        pop = PopOp(stack, types_of(saved))
        for value, popped in zip(saved, pop._results, strict=True):
            popped.constant = value.constant
            for use in list(value.uses):
                if use._owner.block and use._owner.block.is_within(region):
                    use.set_source(popped)
        push.shapes_only = [at for at, x in enumerate(pop._results) if all(map(reads_only_shape, x.uses))]
        region.replace_ops([pop, *region._ops])

    def finish(self, op: Operation) -> list[Value]:
        for result in emit(op)._results:
            result.stop_gradient = not mode.grad_enabled
        return op.results()


class _Carried:
    """The values of a loop that is being built. Each is an argument of `region`, with a first and a next value."""

    def __init__(self) -> None:
        self.region = new_region()
        self.initial: dict[Value, Value] = {}
        self.following: dict[Value, Value] = {}

    def add(self, first: Value, kind: Type) -> Value:
        self.region._arguments.append(argument := Value(kind, self.region))
        self.initial[argument] = first
        return argument

    def gradient(self, first: Gradient | None, of: Value) -> Gradient:
        return Gradient(self.add(_or_zeros(first, of), of.type), (self.add(exists(first), _FLAG),))

    def sums(self, terms: dict[Value, Gradient], sure: set[Value]) -> dict[Value, Gradient]:
        """Each turn's gradients, added up. Those that exist in the same turns share a flag."""
        flags: dict[frozenset[Value], Value] = {}
        sums = {}
        for x, term in terms.items():
            grad = term if sure.isdisjoint(term.flags) else Gradient(term.value)
            total, kind = self.add(_zeros_like(x), x.type), frozenset(grad.flags)
            if kind not in flags:
                flags[kind] = self.add(constant_flag(False), _FLAG)
                with appending_to(self.region):
                    self.following[flags[kind]] = any_of((flags[kind], exists(grad)))
            with appending_to(self.region):
                self.following[total] = roles.add(total, grad.cleared())
            sums[x] = Gradient(total, (flags[kind],), is_cleared=True)
        return sums

    def row_counts(self, term: Gradient, of: Value) -> Value:
        """How often the turns' gradients have named each row."""
        first = _row_counts(None, of)
        total = self.add(first, first.type)
        with appending_to(self.region):
            self.following[total] = roles.add(total, _row_counts(term, of))
        return total


def _row_counts(grad: Gradient | None, of: Value) -> Value:
    """Rows leave a region as a dense gradient with these counts, since their number differs from run to run."""
    rows = None if grad is None else grad.cleared()._rows
    counts = roles.full(of.shape[:1], float(grad is not None), dtypes.float32) if rows is None else row_counts(rows)
    return cast(Value, counts)


def _as_rows(grad: Gradient, counts: Value) -> Gradient:
    return replace(grad, value=cast(Value, counted_rows(cast("Tensor", grad.value), cast("Tensor", counts))))


def _live_values(history: History, starts: list[Value], ends: list[Value], grads: Gradients) -> list[int]:
    """The positions of the loop's values that have a gradient after some number of turns."""
    reach = history.reach(list(map(history.version, ends)))
    masks = [reach.get(history.of_source(start), 0) for start in starts]
    live, before = sum(1 << at for at, grad in enumerate(grads) if grad), 0
    while live != before:
        before, live = live, live | sum(1 << at for at, mask in enumerate(masks) if mask & live)
    return [at for at in range(len(starts)) if live >> at & 1]


def _sure_flags(carried: list[tuple[Gradient | None, Value, Gradient | None]]) -> set[Value]:
    """Given each carried gradient as it starts, its flag, and as it follows: the flags that are true in every turn."""
    sure = {flag: after.flags for first, flag, after in carried if first and after and not first.flags}
    while doubtful := [flag for flag, causes in sure.items() if causes and sure.keys().isdisjoint(causes)]:
        del sure[doubtful[0]]
    return set(sure)


def _forward(op: Operation) -> Forward:
    if isinstance(op, SpecOp):
        return Forward(op.definition.name, op.definition, op.location)
    return Forward(op.op_name.partition(".")[2], None)


def _out_of_place(op: SpecOp) -> Any:
    return getattr(op.definition.library.namespace, op.definition.name)


def _zeros_like(value: Value) -> Value:
    zeros: Value = roles.full_like(value, 0.0)
    return zeros


def _or_zeros(grad: Gradient | None, like: Value) -> Value:
    return grad.value if grad else _zeros_like(like)
