"""Folds a bias and a rectifier into the matrix product or convolution before them."""

from __future__ import annotations

from opsmith.runtime.ir.aliases import Aliases
from opsmith.runtime.ir.bundles import EpilogueOp
from opsmith.runtime.ir.core import Program
from opsmith.runtime.ir.passes.order import Order, is_plain, open_blocks
from opsmith.runtime.ir.spec_op import SpecOp


def fuse_epilogues(program: Program) -> None:
    """An op with the EpilogueTrait takes a following op with the BiasTrait, and then one with the RectifierTrait."""
    aliases = Aliases(program.global_block().ops)
    for block in open_blocks(program.global_block()):
        order, chains, taken = Order(block, aliases), [], set[SpecOp]()
        for op in block._ops:
            if not (isinstance(op, SpecOp) and "EpilogueTrait" in op.definition.traits and is_plain(op)):
                continue
            chain = [op]
            for trait in ("BiasTrait", "RectifierTrait"):
                result = chain[-1].result(0)
                (user,) = result.all_used_ops() if len(result.uses) == 1 else (None,)
                if not (isinstance(user, SpecOp) and trait in user.definition.traits and user.block is block):
                    continue
                same = user.result(0).type == result.type and all(x.dtype is result.dtype for x in user._inputs())
                if same and user not in taken and is_plain(user) and order.can_sink(chain, user):
                    chain.append(user)
            if len(chain) > 1:
                chains.append(chain)
                taken.update(chain)
        order.bundle(EpilogueOp, chains)
