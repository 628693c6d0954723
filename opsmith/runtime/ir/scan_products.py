"""The matrix products in a scan's step whose one operand, a weight, is the same in every turn.

One product for all turns is several times faster than one in each, above all for the weight's gradient. An op with the
MatrixProductTrait takes `(x, y, transpose_x, transpose_y)` and broadcasts leading axes.
"""

from __future__ import annotations

from dataclasses import dataclass

from opsmith.runtime.ir.core import Block, Value
from opsmith.runtime.ir.spec_op import SpecOp

_WIDEST = 8  # times what a turn is given. A scan that makes more, such as logits, may be there to save that memory.


@dataclass(frozen=True)
class WeightProduct:
    """`rows @ weight`, or `rows @ weight.T`."""

    op: SpecOp
    weight_at: int  # among the operands
    is_transposed: bool

    @property
    def weight(self) -> Value:
        return self.op.operand(self.weight_at).source()

    @property
    def rows(self) -> Value:
        return self.op.operand(1 - self.weight_at).source()

    def for_all_turns(self, rows: Value, weight: Value) -> Value:
        """The stacked results, given the stacked rows."""
        result: Value = type(self.op).append(rows, weight, False, self.is_transposed)
        return result

    def weight_gradient(self, rows: Value, weight: Value, grad: Value) -> Value:
        """Its sum over the turns, given the stacked rows and gradients of the result."""
        whole = self.for_all_turns(rows, weight).op  # which nothing uses, so that it never runs
        assert isinstance(whole, SpecOp)
        assert whole.grad_node is not None
        result: Value = whole.grad_node.backward((False, True), *whole.saved(), grad)[1]
        return result


def products(body: Block) -> list[SpecOp]:
    """Those whose operands and results are small enough to be stacked."""
    found = [op for op in body._ops if isinstance(op, SpecOp) and "MatrixProductTrait" in op.definition.traits]
    return [op for op in found if op.result(0).uses and _is_small(op.result(0), body)]


def weight_products(body: Block) -> list[WeightProduct]:
    found = []
    for op in products(body):
        x, y, transpose_x, transpose_y = op.arguments()
        if y.block is not body and y.ndim == 2 and not transpose_x and _is_small(x, body):
            found.append(WeightProduct(op, 1, transpose_y))
        elif x.block is not body and x.ndim == 2 and y.ndim == 1 and _is_small(y, body):
            found.append(WeightProduct(op, 0, not transpose_x))
    return found


def _is_small(value: Value, body: Block) -> bool:
    metas = [x.meta for x in (value, *body.args())]
    if not all(type(size) is int and size >= 0 for meta in metas for size in meta.shape):
        return False
    return metas[0].size <= _WIDEST * sum(meta.size for meta in metas[1:])
