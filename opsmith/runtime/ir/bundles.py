"""The region ops that passes make. Each means just what its region does, and tells the lowering how to run it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from opsmith.runtime.ir.control import YieldOp, yielded
from opsmith.runtime.ir.core import Block, Operand, Operation, Value, VerifyError, types_of
from opsmith.runtime.ir.spec_op import SpecOp


class BundleOp(Operation):
    def __init__(self, body: Block) -> None:
        super().__init__((), {}, types_of(yielded(body)), [body])

    @classmethod
    def around(cls, ops: Sequence[Operation]) -> Self:
        """Move ops of one block into a new bundle, whose results replace theirs for all other users."""
        outer = ops[0].block
        assert outer is not None
        body = Block(outer.program, outer)
        body.replace_ops(ops)
        escaping: dict[Value, list[Operand]] = {}
        for value in (value for op in ops for value in op._results):
            if uses := [use for use in value.uses if use._owner.block is not body]:
                escaping[value] = uses
        body.append(YieldOp(list(escaping)))
        bundle = cls(body)
        for uses, result in zip(escaping.values(), bundle._results, strict=True):
            for use in uses:
                use.set_source(result)
        return bundle

    def members(self) -> list[SpecOp]:
        return [op for op in self._blocks[0]._ops if isinstance(op, SpecOp)]

    def verify(self) -> None:
        (body,) = self._blocks
        if (
            body.args()
            or types_of(yielded(body)) != types_of(self._results)
            or len(self.members()) != len(body._ops) - 1
        ):
            raise VerifyError(f"{self.op_name}: its region must hold only ops with a spec, and yield its results")


class EpilogueOp(BundleOp):
    """A product, and the ops after it that it applies to each tile before storing it."""

    op_name = "builtin.epilogue"


class GroupOp(BundleOp):
    """Independent in-place ops that run as one launch."""

    op_name = "builtin.group"
