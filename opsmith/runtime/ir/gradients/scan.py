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
from opsmith.runtime.ir.scan import ScanOp, build_scan, scan_region
from opsmith.runtime.ir.spec_op import SpecOp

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
    count, arguments, ends = op.states, op.body.args(), yielded(op.body)
    outer, inner = [*op.operands_source(), *op._captures()], [*arguments, *op._captures()]
    active = _active(op, inner, wanted, grads)
    carried = [at for at in active if at < count]
    sliced = [at for at in active if count <= at < len(arguments)]
    summed = [at for at in active if at >= len(arguments)]
    if not any(wanted[at] for at in active):
        return [None] * len(outer)

    saved = [*arguments[:count], *_products(op.body)]
    history = kept([*map(op.stacked, saved), *outer[count : len(arguments)]])
    arriving = {at: grad.cleared() for at, grad in enumerate(grads) if grad}
    stacked_grads = {at: grad for at, grad in arriving.items() if at >= count}
    first = [arriving[at] if at in arriving else _zeros_like(outer[at]) for at in carried]
    first += [_zeros_like(outer[at]) for at in summed]
    inputs = [*history, *stacked_grads.values()]
    body = scan_region(first, inputs)
    given = iter(body.args())
    seeds = {at: next(given) for at in carried}
    totals = [next(given) for _ in summed]
    slices = {value: next(given) for value in (*saved, *arguments[count:])}
    seeds |= {at: next(given) for at in stacked_grads}

    copy = _Copy(body, {x: slices[x] for x in arguments})
    copy.values.update(zip(inner[len(arguments) :], kept(inner[len(arguments) :]), strict=True))
    try:
        with appending_to(body):
            copy.copy_ops(op.body._ops[:-1], body)
            sources = [copy.values[inner[at]] for at in active]
            outputs = [copy.values[ends[at]] for at in seeds]
            found = differentiate(body, sources, outputs, list(map(Gradient, seeds.values())))
            terms = {at: _or_zeros(grad, x) for at, grad, x in zip(active, found, sources, strict=True)}
            sums = [roles.add(total, terms[at]) for total, at in zip(totals, summed, strict=True)]
        following = [*(terms[at] for at in carried), *sums, *(terms[at] for at in sliced)]
        for product in saved[count:]:
            copy.values[product].replace_all_uses_with(slices[product])
        results = build_scan(first, inputs, body, following, reverse=not op.reverse)
    except BaseException:
        discard(body)
        raise
    flags = either(grad.flags for grad in grads if grad)
    by_position = dict(zip(carried + summed + sliced, results, strict=True))
    return [Gradient(by_position[at], flags) if at in by_position else None for at in range(len(outer))]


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


def _products(body: Block) -> list[Value]:
    """These cost more to compute again than to keep. Dead code elimination drops those that no gradient reads."""
    return [op.result(0) for op in body._ops if isinstance(op, SpecOp) and "EpilogueTrait" in op.definition.traits]


class _Copy(Cloner):
    """Copies ops within their program."""

    def __init__(self, into: Block, values: dict[Value, Value]) -> None:
        self.program, self.values = into.program, values


def _zeros_like(value: Value) -> Value:
    zeros: Value = roles.full_like(value, 0.0)
    return zeros


def _or_zeros(grad: Gradient | None, like: Value) -> Value:
    return adopt(grad.cleared()) if grad else _zeros_like(like)
