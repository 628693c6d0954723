"""Activation functions. Those with no logic of their own are generated from their ops' specs."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Literal

from opsmith import _C_ops
from opsmith.generated import functional as generated
from opsmith.generated.functional import (
    elu,
    elu_,
    hardsigmoid,
    hardswish,
    hardtanh,
    hardtanh_,
    leaky_relu,
    leaky_relu_,
    log_sigmoid,
    mish,
    relu,
    relu6,
    relu_,
    selu,
    sigmoid,
    silu,
    softplus,
    swish,
    tanh,
    tanh_,
)
from opsmith.runtime.eager.methods import named
from opsmith.runtime.ops.argument_types import DTypeLike
from opsmith.runtime.tensor import Tensor, TensorBase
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
    "prelu",
    "relu",
    "relu6",
    "relu_",
    "rrelu",
    "selu",
    "sigmoid",
    "silu",
    "softmax",
    "softmax_",
    "softplus",
    "swish",
    "tanh",
    "tanh_",
]


def gelu(x: Tensor, approximate: bool | Literal["none", "tanh"] = False, name: str | None = None) -> Tensor:
    """x times the normal distribution function of x (Hendrycks and Gimpel, 2016).

    With `approximate` True or "tanh", it is `x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3)))`.
    """
    if isinstance(approximate, str):
        if approximate not in ("none", "tanh"):
            raise ValueError(f"gelu: approximate must be a bool, 'none' or 'tanh', got {approximate!r}")
        approximate = approximate == "tanh"
    return named(_C_ops.gelu(x, approximate), name)


def prelu(x: Tensor, weight: Tensor, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """x where it is positive, and `weight * x` elsewhere, with one weight or one for each channel (He et al., 2015)."""
    is_shared = isinstance(weight, TensorBase) and weight.shape in ([], [1])
    return named(_C_ops.prelu(x, weight, data_format, "all" if is_shared else "channel"), name)


def rrelu(
    x: Tensor, lower: float = 1.0 / 8.0, upper: float = 1.0 / 3.0, training: bool = True, name: str | None = None
) -> Tensor:
    """x, with each negative element times a random slope from `lower` to `upper`, or outside training their mean."""
    return named(_C_ops.rrelu(x, lower, upper, not training), name)


def softmax(x: Tensor, axis: int = -1, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """`exp(x)`, scaled to add up to 1 along `axis`. If `dtype` is given, x is cast to it first."""
    return named(_C_ops.softmax(cast_if(x, dtype), axis), name)


def softmax_(x: Tensor, axis: int = -1, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """`softmax`, written into x, or into its converted copy if `dtype` differs."""
    x = cast_if(x, dtype)
    return named(_C_ops.assign_out_(_C_ops.softmax(x, axis), x), name)


def log_softmax(x: Tensor, axis: int = -1, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """The logarithm of `softmax`, which stays finite where that is too small for the dtype."""
    return named(_C_ops.log_softmax(cast_if(x, dtype), axis), name)


# The names and defaults that an `act` argument has kept from Paddle's older ops.
_OLDER: dict[str, Callable[[Tensor], Tensor]] = {
    "hard_shrink": generated.hardshrink,
    "hard_sigmoid": functools.partial(hardsigmoid, slope=0.2),
    "hard_swish": hardswish,
    "leaky_relu": functools.partial(leaky_relu, negative_slope=0.02),
    "logsigmoid": log_sigmoid,
    "tanh_shrink": generated.tanhshrink,
}


def activation_named(act: str) -> Callable[[Tensor], Tensor]:
    """The function that the `act` argument of an older layer names."""
    found: Callable[[Tensor], Tensor] | None = _OLDER.get(act) or (globals()[act] if act in __all__ else None)
    found = found or getattr(generated, act, None) or getattr(_C_ops, act, None)
    if found is None:
        raise ValueError(f"act must name an activation, such as 'relu', got {act!r}")
    return found
