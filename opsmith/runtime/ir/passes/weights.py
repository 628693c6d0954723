"""Finds the weights that a lowering may keep packed copies of."""

from __future__ import annotations

from opsmith.runtime.autograd.foreign_writes import shared
from opsmith.runtime.dtypes import float32
from opsmith.runtime.ir.aliases import Aliases
from opsmith.runtime.ir.builtin import DataOp, TensorOp
from opsmith.runtime.ir.core import Operation, Program
from opsmith.runtime.ir.spec_op import SpecOp

_FEWEST_FILTERS = 8  # in a group; with fewer, vectors are better laid along the pixels


def mark_steady_weights(program: Program) -> None:
    """A held tensor is steady if the program does not write it, and no other library holds its memory."""
    ops = program.global_block().ops
    if not program._keeps_copies or program._backend != "cpu":
        return
    if any(isinstance(op, SpecOp) and op._gradient_of for op in ops):  # an optimizer follows, in it or after it
        return
    aliases = Aliases(ops)
    if any(isinstance(op, DataOp) and aliases.is_written(op.result(0)) for op in ops):  # a feed may be a weight too
        return
    for op in ops:
        if isinstance(op, TensorOp):
            op.is_steady = not aliases.is_written(op.result(0)) and id(op.tensor._storage) not in shared


def is_steady_convolution(op: Operation) -> bool:
    """Whether it runs best on packed filters, with channels last."""
    if not (isinstance(op, SpecOp) and "ConvolutionTrait" in op.definition.traits):
        return False
    filters = op.operand(1).source()
    if not (isinstance(filters.op, TensorOp) and filters.op.is_steady and filters.dtype is float32):
        return False
    (count, channels, *_), groups = filters.shape, op._attributes["groups"]
    return bool(count >= _FEWEST_FILTERS * groups or (channels == 1 and count == groups >= _FEWEST_FILTERS))
