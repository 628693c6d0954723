"""Activation layers. Those with no logic of their own are generated from their ops' specs."""

from __future__ import annotations

from typing import Literal

from opsmith import _C_ops
from opsmith.nn.functional import activation as F
from opsmith.nn.initializer import Constant
from opsmith.nn.layer.generated import (
    ELU,
    GLU,
    SELU,
    Hardsigmoid,
    Hardswish,
    Hardtanh,
    LeakyReLU,
    LogSigmoid,
    Mish,
    ReLU,
    ReLU6,
    Sigmoid,
    Silu,
    Softplus,
    Swish,
    Tanh,
)
from opsmith.nn.layer.layers import Layer
from opsmith.nn.parameter import ParamAttrLike
from opsmith.runtime.tensor import Tensor

__all__ = [
    "ELU",
    "GELU",
    "GLU",
    "SELU",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "LeakyReLU",
    "LogSigmoid",
    "LogSoftmax",
    "Mish",
    "PReLU",
    "RReLU",
    "ReLU",
    "ReLU6",
    "Sigmoid",
    "Silu",
    "Softmax",
    "Softmax2D",
    "Softplus",
    "Swish",
    "Tanh",
]


class GELU(Layer):
    """x times the normal distribution function of x, or with `approximate` a tanh that is close to it."""

    def __init__(self, approximate: bool | Literal["none", "tanh"] = False, name: str | None = None) -> None:
        super().__init__(name)
        self.approximate = approximate

    def forward(self, x: Tensor) -> Tensor:
        return F.gelu(x, self.approximate)

    def extra_repr(self) -> str:
        return f"approximate={self.approximate!r}"


class PReLU(Layer):
    """`functional.prelu` with learned slopes, which start at `init`: one, or one for each channel."""

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        weight_attr: ParamAttrLike | None = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self._weight = self.create_parameter([num_parameters], weight_attr, default_initializer=Constant(init))
        self._num_parameters, self._init, self._weight_attr = num_parameters, init, weight_attr
        self.data_format = data_format

    def forward(self, x: Tensor) -> Tensor:
        return F.prelu(x, self._weight, self.data_format)


class RReLU(Layer):
    """See `functional.rrelu`."""

    def __init__(self, lower: float = 1.0 / 8.0, upper: float = 1.0 / 3.0, name: str | None = None) -> None:
        super().__init__(name)
        self._lower, self._upper = lower, upper

    def forward(self, x: Tensor) -> Tensor:
        return F.rrelu(x, self._lower, self._upper, self.training)

    def extra_repr(self) -> str:
        return f"lower={self._lower}, upper={self._upper}"


class Softmax2D(Layer):
    """The softmax over the channels of [channels, height, width], or of a batch of those."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim not in (3, 4):
            raise ValueError(f"Softmax2D: x must have 3 or 4 axes, got shape {x.shape}")
        return _C_ops.softmax(x, -3)


class _AlongAxis(Layer):
    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(name)
        self._axis = axis

    def extra_repr(self) -> str:
        return f"axis={self._axis}"


class Softmax(_AlongAxis):
    """`exp(x)`, scaled to add up to 1 along `axis`."""

    def forward(self, x: Tensor) -> Tensor:
        return _C_ops.softmax(x, self._axis)


class LogSoftmax(_AlongAxis):
    """The logarithm of `Softmax`."""

    def forward(self, x: Tensor) -> Tensor:
        return _C_ops.log_softmax(x, self._axis)


# A pickled layer names its module, which for these has always been this one.
for _name in __all__:
    globals()[_name].__module__ = __name__
