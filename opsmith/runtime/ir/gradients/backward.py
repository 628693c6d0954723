"""Appends the ops that compute gradients, by the same generated rules that eager mode uses."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from opsmith.collector import collector_paused
from opsmith.runtime.autograd.scaling import Scaled, scalings_of
from opsmith.runtime.core.mode import differentiating, enable_grad, no_grad
from opsmith.runtime.core.roles import roles
from opsmith.runtime.ir.aliases import Aliases, passed_on
from opsmith.runtime.ir.builder import adopt, all_or_nothing, appending_to, program_guard
from opsmith.runtime.ir.core import Block, Operation, Value
from opsmith.runtime.ir.gradients.presence import Gradient
from opsmith.runtime.ir.gradients.reverse import Edits, Reverse
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.tensor import Tensor


@collector_paused()
def append_gradients(
    outputs: Sequence[Value],
    inputs: Sequence[Any],
    seeds: Sequence[Any],
    blocked: Collection[Value] = (),
    *,
    create_graph: bool = False,
    kind: type[Reverse] = Reverse,
) -> list[Value | None]:
    """The gradient for each input, or None for one that the outputs do not depend on.

    One that exists on some runs only is zeros on the others, and has the flags that tell which as its `presence`. The
    forward part gains a copy of each value that a gradient needs and a later op overwrites.
    """
    block = outputs[0].block
    if block is None or block.parent is not None:
        raise ValueError("the value to differentiate must be in the outermost block of a program")
    with building_gradients(block, create_graph=create_graph):
        sources, targets = list(map(adopt, inputs)), list(map(adopt, outputs))
        scalings = _scalings_behind(targets, sources)
        with Edits() as edits, all_or_nothing(), as_defined(block):
            forward = block.ops
            reverse = kind(block, sources, set(blocked), Aliases(forward), edits, doomed=lambda root: False)
            found = reverse.run(targets, list(map(_seed, targets, seeds)))
            grads = apart([grad.cleared() if grad else None for grad in found], seeds, block._ops[len(forward) :])
    for source, value, grad in zip(sources, grads, found, strict=True):
        if value is not None and grad is not None:
            value.presence, value._scaling = grad.flags, scalings.get(source)
            block.program._has_presence |= bool(grad.flags)
    return grads


def _scalings_behind(outputs: Sequence[Value], sources: Sequence[Value]) -> dict[Value, Scaled]:
    """The scale of each source's gradient, if it comes through a scaled loss."""
    losses = [(x.loss_scaling, x) for x in _values_behind(outputs, past_losses=False) if x.loss_scaling is not None]
    if len({scaling for scaling, _ in losses}) == 1:
        return dict.fromkeys(sources, losses[0][0])
    return scalings_of(sources, [(scaling, _values_behind([loss], past_losses=True)) for scaling, loss in losses])


def _values_behind(values: Sequence[Value], *, past_losses: bool) -> set[Value]:
    stack, seen = list(values), set(values)
    while stack:
        value = stack.pop()
        is_open = (value._tracked or isinstance(value.type, tuple)) and (past_losses or value.loss_scaling is None)
        if value.op is not None and is_open:
            yields = [source for result, source in passed_on(value.op) if result is value]
            earlier = {*value.op.operands_source(), *yields} - seen
            seen |= earlier
            stack += earlier
    return seen


@contextlib.contextmanager
def building_gradients(block: Block, *, create_graph: bool) -> Iterator[None]:
    recording = enable_grad() if create_graph else no_grad()
    with program_guard(block.program), appending_to(block), recording, differentiating(None):
        yield


def _seed(target: Value, seed: Tensor | Value | None) -> Gradient:
    value = roles.full_like(target, 1.0) if seed is None else adopt(seed)
    return Gradient(value, () if seed is None else tuple(map(adopt, value.presence)))


@contextlib.contextmanager
def as_defined(block: Block) -> Iterator[None]:
    """Gradient rules mean each value itself, and not what an in-place reshape has made of it since."""
    moved = {
        x: x.successor for op in block.walk() for x in (*op._results, *op.operands_source()) if x.successor is not None
    }
    for value in moved:
        value.successor = None
    try:
        yield
    finally:
        for value, successor in moved.items():
            value.successor = successor


def apart(
    grads: Sequence[Value | None], seeds: Sequence[Tensor | Value | None], ops: Sequence[Operation]
) -> list[Value | None]:
    """Copy the gradients that share memory, as those of `a + b` do. The copy runs only if one is written or fetched.

    A transposed one is copied too. Its taker would do that anyway, but in a plan a product can write it in order.
    """
    aliases = Aliases(ops)
    taken = {aliases.root(adopt(seed)) for seed in seeds if seed is not None}

    def own(grad: Value) -> Value:
        is_shared = aliases.root(grad) in taken
        taken.add(aliases.root(grad))
        return roles.copy(grad) if is_shared or _is_transposed_product(grad) else grad

    return [None if grad is None else own(grad) for grad in grads]


def _is_transposed_product(value: Value) -> bool:
    view = value.op
    if not isinstance(view, SpecOp) or not view.definition.has_views or "IdentityTrait" in view.definition.traits:
        return False
    product = view.operand(0).source().op
    return isinstance(product, SpecOp) and "EpilogueTrait" in product.definition.traits
