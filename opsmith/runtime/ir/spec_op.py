"""The base of the generated IR op classes: it builds and verifies an operation from the op's definition."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import Any, ClassVar

from opsmith.runtime import dtypes
from opsmith.runtime.autograd.node import GradNode, flatten
from opsmith.runtime.inference import infer
from opsmith.runtime.ir.builder import adopt, all_or_nothing, emit
from opsmith.runtime.ir.builtin import CombineOp, SplitOp, unpack
from opsmith.runtime.ir.core import Operation, Type, Value, VerifyError, show_type
from opsmith.runtime.meta import UNKNOWN
from opsmith.runtime.mode import mode
from opsmith.runtime.op import Attribute, Op, is_symbolic
from opsmith.runtime.roles import roles
from opsmith.runtime.tensor import TensorBase

_CONSTANT_DTYPES = {bool: dtypes.bool_, int: dtypes.int64, float: dtypes.float64}


class OperandField:
    """An operand as a binding takes it: a Value, a list of them, None, or an attribute's constant."""

    def __init__(self, index: int) -> None:
        self.index = index

    def __get__(self, op: Operation | None, _: object = None) -> Any:
        return self if op is None else _as_argument(op.operand(self.index).source())


class AttributeField:
    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, op: Operation | None, _: object = None) -> Any:
        return self if op is None else op._attributes[self.name]


class ResultField:
    def __init__(self, index: int) -> None:
        self.index = index

    def __get__(self, op: Operation | None, _: object = None) -> Any:
        return self if op is None else unpack(op.result(self.index))


def _as_argument(value: Value) -> Any:
    return unpack(value) if value.constant is None else value.constant


class SpecOp(Operation):
    """Operands are the tensor inputs, then the attributes that op_compat.yaml makes operands."""

    definition: ClassVar[Op]
    grad_node: ClassVar[type[GradNode] | None] = None
    derived: ClassVar[bool] = False

    @classmethod
    def append(cls, *arguments: Any) -> Any:
        """Add this op to the current program, and return its results as the eager call would."""
        op, count = cls.definition, len(cls.definition.inputs)
        arguments = op.check(*arguments)
        with all_or_nothing():
            operands = [
                cls._tensor_operand(spec.name, value) for spec, value in zip(op.inputs, arguments, strict=False)
            ]
            attributes = {}
            for spec, value in zip(op.attributes, arguments[count:], strict=True):
                if spec.operand:
                    operands.append(_attribute_operand(spec, value))
                elif is_symbolic(value):
                    raise TypeError(
                        f"{op.name}: argument {spec.name!r} must be known when the program is built, "
                        "unless op_compat.yaml gives it support_tensor"
                    )
                else:
                    attributes[spec.name] = value
            self = emit(cls(operands, attributes, cls._result_types(operands, attributes)))
        for result in self._results:
            if isinstance(result.type, tuple):
                emit(SplitOp(result))
        results = list(map(unpack, self._results))
        if mode.grad_enabled and "ForwardOnlyTrait" not in op.traits:
            tracked = any(isinstance(value, Value) and value._tracked for value in flatten(self.arguments()))
            for value in filter(lambda value: value is not None, flatten(results)):
                value.stop_gradient = not tracked
        return op.returned(results)

    @classmethod
    def run_eagerly(cls, *arguments: Any) -> Any:
        bindings = importlib.import_module(f"{cls.definition.library.package}._C_ops")
        return getattr(bindings, cls.op_name.partition(".")[2])(*arguments)

    @classmethod
    def _tensor_operand(cls, name: str, value: Any) -> Value:
        try:
            if isinstance(value, (list, tuple)):
                return emit(CombineOp(list(map(adopt, value)))).result(0) if value else Value(None)
            return Value(None) if value is None else adopt(value)
        except ValueError as error:
            raise ValueError(f"{cls.definition.name}: argument {name!r}: {error}") from None

    @classmethod
    def _in_order(cls, operands: Sequence[Any], attributes: dict[str, Any]) -> list[Any]:
        op = cls.definition
        extra = iter(operands[len(op.inputs) :])
        return [*operands[: len(op.inputs)], *(next(extra) if a.operand else attributes[a.name] for a in op.attributes)]

    @classmethod
    def _result_types(cls, operands: Sequence[Value], attributes: dict[str, Any]) -> list[Type]:
        op, count = cls.definition, len(cls.definition.inputs)
        kinds = [list(value.type) if isinstance(value.type, tuple) else value.type for value in operands[:count]]
        arguments = cls._in_order([*kinds, *operands[count:]], attributes)
        for position, spec in enumerate(op.attributes, count):
            if spec.operand:
                arguments[position] = _as_far_as_known(op, spec, arguments[position])
        outputs = infer(op, arguments, inplace=cls.inplace).outputs
        if cls.inplace:
            pairs = zip(op.outputs, op.targets, outputs, strict=True)
            outputs = [new if at is None or spec.view else arguments[at] for spec, at, new in pairs]
        wanted = arguments[-1] if op.selective else [True] * len(outputs)
        return [
            (tuple(m) if isinstance(m, list) else m) if keep else None for m, keep in zip(outputs, wanted, strict=True)
        ]

    def arguments(self) -> list[Any]:
        """The call that this operation stands for."""
        return self._in_order(list(map(_as_argument, self.operands_source())), self._attributes)

    def saved(self) -> tuple[Any, ...]:
        """What `grad_node.backward` takes from the forward op."""
        return ()

    def verify(self) -> None:
        op, operands = self.definition, self.operands_source()
        expected = len(op.inputs) + sum(attribute.operand for attribute in op.attributes)
        names = [attribute.name for attribute in op.attributes if not attribute.operand]
        if len(operands) != expected:
            raise VerifyError(f"{self.op_name}: expected {expected} operands, got {len(operands)}")
        if sorted(self._attributes) != sorted(names):
            raise VerifyError(f"{self.op_name}: expected the attributes {names}, got {list(self._attributes)}")
        try:
            op.check(*self.arguments())
            inferred = self._result_types(operands, self._attributes)
        except (TypeError, ValueError) as error:
            raise VerifyError(str(error)) from None
        if inferred != [result.type for result in self._results]:
            have, want = (", ".join(map(show_type, kinds)) for kinds in ([r.type for r in self._results], inferred))
            raise VerifyError(f"{self.op_name}: the results are {have}, but should be {want}")


def _attribute_operand(spec: Attribute, value: Any) -> Any:
    if isinstance(value, TensorBase):
        return adopt(value)  # type: ignore[arg-type]
    if is_symbolic(value):
        items = [item if isinstance(item, TensorBase) else roles.full((), item, dtypes.int64) for item in value]
        return roles.stack([roles.cast(item, dtypes.int64) for item in items])
    operand = (
        roles.int_array(value) if spec.type == "IntArray" else roles.full((1,), value, _CONSTANT_DTYPES[type(value)])
    )
    operand.constant = value
    return operand


def _as_far_as_known(op: Op, spec: Attribute, operand: Value) -> Any:
    if operand.constant is not None:
        return operand.constant
    if spec.type == "IntArray" and operand.dtype.kind == "int" and operand.size >= 0:
        return (UNKNOWN,) * operand.size
    if spec.type == "Scalar" and operand.size == 1:
        return UNKNOWN
    wanted = "integers, of a known count" if spec.type == "IntArray" else "one element"
    raise ValueError(f"{op.name}: argument {spec.name!r} must hold {wanted}, got {operand.meta}")
