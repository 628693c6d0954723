"""A gradient that Python code states for one operation, as a PyLayer's `backward` does."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from opsmith.runtime.core.mode import casting, enable_grad, mode
from opsmith.runtime.ir.builder import adopt, appending_to, current_block, emit
from opsmith.runtime.ir.clone import Cloner
from opsmith.runtime.ir.control import YieldOp, discard, new_region
from opsmith.runtime.ir.core import Value, types_of
from opsmith.runtime.ir.spec_op import SpecOp


class StatedGradient:
    """The ops that `build(outputs, their gradients)` appends, kept apart until a backward pass copies them in.

    They are built along with the forward pass, so that `to_static` converts and guards that code like the rest.
    """

    def __init__(
        self, outputs: Sequence[Value], build: Callable[[list[Value], list[Value]], Sequence[Value | None]]
    ) -> None:
        region = new_region(types_of(outputs) * 2)
        self._arguments = region.args()
        for argument in self._arguments:
            argument.stop_gradient = False  # a gradient may be differentiated again
        try:
            with appending_to(region), enable_grad(), casting(None):
                grads = build(self._arguments[: len(outputs)], self._arguments[len(outputs) :])
                self._grads = [None if grad is None else adopt(grad) for grad in grads]
                emit(YieldOp([grad for grad in self._grads if grad is not None]))
            self._ops, self.reads = region.ops[:-1], region.free_values()
        finally:
            discard(region)

    def append(self, operands: Sequence[Value], outputs: Sequence[Value], grads: Sequence[Value]) -> list[Value | None]:
        """The gradient for each operand. Those that have one come first, and then what stands for `reads`."""
        cloner, block = Cloner(), current_block()
        cloner.program, start = block.program, len(block._ops)
        given = [*operands[len(self._grads) :], *outputs, *grads]
        cloner.values = dict(zip([*self.reads, *self._arguments], given, strict=True))
        cloner.copy_ops(self._ops, block)
        for outer in block._ops[start:]:
            for op in (outer, *(op for inner in outer._blocks for op in inner.walk())):
                if isinstance(op, SpecOp):
                    op._records, op._gradient_of = op._records and mode.grad_enabled, mode.gradient_of
                for result in op._results:
                    result._tracked &= mode.grad_enabled
        return [None if grad is None else cloner.values[grad] for grad in self._grads] + [None] * len(self.reads)
