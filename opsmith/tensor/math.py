"""Mathematical functions."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from opsmith.generated import _C_ops
from opsmith.generated.methods import frexp as frexp
from opsmith.runtime.dtypes import get_default_dtype
from opsmith.runtime.eager.methods import as_operands, method, named, with_operands
from opsmith.runtime.ops.argument_types import Operand, Scalar
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.tensor.limits import finfo
from opsmith.tensor.reduction import cast_if
from opsmith.tensor.views import cast_

__all__ = [
    "add_n",
    "clip",
    "clip_",
    "deg2rad",
    "increment",
    "ldexp",
    "ldexp_",
    "logit",
    "logit_",
    "nan_to_num",
    "nan_to_num_",
    "positive",
    "pow",
    "pow_",
    "rad2deg",
    "round",
    "round_",
    "scale",
    "scale_",
]

# The ops that are several times quicker than a general power.
_POWERS = {2: "square", 0.5: "sqrt", -0.5: "rsqrt", -1: "reciprocal"}
_BINDINGS: Mapping[str, Callable[..., Tensor]] = vars(_C_ops)


@method
def scale(
    x: Tensor,
    scale: Scalar = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    act: str | None = None,
    name: str | None = None,
) -> Tensor:
    """`x * scale + bias`, or `(x + bias) * scale`, and then the op that `act` names, such as "relu"."""
    out = _C_ops.scale(x, scale, bias, bias_after_scale)
    return named(out if act is None else _activation(act)(out), name)


@method
def scale_(
    x: Tensor,
    scale: Scalar = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    act: str | None = None,
    name: str | None = None,
) -> Tensor:
    if act is not None:
        return named(
            _C_ops.assign_out_(_activation(act)(_C_ops.scale(x.clone(), scale, bias, bias_after_scale)), x), name
        )
    return named(_C_ops.scale_(x, scale, bias, bias_after_scale), name)


def _activation(act: str) -> Callable[[Tensor], Tensor]:
    if act not in _C_ops.__all__:
        raise ValueError(f"scale: act must name an op, such as 'relu', got {act!r}")
    return getattr(_C_ops, act)  # type: ignore[no-any-return]


def _kind(x: object) -> str | None:
    """None for what is no tensor, which is left for the op to refuse."""
    return x.dtype.kind if isinstance(x, TensorBase) else None


def _is_float(number: object) -> bool:
    return isinstance(number, (float, np.floating))


@method
def pow(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """x to the power y, which is a tensor or a number. Integers to the power of a float give floats."""
    return named(_power(x, y, ""), name)


@method
def pow_(x: Tensor, y: Operand, name: str | None = None) -> Tensor:
    return named(_power(x, y, "_"), name)


@method
def __pow__(x: Tensor, y: Operand) -> Tensor:
    return _power(x, y, "") if isinstance(y, (TensorBase, numbers.Complex, np.ndarray, np.generic)) else NotImplemented


def _power(x: Operand, y: Operand, suffix: str) -> Tensor:
    if _kind(x) in ("float", "complex") and isinstance(y, (int, float)):
        if y in _POWERS:
            return _BINDINGS[_POWERS[y] + suffix](x)
        return _BINDINGS["pow" + suffix](x, float(y))
    return with_operands(_BINDINGS["elementwise_pow" + suffix], (0, 1), x, y)


@method
def __pos__(x: Tensor) -> Tensor:
    return x


@method
def round(x: Tensor, decimals: int = 0, name: str | None = None) -> Tensor:
    """x to `decimals` places. A tie goes to the even neighbour."""
    return named(_C_ops.assign(x) if _is_round(x, decimals) else _C_ops.round(x, decimals), name)


@method
def round_(x: Tensor, decimals: int = 0, name: str | None = None) -> Tensor:
    return named(x if _is_round(x, decimals) else _C_ops.round_(x, decimals), name)


def _is_round(x: Tensor, decimals: int) -> bool:
    if _kind(x) == "int" and decimals < 0:
        raise NotImplementedError(f"round: decimals={decimals} is not supported for integers; cast x to a float dtype")
    return _kind(x) == "int"


@method
def clip(x: Tensor, min: Scalar | None = None, max: Scalar | None = None, name: str | None = None) -> Tensor:
    """x kept within [min, max]. A bound is a number, a tensor that broadcasts, or None for no bound."""
    if _kind(x) == "int" and (_is_float(min) or _is_float(max)):
        x = _C_ops.cast(x, get_default_dtype())
    if not (isinstance(min, TensorBase) or isinstance(max, TensorBase)):
        return named(_C_ops.clip(x, *_bounds(x, min, max)), name)
    x, min, max = as_operands(x, min, max)
    x = x if min is None else _C_ops.where(_C_ops.less_than(x, min), min, x)
    return named(x if max is None else _C_ops.where(_C_ops.greater_than(x, max), max, x), name)


@method
def clip_(x: Tensor, min: Scalar | None = None, max: Scalar | None = None, name: str | None = None) -> Tensor:
    if _kind(x) == "float" and not (isinstance(min, TensorBase) or isinstance(max, TensorBase)):
        return named(_C_ops.clip_(x, *_bounds(x, min, max)), name)
    return named(_C_ops.assign_out_(clip(_C_ops.assign(x), min, max), x), name)


def _bounds(x: Tensor, low: Any, high: Any) -> tuple[Any, Any]:
    least, most = (-(1 << 63), (1 << 63) - 1) if _kind(x) == "int" else (-math.inf, math.inf)
    low, high = least if low is None else low, most if high is None else high
    if not low <= high:
        raise ValueError(f"clip: min must not exceed max, got {low} and {high}")
    if _kind(x) == "int" and not (low <= np.iinfo(x.dtype.numpy).max and high >= np.iinfo(x.dtype.numpy).min):
        raise ValueError(f"clip: no {x.dtype} lies in [{low}, {high}]")
    return low, high


@method
def nan_to_num(
    x: Tensor, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None, name: str | None = None
) -> Tensor:
    """x with its NaNs and infinities replaced; the infinities, by default, with the dtype's extreme values."""
    return named(_C_ops.nan_to_num(x, nan, *_extremes(x, posinf, neginf)), name)


