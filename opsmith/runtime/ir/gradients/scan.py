"""The gradient of a scan: another scan, which runs the other way and computes each turn again from its states.

It is made of ordinary ops and of results of the forward scan, so it has gradients of its own.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from opsmith.runtime.core.roles import roles
from opsmith.runtime.ir.aliases import Aliases
from opsmith.runtime.ir.builder import adopt, appending_to
from opsmith.runtime.ir.clone import Cloner
from opsmith.runtime.ir.control import discard, yielded
from opsmith.runtime.ir.core import Block, Value
from opsmith.runtime.ir.gradients.history import History
from opsmith.runtime.ir.gradients.presence import Gradient, either
from opsmith.runtime.ir.scan import ScanOp, add_argument, build_scan, scan_region
from opsmith.runtime.ir.scan_products import products, weight_products

Gradients = list[Gradient | None]
# (block, sources, outputs, their gradients): appends a block's backward pass, and gives the sources' gradients.
Differentiate = Callable[[Block, Sequence[Value], Sequence[Value], Gradients], Gradients]


def scan_gradients(
    op: ScanOp,
    grads: Gradients,
    wanted: Sequence[bool],
    kept: Callable[[Sequence[Value]], list[Value]],
    differentiate: Differentiate,
) -> Gradients:
    """A gradient or None for each operand, and then for each captured value. `kept` saves values from later writes."""
    count, arguments, captures = op.states, op.body.args(), op._captures()
    inner = [*arguments, *captures]
    positions = _active(op, inner, wanted, grads)
    if not any(wanted[at] for at in positions):
        return [None] * len(inner)
    active = [inner[at] for at in positions]
    # What a turn reads: its states, its products, which cost more to repeat than to keep, and its slices.
    saved = [*arguments[:count], *(product.result(0) for product in products(op.body))]
    stacks = [*map(op.stacked, saved), *op.operands_source()[count:]]
    stacked = dict(zip([*saved, *arguments[count:]], kept(stacks), strict=True))
    backward = _Backward(op, active, stacked, dict(zip(captures, kept(captures), strict=True)), grads)
    try:
        found = backward.build(differentiate)
    except BaseException:
        discard(backward.body)
        raise
    flags = either(grad.flags for grad in grads if grad)
    return [Gradient(found[x], flags) if x in found else None for x in inner]


class _Backward(Cloner):
    """Builds the backward scan. Its keys are values of the forward region, and `values` has their copies."""

    def __init__(
        self,
        op: ScanOp,
        active: Sequence[Value],
        stacked: dict[Value, Value],
        captured: dict[Value, Value],
        grads: Gradients,
    ) -> None:
        self.op, self.active, self.stacked, self.captured = op, active, stacked, captured
        states, chosen = op.body.args()[: op.states], set(active)
        arriving = {at: grad.cleared() for at, grad in enumerate(grads) if grad}
        self.carried = {at: state for at, state in enumerate(states) if state in chosen}
        self.first = [arriving[at] if at in arriving else _zeros_like(op.operand(at).source()) for at in self.carried]
        output_grads = {at: grad for at, grad in arriving.items() if at >= op.states}
        self.inputs = [*output_grads.values(), *stacked.values()]
        self.body = scan_region(self.first, self.inputs)
        given = iter(self.body.args())
        self.seeds = {at: next(given) for at in (*self.carried, *output_grads)}
        self.slices = dict(zip(stacked, given, strict=True))
        self.program, self.values = self.body.program, captured | {x: self.slices[x] for x in op.body.args()}
        self.deferred = [product for product in weight_products(op.body) if product.weight in chosen]

    def build(self, differentiate: Differentiate) -> dict[Value, Value]:
        terms = self._differentiate_turn(differentiate)
        states = list(self.carried.values())
        summed = [x for x in self.captured if x in terms]
        sliced = [x for x in self.op.body.args()[self.op.states :] if x in terms]
        deferred = [product for product in self.deferred if product.op.result(0) in terms]
        rows = list(dict.fromkeys(product.rows for product in deferred if product.rows not in self.stacked))
        sliced += [product.op.result(0) for product in deferred]
        totals = [add_argument(self.body, x, at) for at, x in enumerate(summed, len(states))]
        first = [*self.first, *(_zeros_like(self.captured[x]) for x in summed)]
        with appending_to(self.body):
            ends = [terms[x] if x in terms else _zeros_like(self.values[x]) for x in states]
            ends += [roles.add(total, terms[x]) for total, x in zip(totals, summed, strict=True)]
        ends += [*(terms[x] for x in sliced), *(self.values[x] for x in rows)]
        for x, value in self.slices.items():
            self.values[x].replace_all_uses_with(value)
        results = iter(build_scan(first, self.inputs, self.body, ends, reverse=not self.op.reverse))
        found = {x: next(results) for x in (*states, *summed, *sliced)}
        stacked = self.stacked | dict(zip(rows, results, strict=True))
        for product in deferred:
            weight = product.weight
            grad = product.weight_gradient(stacked[product.rows], self.captured[weight], found[product.op.result(0)])
            found[weight] = roles.add(found[weight], grad) if weight in found else grad
        return found

    def _differentiate_turn(self, differentiate: Differentiate) -> dict[Value, Value]:
        """Repeat the step, and give the gradients that one turn finds. A deferred product gets one for its result."""
        with appending_to(self.body):
            self.copy_ops(self.op.body._ops[:-1], self.body)
        for product in self.deferred:
            # To this pass a view of the weight is not the weight, but a gradient of a higher order flows through it.
            weight, twin = self.captured[product.weight], self.values[product.op.result(0)].get_defining_op()
            twin.operand(product.weight_at).set_source(roles.view_as(weight, weight))
        sources, ends = [*self.active, *(product.op.result(0) for product in self.deferred)], yielded(self.op.body)
        outputs, seeds = [self.values[ends[at]] for at in self.seeds], list(map(Gradient, self.seeds.values()))
        with appending_to(self.body):
            found = differentiate(self.body, [self.values[x] for x in sources], outputs, list(seeds))
            return {x: adopt(grad.cleared()) for x, grad in zip(sources, found, strict=True) if grad}


def _active(op: ScanOp, inner: Sequence[Value], wanted: Sequence[bool], grads: Gradients) -> list[int]:
    """The positions among the region's arguments and captures that lie between a wanted one and a gradient."""
    history = History(op.body, inner, (), Aliases(op.body.ops))
    reach = history.reach(list(map(history.version, yielded(op.body))))
    masks = [reach.get(history.of_source(value), 0) for value in inner]  # a bit for each yield that it leads to
    varied = {at for at, flag in enumerate(wanted) if flag}
    useful = sum(1 << at for at, grad in enumerate(grads) if grad)
    for _ in range(op.states):
        varied |= {state for state in range(op.states) if any(masks[at] >> state & 1 for at in varied)}
        useful |= sum(1 << state for state in range(op.states) if masks[state] & useful)
    return [at for at in sorted(varied) if (useful >> at & 1 if at < op.states else masks[at] & useful)]


def _zeros_like(value: Value) -> Value:
    zeros: Value = roles.full_like(value, 0.0)
    return zeros
