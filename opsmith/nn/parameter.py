"""Trainable tensors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias, cast

from opsmith.nn.initializer import Constant, Initializer, XavierUniform, global_initializers
from opsmith.regularizer import WeightDecayRegularizer
from opsmith.runtime.core import naming
from opsmith.runtime.dtypes import as_dtype
from opsmith.runtime.ir.builder import current_block, variable
from opsmith.runtime.ir.builtin import ParameterOp
from opsmith.runtime.ir.core import Block, Value
from opsmith.runtime.ops.argument_types import DTypeLike
from opsmith.runtime.options import CountedDict
from opsmith.runtime.tensor import Tensor, new_tensor
from opsmith.tensor.creation import to_tensor


class Parameter(Tensor):
    """A tensor that a Layer collects, and an optimizer updates."""

    __slots__ = ()
    is_distributed = False

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        data = to_tensor([]) if data is None else data
        if not isinstance(data, Tensor):
            raise TypeError(f"Parameter: data must be an eager Tensor, got {type(data).__name__}")
        return cast(Self, new_tensor(data._layout, data._storage, data._address, cls))

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        """A parameter on the memory of `data`, without its history."""
        self.name, self.persistable, self.trainable = naming.generate("parameter"), True, requires_grad
        self.optimize_attr, self.do_model_average = CountedDict(learning_rate=1.0), True

    @classmethod
    def from_tensor(cls, tensor: Tensor, trainable: bool = True) -> Self:
        return cls(tensor, trainable)

    def initialize(self) -> None:
        """It has its first values already, even if it was made under `LazyGuard`."""

    @property
    def block(self) -> Block:
        """The block that ops are appended to, as for a program's parameter."""
        return current_block()

    @property
    def trainable(self) -> bool:
        return not self.stop_gradient

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        self.stop_gradient = not trainable


def is_parameter(value: object) -> bool:
    if isinstance(value, Value):
        return value.persistable and isinstance(value.get_defining_op(), ParameterOp)
    return isinstance(value, Parameter)


@dataclass
class ParamAttr:
    """Options for one parameter. `learning_rate` multiplies the optimizer's, and `regularizer` replaces its decay."""

    name: str | None = None
    initializer: Initializer | None = None
    learning_rate: float = 1.0
    regularizer: WeightDecayRegularizer | None = None
    trainable: bool = True
    do_model_average: bool = True
    need_clip: bool = True

    @classmethod
    def of(cls, attr: object) -> ParamAttr:
        if attr is None or attr is True:
            return cls()
        if isinstance(attr, str):
            return cls(name=attr)
        if isinstance(attr, Initializer):
            return cls(initializer=attr)
        if not isinstance(attr, ParamAttr):
            raise TypeError(
                f"a parameter's attr must be a ParamAttr, a name or an Initializer, got {type(attr).__name__}"
            )
        return attr


# A parameter's options, or only its name or its initializer. False leaves the parameter out.
ParamAttrLike: TypeAlias = ParamAttr | str | Initializer | bool
# With `Any` for None, `layer.weight.shape` needs no check for a parameter that was left out.
ParameterOrNone: TypeAlias = Parameter | Any


def create_parameter(
    shape: Sequence[int],
    dtype: DTypeLike,
    name: str | None = None,
    attr: ParamAttrLike | None = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> ParameterOrNone:
    """A parameter, or None if `attr` is False. In a program it is set by the startup program."""
    if attr is False:
        return None
    attr, dtype = ParamAttr.of(attr), as_dtype(dtype)
    initializer = attr.initializer or global_initializers[bool(is_bias)] or default_initializer
    initializer = initializer or (Constant() if is_bias or not dtype.is_inexact else XavierUniform())
    if not isinstance(initializer, Initializer):
        raise TypeError(f"create_parameter: the initializer must be an Initializer, got {type(initializer).__name__}")
    name = attr.name or name or naming.generate("parameter")
    parameter = variable(name, lambda: initializer.make(list(shape), dtype), is_parameter=True)
    if isinstance(parameter, Tensor):
        parameter.__class__ = Parameter
    parameter.stop_gradient = not attr.trainable
    parameter.optimize_attr = CountedDict(learning_rate=attr.learning_rate)
    parameter.regularizer, parameter.need_clip = attr.regularizer, attr.need_clip
    parameter.do_model_average = attr.do_model_average
    return parameter