@method
def nan_to_num_(
    x: Tensor, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None, name: str | None = None
) -> Tensor:
    return named(_C_ops.nan_to_num_(x, nan, *_extremes(x, posinf, neginf)), name)


def _extremes(x: Tensor, high: float | None, low: float | None) -> tuple[float, float]:
    largest = finfo(x.dtype if _kind(x) == "float" else float).max
    return largest if high is None else high, -largest if low is None else low


@method
def logit(x: Tensor, eps: float | None = None, name: str | None = None) -> Tensor:
    """`log(x / (1 - x))`. With `eps`, x is first kept within [eps, 1 - eps]."""
    return named(_C_ops.logit(x, 0.0 if eps is None else eps), name)


@method
def logit_(x: Tensor, eps: float | None = None, name: str | None = None) -> Tensor:
    return named(_C_ops.logit_(x, 0.0 if eps is None else eps), name)


def add_n(inputs: Tensor | Sequence[Tensor], name: str | None = None) -> Tensor:
    """The sum of a list of tensors of one shape and dtype."""
    return named(_C_ops.add_n([inputs] if isinstance(inputs, TensorBase) else inputs), name)


@method
def positive(x: Tensor, name: str | None = None) -> Tensor:
    """x itself, which must hold numbers."""
    if _kind(x) in (None, "bool"):
        raise TypeError("positive: x must be a Tensor of numbers")
    return x


def _floats(x: Tensor) -> Tensor:
    return _C_ops.cast(x, get_default_dtype()) if _kind(x) in ("int", "bool") else x


@method
def rad2deg(x: Tensor, name: str | None = None) -> Tensor:
    return named(_C_ops.scale(_floats(x), 180 / math.pi), name)


@method
def deg2rad(x: Tensor, name: str | None = None) -> Tensor:
    return named(_C_ops.scale(_floats(x), math.pi / 180), name)


def _powers_of_two(x: Tensor, y: Tensor) -> Tensor:
    if _kind(x) is None or _kind(y) is None:
        raise TypeError(f"ldexp: x and y must be Tensors, got {type(x).__name__} and {type(y).__name__}")
    return 2 ** _C_ops.cast(y, "float64" if "float64" in (x.dtype, y.dtype) else get_default_dtype())


@method
def ldexp(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """`x * 2**y`, in float64 if either is that, and else in the default dtype."""
    powers = _powers_of_two(x, y)
    return named(cast_if(x, powers.dtype) * powers, name)


@method
def ldexp_(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    powers = _powers_of_two(x, y)
    return named(_C_ops.multiply_(cast_(x, powers.dtype), powers), name)


@method
def increment(x: Tensor, value: float = 1.0, name: str | None = None) -> Tensor:
    """Add `value` to the one element of x, in place."""
    _C_ops.increment_(x, value)
    return named(x, name)
