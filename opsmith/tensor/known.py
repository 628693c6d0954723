"""Axes and counts that are given as tensors, to ops that need a number."""

from __future__ import annotations

from opsmith.runtime.core.lists import flatten
from opsmith.runtime.core.mode import handled_by
from opsmith.runtime.ir.aliases import Aliases
from opsmith.runtime.ir.builder import current_block
from opsmith.runtime.ir.builtin import TensorOp
from opsmith.runtime.ir.core import Value
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.tensor import Tensor, TensorBase


def plain(number: int | Tensor) -> int:
    """The integer in a tensor, or in a program's value that is made from constants. The op refuses anything else."""
    if not isinstance(number, TensorBase):
        return number
    if isinstance(number, Value):
        with handled_by(None):
            found = _computed(number, Aliases(current_block().ops))
            return number if found is None else found.__index__()
    return number.__index__()


def _computed(value: Value, aliases: Aliases) -> Tensor | None:
    from opsmith.runtime.ir.passes.folding import evaluate  # which keeps the passes out of start-up

    # A loop may write to an outer value after this use, and before the next turn's.
    if value.block is not current_block() or aliases.is_written(value):
        return None
    if isinstance(value.op, TensorOp):
        return value.op.tensor if value.op.tensor._follows and not value.is_floating_point() else None
    if not isinstance(value.op, SpecOp) or len(value.op._results) != 1:
        return None
    inputs = {x: _computed(x, aliases) for x in flatten(value.op._inputs()) if x is not None}
    results = evaluate(value.op, {x: tensor for x, tensor in inputs.items() if tensor is not None}, "cpu")
    return results[0] if results else None
