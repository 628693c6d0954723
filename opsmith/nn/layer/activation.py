"""Activation layers. Those with no logic of their own are generated from their ops' specs."""

from __future__ import annotations

from typing import Literal

from opsmith import _C_ops
from opsmith.nn.functional import activation as F
from opsmith.nn.layer.generated import (
    ELU,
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
from opsmith.runtime.tensor import Tensor

__all__ = [
    "ELU",
    "GELU",
    "SELU",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "LeakyReLU",
    "LogSigmoid",
    "LogSoftmax",
    "Mish",
    "ReLU",
    "ReLU6",
    "Sigmoid",
    "Silu",
    "Softmax",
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
