"""The operations that are structure and not computation: feeds, variables and lists."""

from __future__ import annotations

from collections.abc import Sequence

from opsmith.runtime.ir.core import Operation, Value, VerifyError
from opsmith.runtime.meta import Meta
from opsmith.runtime.tensor import Tensor


class DataOp(Operation):
    """A value that is fed to each run."""

    op_name = "pd_op.data"

    def __init__(self, name: str, meta: Meta) -> None:
        super().__init__((), {"name": name, "shape": meta.shape, "dtype": meta.dtype}, [meta])
        self.feed_name = self.result(0).name = name


class StateOp(Operation):
    """Reads a variable of the scope, such as an optimizer's moment. In-place ops on it last beyond the run."""

    op_name = "builtin.state"
    key = "state_name"

    def __init__(self, name: str, meta: Meta) -> None:
        super().__init__((), {self.key: name}, [meta])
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


class SetParameterOp(SetStateOp):
    op_name = "builtin.set_parameter"
    key = ParameterOp.key


class TensorOp(Operation):
    """An eager tensor, by reference: each run sees its current elements."""

    op_name = "builtin.tensor"

    def __init__(self, tensor: Tensor) -> None:
        super().__init__((), {}, [tensor.meta])
        self.tensor = tensor
        self.result(0)._tracked = tensor._tracked


class CombineOp(Operation):
    """Makes one list operand out of several values."""

    op_name = "builtin.combine"

    def __init__(self, values: Sequence[Value]) -> None:
        super().__init__(values, {}, [tuple(value.meta for value in values)])

    def verify(self) -> None:
        if self.result(0).type != tuple(value.type for value in self.operands_source()):
            raise VerifyError(f"{self.op_name}: the result's type does not list the operands' types")


class SplitOp(Operation):
    """Gives each item of a list result a value of its own."""

    op_name = "builtin.split"

    def __init__(self, values: Value) -> None:
        assert isinstance(values.type, tuple)
        super().__init__([values], {}, values.type)

    def verify(self) -> None:
        if self.operand(0).source().type != tuple(value.type for value in self.results()):
            raise VerifyError(f"{self.op_name}: the operand's type does not list the results' types")


def unpack(value: Value) -> Value | list[Value] | None:
    """A value as a binding sees it: None if it is null, and its items if it is a list."""
    if not isinstance(value.type, tuple):
        return value if value.initialized() else None
    if isinstance(maker := value.get_defining_op(), CombineOp):
        return maker.operands_source()
    return next(use.owner() for use in value.uses if isinstance(use.owner(), SplitOp)).results()
