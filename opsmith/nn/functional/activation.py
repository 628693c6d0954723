"""Activation functions."""

from __future__ import annotations

from typing import Literal

from opsmith import _C_ops
from opsmith.generated.methods import sigmoid, tanh, tanh_
from opsmith.runtime.eager.methods import named
from opsmith.runtime.ops.argument_types import DTypeLike
from opsmith.runtime.tensor import Tensor
from opsmith.tensor.reduction import cast_if

__all__ = [
    "elu",
    "elu_",
    "gelu",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "hardtanh_",
    "leaky_relu",
    "leaky_relu_",
    "log_sigmoid",
    "log_softmax",
    "mish",
    "relu",
    "relu6",
    "relu_",
    "selu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "swish",
    "tanh",
    "tanh_",
]


def relu(x: Tensor, name: str | None = None) -> Tensor:
    """max(x, 0)."""
    return named(_C_ops.relu(x), name)


def relu_(x: Tensor, name: str | None = None) -> Tensor:
    return named(_C_ops.relu_(x), name)


def relu6(x: Tensor, name: str | None = None) -> Tensor:
    """min(max(x, 0), 6)."""
    return named(_C_ops.relu6(x), name)


def leaky_relu(x: Tensor, negative_slope: float = 0.01, name: str | None = None) -> Tensor:
    """x where it is not negative, and `negative_slope * x` elsewhere."""
    return named(_C_ops.leaky_relu(x, negative_slope), name)


def leaky_relu_(x: Tensor, negative_slope: float = 0.01, name: str | None = None) -> Tensor:
    return named(_C_ops.leaky_relu_(x, negative_slope), name)


def hardtanh(x: Tensor, min: float = -1.0, max: float = 1.0, name: str | None = None) -> Tensor:
    """x kept within [min, max]."""
    return named(_C_ops.hardtanh(x, *_ordered(min, max)), name)


def hardtanh_(x: Tensor, min: float = -1.0, max: float = 1.0, name: str | None = None) -> Tensor:
    return named(_C_ops.hardtanh_(x, *_ordered(min, max)), name)


def _ordered(low: float, high: float) -> tuple[float, float]:
    if not low <= high:
        raise ValueError(f"hardtanh: min must not exceed max, got {low} and {high}")
    return low, high


def hardsigmoid(x: Tensor, slope: float = 0.1666667, offset: float = 0.5, name: str | None = None) -> Tensor:
    """`slope * x + offset`, kept within [0, 1]."""
    return named(_C_ops.hardsigmoid(x, slope, offset), name)


def hardswish(x: Tensor, name: str | None = None) -> Tensor:
    """x * relu6(x + 3) / 6 (Howard et al., 2019)."""
    return named(_C_ops.hardswish(x), name)


def elu(x: Tensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    """x where it is positive, and `alpha * (exp(x) - 1)` elsewhere (Clevert et al., 2015)."""
    return named(_C_ops.elu(x, alpha), name)


def elu_(x: Tensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    return named(_C_ops.elu_(x, alpha), name)


def selu(
    x: Tensor, scale: float = 1.0507009873554805, alpha: float = 1.6732632423543772, name: str | None = None
) -> Tensor:
    """`scale * elu(x, alpha)`. The defaults keep a mean of 0 and a variance of 1 (Klambauer et al., 2017)."""
    return named(_C_ops.selu(x, scale, alpha), name)


def log_sigmoid(x: Tensor, name: str | None = None) -> Tensor:
    """log(sigmoid(x)), accurate for any x."""
    return named(_C_ops.logsigmoid(x), name)


def softplus(x: Tensor, beta: float = 1, threshold: float = 20, name: str | None = None) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, or x once `beta * x` passes `threshold`."""
    if beta == 0:
        raise ValueError("softplus: beta cannot be 0")
    return named(_C_ops.softplus(x, beta, threshold), name)


def silu(x: Tensor, inplace: bool = False, name: str | None = None) -> Tensor:
    """x * sigmoid(x)."""
    return named(_C_ops.silu_(x) if inplace else _C_ops.silu(x), name)


def swish(x: Tensor, name: str | None = None) -> Tensor:
    """Another name for `silu`."""
    return silu(x, name=name)


def mish(x: Tensor, name: str | None = None) -> Tensor:
    """x * tanh(softplus(x)) (Misra, 2019)."""
    return named(_C_ops.mish(x), name)


def gelu(x: Tensor, approximate: bool | Literal["none", "tanh"] = False, name: str | None = None) -> Tensor:
    """x times the normal distribution function of x (Hendrycks and Gimpel, 2016).

    With `approximate` True or "tanh", it is `x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3)))`.
    """
    if isinstance(approximate, str):
        if approximate not in ("none", "tanh"):
            raise ValueError(f"gelu: approximate must be a bool, 'none' or 'tanh', got {approximate!r}")
        approximate = approximate == "tanh"
    return named(_C_ops.gelu(x, approximate), name)


def softmax(x: Tensor, axis: int = -1, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """`exp(x)`, scaled to add up to 1 along `axis`. If `dtype` is given, x is cast to it first."""
    return named(_C_ops.softmax(cast_if(x, dtype), axis), name)


def log_softmax(x: Tensor, axis: int = -1, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """The logarithm of `softmax`, which stays finite where that is too small for the dtype."""
    return named(_C_ops.log_softmax(cast_if(x, dtype), axis), name)
