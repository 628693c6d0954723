"""Fuses chains of elementwise ops, a user's as much as the built-in ones, into one kernel."""

from __future__ import annotations

from opsmith.runtime.core.meta import Meta
from opsmith.runtime.ir.aliases import Aliases
from opsmith.runtime.ir.bundles import FusedOp
from opsmith.runtime.ir.core import Operation, Program
from opsmith.runtime.ir.passes.order import Order, is_plain, open_blocks
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.plans.marks import Elementwise

_LONGEST_CHAIN = 24  # beyond this, registers spill and compiling takes long


def fuse_elementwise(program: Program) -> None:
    aliases = Aliases(program.global_block().ops)
    for block in open_blocks(program.global_block()):
        order = Order(block, aliases)
        chains: dict[Operation | None, list[SpecOp]] = {}
        for op in block._ops:
            if not (isinstance(op, SpecOp) and (kind := _kind(op))):
                continue
            chain = [op]
            for earlier in (chains.get(value.op) for value in op.operands_source()):
                if not earlier or earlier[0] in chain or len(chain) + len(earlier) > _LONGEST_CHAIN:
                    continue
                if _kind(earlier[0]) == kind and order.can_sink(earlier + chain[:-1], op):
                    chain = sorted(earlier + chain, key=order.position.__getitem__)
            chains.update(dict.fromkeys(chain, chain))
        order.bundle(FusedOp, [chain for op, chain in chains.items() if op is chain[-1] and len(chain) > 1])


def _kind(op: SpecOp) -> tuple[object, ...] | None:
    """The shape and float type that an op sweeps; None if it cannot be fused.

    Half precision is left out because each op rounds its result, and integers because each wraps.
    """
    if not is_plain(op) or not isinstance(op.definition.implementation()[0], Elementwise):
        return None
    if any(isinstance(value, str) for value in op._attributes.values()):
        return None
    tensors = op.operands_source()[: len(op.definition.inputs)]
    inputs, results = ([v.type for v in side if isinstance(v.type, Meta)] for side in (tensors, op._results))
    floats = {meta.dtype for meta in inputs + results if meta.dtype.kind != "bool"}
    if len(floats) != 1 or not floats <= {"float32", "float64"} or len({meta.shape for meta in results}) != 1:
        return None
    return results[0].shape, *floats
