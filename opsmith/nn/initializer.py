"""How parameters get their first values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from opsmith import _C_ops
from opsmith.runtime.core.mode import no_grad
from opsmith.runtime.dtypes import DType
from opsmith.runtime.eager.placement import copy_to_device, place_of
from opsmith.runtime.ops.argument_types import TensorData
from opsmith.runtime.tensor import Tensor
from opsmith.tensor.creation import to_tensor

__all__ = [
    "Assign",
    "Constant",
    "Initializer",
    "KaimingNormal",
    "KaimingUniform",
    "Normal",
    "TruncatedNormal",
    "Uniform",
    "XavierNormal",
    "XavierUniform",
    "calculate_gain",
]


class Initializer:
    """Subclasses make the values with ops, and so serve eager mode and startup programs alike."""

    def make(self, shape: Sequence[int], dtype: DType) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define make(shape, dtype)")

    def __call__(self, param: Tensor) -> None:
        """Overwrite an existing tensor."""
        with no_grad():
            values, place = self.make(param.shape, param.dtype), place_of(param)
            param.set_value(copy_to_device(values, place) if place and place_of(values) else values)


class Constant(Initializer):
    def __init__(self, value: float = 0.0) -> None:
        self.value = value

    def make(self, shape: Sequence[int], dtype: DType) -> Tensor:
        return _C_ops.full(shape, self.value, dtype)


class Assign(Initializer):
    """The values of an array, list or tensor."""

    def __init__(self, value: TensorData, name: str | None = None) -> None:
        self.value, self.name = np.array(value), name

    def make(self, shape: Sequence[int], dtype: DType) -> Tensor:
        if self.value.size != math.prod(shape) or self.value.squeeze().shape not in (
            tuple(size for size in shape if size != 1),
            (self.value.size,),
        ):
            raise ValueError(f"Assign: the value has shape {list(self.value.shape)}, and the parameter {list(shape)}")
        return to_tensor(self.value.reshape(shape), dtype)


class Uniform(Initializer):
    def __init__(self, low: float = -1.0, high: float = 1.0, name: str | None = None) -> None:
        if low > high:
            raise ValueError(f"Uniform: low must not exceed high, got {low} and {high}")
        self.low, self.high, self.name = float(low), float(high), name

    def make(self, shape: Sequence[int], dtype: DType) -> Tensor:
        return _C_ops.uniform(shape, dtype, self.low, self.high)


class Normal(Initializer):
    def __init__(self, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> None:
        if not std >= 0:
            raise ValueError(f"Normal: std cannot be negative, got {std}")
        self.mean, self.std, self.name = mean, std, name

    def make(self, shape: Sequence[int], dtype: DType) -> Tensor:
        return _C_ops.gaussian(shape, self.mean, self.std, 0, dtype)


class TruncatedNormal(Initializer):
    """Normal samples that lie in [a, b]. The bounds are values, not multiples of `std`."""

    def __init__(
        self, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0, name: str | None = None
    ) -> None:
        self.mean, self.std, self.a, self.b, self.name = mean, std, a, b, name

    def make(self, shape: Sequence[int], dtype: DType) -> Tensor:
        return _C_ops.truncated_gaussian_random(shape, self.mean, self.std, 0, self.a, self.b, dtype)


class _Scaled(Initializer):
    """Samples around zero, with a standard deviation that depends on the parameter's shape."""

    _is_uniform = False

    def _deviation(self, fan_in: int, fan_out: int) -> float:
        raise NotImplementedError

    def make(self, shape: Sequence[int], dtype: DType) -> Tensor:
        std = self._deviation(*_fans(shape))
        if self._is_uniform:
            return _C_ops.uniform(shape, dtype, -math.sqrt(3) * std, math.sqrt(3) * std)
        return _C_ops.gaussian(shape, 0.0, std, 0, dtype)


class _Xavier(_Scaled):
    def __init__(
        self, fan_in: float | None = None, fan_out: float | None = None, gain: float = 1.0, name: str | None = None
    ) -> None:
        self.fan_in, self.fan_out, self.gain, self.name = fan_in, fan_out, gain, name

    def _deviation(self, fan_in: int, fan_out: int) -> float:
        fans = (self.fan_in or fan_in) + (self.fan_out or fan_out)
        return self.gain * math.sqrt(2 / (fans or 1))  # an empty parameter may have no fans


class XavierNormal(_Xavier):
    """Normal with a deviation of `gain * sqrt(2 / (fan_in + fan_out))` (Glorot and Bengio, 2010)."""


class XavierUniform(_Xavier):
    """Uniform within `gain * sqrt(6 / (fan_in + fan_out))` (Glorot and Bengio, 2010)."""

    _is_uniform = True


class _Kaiming(_Scaled):
    def __init__(
        self,
        fan_in: float | None = None,
        negative_slope: float = 0.0,
        nonlinearity: str = "relu",
        mode: Literal["fan_in", "fan_out"] = "fan_in",
    ) -> None:
        if mode not in ("fan_in", "fan_out"):
            raise ValueError(f"{type(self).__name__}: mode must be 'fan_in' or 'fan_out', got {mode!r}")
        if mode == "fan_out" and fan_in is not None:
            raise ValueError(f"{type(self).__name__}: fan_in cannot be given when mode is 'fan_out'")
        self.fan_in, self.mode, self.gain = fan_in, mode, calculate_gain(nonlinearity, negative_slope)

    def _deviation(self, fan_in: int, fan_out: int) -> float:
        fan = fan_out if self.mode == "fan_out" else (self.fan_in or fan_in)
        return self.gain / math.sqrt(fan or 1)  # an empty parameter may have no fan


class KaimingNormal(_Kaiming):
    """Normal with a deviation of `calculate_gain(nonlinearity, negative_slope) / sqrt(fan)` (He et al., 2015)."""


class KaimingUniform(_Kaiming):
    """Uniform within `calculate_gain(nonlinearity, negative_slope) * sqrt(3 / fan)` (He et al., 2015)."""

    _is_uniform = True


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a deviation that makes up for an activation. `param` is leaky_relu's slope, 0.01 by default."""
    convolutions = [f"conv{rank}d{form}" for rank in (1, 2, 3) for form in ("", "_transpose")]
    gains = dict.fromkeys(["linear", "sigmoid", *convolutions], 1.0) | {
        "tanh": 5 / 3,
        "relu": math.sqrt(2),
        "leaky_relu": math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2)),
        "selu": 0.75,
    }
    if nonlinearity not in gains:
        raise ValueError(f"nonlinearity must be one of {', '.join(gains)}, got {nonlinearity!r}")
    return gains[nonlinearity]


def _fans(shape: Sequence[int]) -> tuple[int, int]:
    """A matrix is [in, out], and a convolution's filter [out, in, ...]."""
    if len(shape) <= 2:
        return (shape[0], shape[-1]) if shape else (1, 1)
    return shape[1] * math.prod(shape[2:]), shape[0] * math.prod(shape[2:])
