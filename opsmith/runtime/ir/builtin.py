"""The operations that are structure and not computation: feeds, variables, constants and lists."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opsmith.runtime.core.meta import Meta
from opsmith.runtime.ir.core import Operation, Value, VerifyError, types_of
from opsmith.runtime.tensor import Tensor


class SourceOp(Operation):
    """Names memory that exists outside the program's run."""


class DataOp(SourceOp):
    """A value that is fed to each run."""

    op_name = "pd_op.data"

    def __init__(self, name: str, meta: Meta) -> None:
        super().__init__((), {"name": name, "shape": meta.shape, "dtype": meta.dtype}, [meta])
        self.feed_name = self.result(0).name = name


class StateOp(SourceOp):
    """Reads a variable of the scope, such as an optimizer's moment. In-place ops on it last beyond the run."""

    op_name = "builtin.state"
    key = "state_name"

    def __init__(self, name: str, meta: Meta, setter: SetStateOp | None = None) -> None:
        super().__init__((), {self.key: name}, [meta])
        self.setter = setter  # in the startup program
        self.variable = self.result(0).name = name
        self.result(0).persistable = True


class ParameterOp(StateOp):
    op_name = "builtin.parameter"
    key = "parameter_name"


class SetStateOp(Operation):
    """Gives a variable of the scope its value, in a startup program."""

    op_name = "builtin.set_state"
    key = StateOp.key

    def __init__(self, name: str, value: Value) -> None:
        super().__init__([value], {self.key: name}, ())
        self.variable = name

    def _has_effect(self) -> bool:
        return True


class SetParameterOp(SetStateOp):
    op_name = "builtin.set_parameter"
    key = ParameterOp.key


class TensorOp(SourceOp):
    """An eager tensor, by reference: each run sees its current elements. A parameter is shown as one."""

    op_name = "builtin.tensor"
    is_steady = False  # see `mark_steady_weights`

    def __init__(self, tensor: Tensor) -> None:
        is_parameter = hasattr(tensor, "trainable")
        super().__init__((), {ParameterOp.key: tensor.name} if is_parameter else {}, [tensor.meta])
        self.tensor, self.op_name = tensor, ParameterOp.op_name if is_parameter else TensorOp.op_name
        self.result(0)._tracked = tensor._tracked

    def describe(self) -> str:
        name = self.tensor._name
        return f"the tensor {name!r}" if name else f"a captured {self.tensor.meta} tensor"


class ConstantOp(SourceOp):
    """Elements that are known when the program is built, and that no op writes."""

    op_name = "builtin.constant"

    def __init__(self, tensor: Tensor) -> None:
        super().__init__((), {}, [tensor.meta])
        self.tensor = tensor

    def attrs(self) -> dict[str, Any]:
        return {"value": self.tensor.numpy().reshape(-1).tolist()}


class ShapeOp(SourceOp):
    """Stands in for an operand of which only the shape and dtype are read, so that the real one need not exist."""

    op_name = "builtin.shape_only"

    def __init__(self, meta: Meta) -> None:
        super().__init__((), {}, [meta])


class CombineOp(Operation):
    """Makes one list operand out of several values."""

    op_name = "builtin.combine"

    def __init__(self, values: Sequence[Value]) -> None:
        super().__init__(values, {}, [tuple(types_of(values))])  # type: ignore[arg-type]

    def verify(self) -> None:
        items = types_of(self.operands_source())
        if self.result(0).type != tuple(items) or not all(isinstance(item, Meta) for item in items):
            raise VerifyError(f"{self.op_name}: the result's type does not list the operands, or one is no tensor")


class SplitOp(Operation):
    """Gives each item of a list result a value of its own."""

    op_name = "builtin.split"

    def __init__(self, values: Value) -> None:
        if not isinstance(values.type, tuple):
            raise VerifyError(f"{self.op_name}: the operand must be a list")
        super().__init__([values], {}, values.type)

    def verify(self) -> None:
        if self.operand(0).source().type != tuple(types_of(self.results())):
            raise VerifyError(f"{self.op_name}: the operand's type does not list the results' types")


class HostOp(Operation):
    """Calls a Python function with its operands as tensors, each time that it is reached."""

    op_name = "builtin.host"

    def __init__(self, function: Any, values: Sequence[Value]) -> None:
        super().__init__(values, {}, ())
        self.function = function

    def _has_effect(self) -> bool:
        return True


def unpack(value: Value) -> Any:
    """A value as a binding sees it: None if it is null, and its items if it is a list."""
    if not isinstance(value.type, tuple):
        return value if value.initialized() else None
    if isinstance(value.op, CombineOp):
        return value.op.operands_source()
    split = next((op for op in value.all_used_ops() if isinstance(op, SplitOp)), None)
    return [Value(item) for item in value.type] if split is None else split.results()


class FetchOp(Operation):
    """Ends the copy of a program that is about to run, and gives the values that its caller wants."""

    op_name = "builtin.fetch"

    def __init__(self, values: Sequence[Value]) -> None:
        super().__init__(values, {}, ())

    def _has_effect(self) -> bool:
        return True
