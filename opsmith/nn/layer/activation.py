"""Activation layers. Each applies the function of the same name in `nn.functional`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from opsmith import _C_ops
from opsmith.nn.functional import activation as F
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


class _Activation(Layer):
    """Passes its options, which are attributes, to `_function`."""

    _function: Callable[..., Tensor]
    _options: tuple[str, ...] = ()

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)

    def _keep(self, **options: object) -> None:
        vars(self).update(options, _options=tuple(options))

    def forward(self, x: Tensor) -> Tensor:
        if not self._options:
            return self._function(x)
        return self._function(x, *[getattr(self, option) for option in self._options])

    def extra_repr(self) -> str:
        return ", ".join(f"{option}={getattr(self, option)!r}" for option in self._options)


class ReLU(_Activation):
    """max(x, 0)."""

    _function = staticmethod(_C_ops.relu)


class ReLU6(_Activation):
    """min(max(x, 0), 6)."""

    _function = staticmethod(F.relu6)


class LeakyReLU(_Activation):
    """x where it is not negative, and `negative_slope * x` elsewhere."""

    _function = staticmethod(F.leaky_relu)

    def __init__(self, negative_slope: float = 0.01, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(negative_slope=negative_slope)


class Hardtanh(_Activation):
    """x kept within [min, max]."""

    _function = staticmethod(F.hardtanh)

    def __init__(self, min: float = -1.0, max: float = 1.0, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(min=min, max=max)


class Hardsigmoid(_Activation):
    """x / 6 + 1 / 2, kept within [0, 1]."""

    _function = staticmethod(F.hardsigmoid)


class Hardswish(_Activation):
    """x * relu6(x + 3) / 6."""

    _function = staticmethod(F.hardswish)


class ELU(_Activation):
    """x where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""

    _function = staticmethod(F.elu)

    def __init__(self, alpha: float = 1.0, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(alpha=alpha)


class SELU(_Activation):
    """`scale * elu(x, alpha)`."""

    _function = staticmethod(F.selu)

    def __init__(
        self, scale: float = 1.0507009873554805, alpha: float = 1.6732632423543772, name: str | None = None
    ) -> None:
        super().__init__(name)
        self._keep(scale=scale, alpha=alpha)


class Sigmoid(_Activation):
    """1 / (1 + exp(-x))."""

    _function = staticmethod(_C_ops.sigmoid)


class LogSigmoid(_Activation):
    """log(sigmoid(x))."""

    _function = staticmethod(F.log_sigmoid)


class Tanh(_Activation):
    """The hyperbolic tangent."""

    _function = staticmethod(_C_ops.tanh)


class Softplus(_Activation):
    """`log(1 + exp(beta * x)) / beta`, or x once `beta * x` passes `threshold`."""

    _function = staticmethod(F.softplus)

    def __init__(self, beta: float = 1, threshold: float = 20, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(beta=beta, threshold=threshold)


class Silu(_Activation):
    """x * sigmoid(x)."""

    _function = staticmethod(F.silu)

    def __init__(self, inplace: bool = False, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(inplace=inplace)


class Swish(_Activation):
    """x * sigmoid(x)."""

    _function = staticmethod(F.swish)


class Mish(_Activation):
    """x * tanh(softplus(x))."""

    _function = staticmethod(F.mish)


class GELU(_Activation):
    """x times the normal distribution function of x, or with `approximate` a tanh that is close to it."""

    _function = staticmethod(F.gelu)

    def __init__(self, approximate: bool | Literal["none", "tanh"] = False, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(approximate=approximate)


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
