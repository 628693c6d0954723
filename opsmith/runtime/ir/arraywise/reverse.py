"""The backward pass of a body, in which zero times infinity is zero.

In `np.where(x > 0, np.log(x), 0)` or `x / np.maximum(norm, 1e-12)`, a gradient of zero meets a slope that is infinite
or NaN. The chain rule alone would give NaN for an element that has no part in the result.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from opsmith.runtime.core.lists import flatten
from opsmith.runtime.core.mode import mode
from opsmith.runtime.core.roles import roles
from opsmith.runtime.ir.aliases import reads_only_shape
from opsmith.runtime.ir.arraywise.front_end import front_end
from opsmith.runtime.ir.builder import adopt, current_block
from opsmith.runtime.ir.core import Operation, Value
from opsmith.runtime.ir.gradients.reverse import Reverse
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.plans.marks import Elementwise

Floats = np.ndarray[tuple[int, ...], np.dtype[np.floating]]


class BodyReverse(Reverse):
    def rule(self, op: SpecOp, flat_grads: list[Value | None], flat_wanted: list[bool]) -> list[Value | None]:
        if any(x is not None and x.dtype.is_complex for x in flatten([*op._inputs(), *op._outputs()])):
            return self._through_complex(op, flat_grads, flat_wanted)
        if _has_shared_divisor(op) and flat_wanted[1] and not mode.grad_enabled:
            return _quotient_gradients(*op._inputs(), *flat_grads)
        if not isinstance(op.definition.implementation()[0], Elementwise):
            return super().rule(op, flat_grads, flat_wanted)
        # A result at a time, as one may be masked out where another is not.
        parts = [self._through(op, at, seed, flat_wanted) for at, seed in enumerate(flat_grads) if seed is not None]
        terms = ([grad for grad in grads if grad is not None] for grads in zip(*parts, strict=True))
        return [functools.reduce(roles.add, grads) if grads else None for grads in terms]

    def _through_complex(self, op: SpecOp, seeds: list[Value | None], wanted: list[bool]) -> list[Value | None]:
        """A complex slope is no single factor, so only a last order is cleared where its seed is zero."""
        found = super().rule(op, seeds, wanted)
        is_swept = isinstance(op.definition.implementation()[0], Elementwise)
        if mode.grad_enabled or not (is_swept and self._has_masks and len(seeds) == 1 and seeds[0] is not None):
            return found
        seed, call = seeds[0], front_end().call_body
        return [call(_cleared, [x, seed]) if x is not None and x.shape == seed.shape else x for x in found]

    def _through(self, op: SpecOp, position: int, seed: Value, wanted: list[bool]) -> list[Value | None]:
        """The gradients that come from one result of an elementwise op."""

        def gradients(seed: Value) -> list[Value | None]:
            seeds = [seed if at == position else None for at in range(len(flatten(op._outputs())))]
            return Reverse.rule(self, op, seeds, wanted)

        ops, call = current_block()._ops, front_end().call_body
        start = len(ops)
        found = gradients(seed)
        if not self._may_have_infinite_slope(op, ops[start:]):
            return found
        clear = _along_slope if mode.grad_enabled else _cleared
        given = gradients(adopt(roles.full_like(seed, 1))) if mode.grad_enabled else found
        return [
            call(clear, [x, seed]) if grad is not None and grad.shape == seed.shape else grad
            for grad, x in zip(found, given, strict=True)
        ]

    def _may_have_infinite_slope(self, op: SpecOp, gradient: Sequence[Operation]) -> bool:
        values = [x for x in flatten([*op._inputs(), *op._outputs()]) if x is not None and x.dtype.kind == "float"]
        readers = {use.owner() for x in values for use in x.uses if not reads_only_shape(use)}
        if readers.isdisjoint(gradient):  # as for a sum
            return False
        # A product, whose gradient is products, has an infinite slope only if its result is not finite either.
        is_product = all(type(part) is type(op) for part in gradient)
        return self._has_masks or not is_product

    @functools.cached_property
    def _has_masks(self) -> bool:
        ops = self.block.program.global_block().walk()
        return any(isinstance(op, SpecOp) and op.definition.name == roles.select.__name__ for op in ops)


def _has_shared_divisor(op: SpecOp) -> bool:
    if "QuotientTrait" not in op.definition.traits:
        return False
    x, y = op._inputs()
    return x.type == op.result(0).type and x.dtype is y.dtype and 0 < y.size < x.size


def _quotient_gradients(x: Value, y: Value, seed: Value | None) -> list[Value | None]:
    """The divisor's gradient is summed before it is divided, which leaves one division an element in place of three."""
    call = front_end().call_body
    x_grad = call(lambda seed, y: _cleared(seed / y, seed), [seed, y])
    total = roles.reduce_as(call(lambda x_grad, x: _cleared(x_grad * x, x_grad), [x_grad, x]), y)
    return [x_grad, call(lambda total, y: _cleared(-total / y, total), [total, y])]


def _cleared(grad: Floats, seed: Floats) -> Floats:
    return np.where(seed == 0, 0, grad)


def _along_slope(slope: Floats, seed: Floats) -> Floats:
    """For a gradient that is differentiated again: a seed of zero masks the slope's gradient, but has one itself."""
    return np.where((seed == 0) & ~np.isfinite(slope), 0, seed * slope)
