"""Brings mixed precision to a program that is built already. Its values stay the same objects, with new dtypes."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from opsmith.runtime.core.lists import flatten
from opsmith.runtime.core.meta import Meta
from opsmith.runtime.core.mode import casting, enable_grad
from opsmith.runtime.core.roles import roles
from opsmith.runtime.dtypes import DType, float32
from opsmith.runtime.ir.aliases import Aliases
from opsmith.runtime.ir.builder import emit
from opsmith.runtime.ir.builtin import CombineOp, SplitOp, StateOp, TensorOp
from opsmith.runtime.ir.core import Operand, Operation, Program, Value, types_of
from opsmith.runtime.ir.gradients.backward import as_defined
from opsmith.runtime.ir.gradients.reverse import Edits
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.ops import autocast
from opsmith.runtime.planning.copying import converted


def lowerable_parameters(program: Program) -> list[Value]:
    """The float32 parameters that no op writes, wants in float32, or was given by an `auto_cast` block."""

    def pins(op: Operation, value: Value) -> bool:
        if not isinstance(op, SpecOp):
            return False
        return op._under_amp or any(
            x is value and spec.amp_keep for spec, x in zip(op.definition.inputs, op._inputs(), strict=True)
        )

    aliases = Aliases(program.global_block().ops)
    return [
        value
        for value in program.all_parameters()
        if value.dtype is float32 and not aliases.is_written(value)
        if not any(pins(op, value) for op in value.all_used_ops())
    ]


def store_as(parameters: Iterable[Value], dtype: DType) -> None:
    """Have these float32 parameters start out in `dtype`. Follow it with `recast` on the programs that read them."""
    for value in parameters:
        source = value.op
        if isinstance(source, TensorOp):
            source.tensor._rebind(converted(source.tensor, dtype))
        elif isinstance(source, StateOp) and source.setter is not None and source.setter.block is not None:
            startup, initial = source.setter.block.program, source.setter.operand(0)
            with Edits() as edits, casting(None):
                initial.set_source(edits.insert(source.setter, lambda: roles.cast(initial.source(), dtype)))  # noqa: B023
            if source.variable in startup._imports:
                recast(startup, {startup._imports[source.variable]: dtype})
        else:
            raise ValueError(f"{value.name!r} cannot become {dtype}, because its startup program is not known")


def recast(
    program: Program, sources: dict[Value, DType], policy: autocast.Policy | None = None, black: Collection[str] = ()
) -> None:
    """Give `sources` new dtypes, and cast as `policy` would have. Ops on a value named in `black` run in float32.

    With no policy, or where an op's dtypes are settled, its operands are cast back to what they were.
    """
    block = program.global_block()
    with Edits() as edits, as_defined(block), casting(None), enable_grad():
        rewriter = _Rewriter(edits, Aliases(block.ops), policy, frozenset(black))
        for value, dtype in sources.items():
            rewriter.retype(value, Meta(value.meta.shape, dtype))
        for op in list(block.walk()):
            rewriter.visit(op)


class _Rewriter:
    def __init__(self, edits: Edits, aliases: Aliases, policy: autocast.Policy | None, black: frozenset[str]) -> None:
        self.edits, self.aliases, self.policy, self.black = edits, aliases, policy, black
        self.was: dict[Value, DType] = {}

    def retype(self, value: Value, kind: Any) -> None:
        if isinstance(kind, Meta) and kind.dtype is not value.dtype:
            self.was[value] = value.dtype
        value.type = kind

    def visit(self, op: Operation) -> None:
        if isinstance(op, CombineOp):
            op.result(0).type = tuple(types_of(op.operands_source()))  # type: ignore[arg-type]
        elif isinstance(op, SplitOp):
            for result, kind in zip(op._results, op.operand(0).source().type, strict=True):  # type: ignore[arg-type]
                self.retype(result, kind)
        elif isinstance(op, SpecOp) and (casts := self.casts_for(op)) is not None:
            for position, dtype in casts:
                self.cast(op.operand(position), dtype)
            for result, kind in zip(op._results, op._result_types(op.operands_source(), op._attributes), strict=True):
                self.retype(result, kind)
        else:
            for operand in op.operands():
                self.cast(operand, None)

    def casts_for(self, op: SpecOp) -> list[tuple[int, DType]] | None:
        """None if the op has to run as it was built."""
        results = [x for x in flatten(op._outputs()) if x is not None]
        is_settled = op._under_amp or op.inplace or op._gradient_of or any(map(self.aliases.is_written, results))
        if self.policy is None or is_settled or any(x._name in self.black for x in (*op.operands_source(), *results)):
            return None
        kinds = autocast.input_dtypes(op.definition, op._inputs())
        dtype = self.policy.target(op.definition, kinds, op._wholes)
        return None if dtype is None and len(kinds) > 1 else autocast.casts_to(dtype, op.definition, kinds)

    def cast(self, operand: Operand, dtype: DType | None) -> None:
        """To `dtype`, or with None back to the dtype that the operand had."""
        source = operand.source()
        is_list = isinstance(source.op, CombineOp)
        items = source.get_defining_op().operands_source() if is_list else [source]
        wanted = [dtype or self.was.get(item) for item in items]

        def build() -> Any:
            pairs = zip(items, wanted, strict=True)
            cast = [
                x if to is None or x.dtype is to or x.dtype.kind != "float" else roles.cast(x, to) for x, to in pairs
            ]
            return emit(CombineOp(cast)).result(0) if is_list else cast[0]

        if any(wanted):
            operand.set_source(self.edits.insert(operand.owner(), build))
