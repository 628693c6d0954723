"""Copies part of a program for inputs of known shapes, so that passes work on a copy, and with real sizes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from opsmith.runtime.backend import Place
from opsmith.runtime.core.lists import flatten
from opsmith.runtime.core.meta import MAX_RANK, Meta
from opsmith.runtime.eager.placement import copy_to_device, move_in_place
from opsmith.runtime.ir.aliases import Aliases
from opsmith.runtime.ir.builtin import (
    CombineOp,
    ConstantOp,
    DataOp,
    FetchOp,
    SetStateOp,
    SourceOp,
    SplitOp,
    StateOp,
    TensorOp,
)
from opsmith.runtime.ir.clone import PartCloner
from opsmith.runtime.ir.control import IfOp
from opsmith.runtime.ir.core import Block, Operation, Program, Type, Value
from opsmith.runtime.ir.passes.folding import evaluate
from opsmith.runtime.ir.scan import ScanOp, argument_types
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.tensor import Tensor


class Specializer(PartCloner):
    """`inputs` become feeds of the given types, `variables` fill in for the scope, and every type is inferred anew.

    The copy is bound to `backend`, and so must be every tensor that it holds.
    """

    def __init__(
        self, ops: Sequence[Operation], inputs: Mapping[Value, Type], variables: Mapping[str, Tensor], backend: str
    ) -> None:
        super().__init__()
        self.program._bind_to(backend, "this run")
        self._aliases, self._variables = Aliases(ops), variables
        self._assigned: dict[str, Value] = {}
        self._known: dict[Value, Tensor] = {}  # small integers that follow from shapes alone
        top = self.program.global_block()
        for index, (value, kind) in enumerate(inputs.items()):
            feed = DataOp(str(index), Meta((), "bool"))
            feed.result(0).type, feed._attributes = kind, {"name": str(index)}
            top.append(feed)
            self.link([value], feed._results)
        self.copy_ops(
            [op for op in ops if not (op._results and op._results[0] in inputs and isinstance(op, SourceOp))], top
        )

    def fetching(self, outputs: Sequence[Value]) -> Program:
        self.program.global_block().append(FetchOp([self._mapped(value) for value in outputs]))
        return self.program

    def copy_op(self, op: Operation, into: Block) -> None:
        if isinstance(op, SetStateOp):
            self._assigned[op.variable] = self._mapped(op.operand(0).source())
        elif isinstance(op, StateOp) and op.variable in self._assigned:
            self.values[op.result(0)] = self._assigned[op.variable]
        elif isinstance(op, StateOp):
            self.program._bind_to(self._variables[op.variable]._layout.backend, f"the variable {op.variable!r}")
            self.add(op, TensorOp(self._variables[op.variable]), into)
        elif isinstance(op, ConstantOp):
            self.add(op, ConstantOp(copy_to_device(op.tensor, self.program._backend)), into)
        elif isinstance(op, ScanOp):
            operands = self.operands_of(op)
            body = self.copy_region(op.body, into, argument_types(operands, op.states))
            self.add(op, ScanOp(operands, body, states=op.states, reverse=op.reverse), into)
        else:
            self._check_place(op)
            operands, regions = self.operands_of(op), self.regions_of(op, into)
            self.add(op, self._retyped(op, operands, regions, into), into)
            if isinstance(op, SpecOp):
                self._follow_sizes(op, into._ops[-1])

    def _check_place(self, op: Operation) -> None:
        if isinstance(op, TensorOp):
            if op.tensor._follows:
                move_in_place(op.tensor, self.program._backend)
            self.program._bind_to(op.tensor._layout.backend, op.describe())
        for name, value in op._attributes.items():
            if isinstance(value, Place):
                self.program._bind_to(value, f"argument {name!r} of {op.op_name}")

    def _retyped(self, op: Operation, operands: list[Value], regions: list[Block], into: Block) -> Operation:
        if isinstance(op, (CombineOp, SplitOp)):
            return CombineOp(operands) if isinstance(op, CombineOp) else SplitOp(operands[0])
        if isinstance(op, IfOp):
            return IfOp(operands[0], *regions)
        twin = self.twin(op, operands, regions)
        changed = any(
            (a.type, a.constant) != (b.type, b.constant) for a, b in zip(op.operands_source(), operands, strict=True)
        )
        if isinstance(op, SpecOp) and (changed or any(isinstance(x.type, tuple) for x in operands)):
            try:
                for result, kind in zip(twin._results, op._result_types(operands, op._attributes), strict=True):
                    result.type = kind
            except (ValueError, IndexError):
                if into.parent is None:  # or else it is an error only if the region is ever entered
                    raise
        return twin

    def _follow_sizes(self, op: SpecOp, twin: Operation) -> None:
        result = twin._results[0] if len(twin._results) == 1 else None
        if result is None or result.constant is not None or not isinstance(result.type, Meta):
            return
        is_sizes = result.dtype.kind == "int" and result.ndim <= 1 and 0 <= result.size <= MAX_RANK
        if is_sizes and isinstance(twin, SpecOp) and not any(map(self._aliases.is_written, flatten(op._outputs()))):
            for tensor in evaluate(twin, self._known, "cpu") or ():  # sizes are the host's business
                self._known[result] = tensor
                result.constant = tuple(tensor.numpy().reshape(-1).tolist())
