"""Folds a bias, a rectifier and the like into the matrix product or convolution before them."""

from __future__ import annotations

from opsmith.runtime.ir.aliases import Aliases
from opsmith.runtime.ir.bundles import EpilogueOp
from opsmith.runtime.ir.core import Program
from opsmith.runtime.ir.passes.order import Order, is_plain, open_blocks
from opsmith.runtime.ir.passes.weights import is_steady_convolution
from opsmith.runtime.ir.spec_op import SpecOp

_SHORT = {"BiasTrait"}, {"RectifierTrait"}
_LONG = {"BiasTrait"}, {"BatchNormTrait"}, {"BiasTrait"}, {"RectifierTrait", "ClampTrait"}


def fuse_epilogues(program: Program) -> None:
    """An op with the EpilogueTrait takes a following op with the BiasTrait, and then one with the RectifierTrait.

    A convolution with steady filters also takes a batch norm with given statistics, a second addend, and a clamp.
    """
    aliases = Aliases(program.global_block().ops)
    for block in open_blocks(program.global_block()):
        order, chains, taken = Order(block, aliases), [], set[SpecOp]()
        for op in block._ops:
            if not (isinstance(op, SpecOp) and "EpilogueTrait" in op.definition.traits and is_plain(op)):
                continue
            chain = [op]
            is_packed = is_steady_convolution(op) and op._attributes["data_format"] == "NHWC"
            for traits in _LONG if is_packed else _SHORT:
                result = chain[-1].result(0)
                (user,) = result.all_used_ops() if len(result.uses) == 1 else (None,)
                if not (isinstance(user, SpecOp) and traits & set(user.definition.traits) and user.block is block):
                    continue
                if "BatchNormTrait" in traits and not _is_affine(user, chain):
                    continue
                same = user.result(0).type == result.type and all(
                    x.dtype is result.dtype for x in user._inputs() if x is not None
                )
                if same and user not in taken and is_plain(user) and order.can_sink(chain, user):
                    chain.append(user)
            if len(chain) > 1:
                chains.append(chain)
                taken.update(chain)
        order.bundle(EpilogueOp, chains)


def _is_affine(norm: SpecOp, chain: list[SpecOp]) -> bool:
    """Whether it only scales and shifts the channels of the chain's result."""
    attributes = norm._attributes
    is_alike = attributes["data_format"] == chain[0]._attributes["data_format"]
    is_alone = norm.operand(0).source() is chain[-1].result(0) and not any(x.uses for x in norm._results[1:])
    return bool(attributes["is_test"] and is_alike and is_alone)
