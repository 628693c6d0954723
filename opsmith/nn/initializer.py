"""How parameters get their first values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opsmith import _C_ops
from opsmith.runtime.dtypes import DType
from opsmith.runtime.mode import no_grad
from opsmith.tensor.creation import to_tensor

__all__ = ["Assign", "Constant", "Initializer", "Normal", "Uniform", "XavierUniform"]


class Initializer:
    """Subclasses make the values with ops, and so serve eager mode and startup programs alike."""

    def make(self, shape: Sequence[int], dtype: DType) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define make(shape, dtype)")

    def __call__(self, param: Any) -> None:
        """Overwrite an existing tensor."""
        with no_grad():
            param.set_value(self.make(param.shape, param.dtype))


class Constant(Initializer):
    def __init__(self, value: float = 0.0) -> None:
        self.value = value

    def make(self, shape: Sequence[int], dtype: DType) -> Any:
        return _C_ops.full(shape, self.value, dtype)


class Assign(Initializer):
    """The values of an array, list or tensor."""

    def __init__(self, value: Any) -> None:
        self.value = np.array(value)

    def make(self, shape: Sequence[int], dtype: DType) -> Any:
        if self.value.size != math.prod(shape) or self.value.squeeze().shape not in (
            tuple(size for size in shape if size != 1),
            (self.value.size,),
        ):
            raise ValueError(f"Assign: the value has shape {list(self.value.shape)}, and the parameter {list(shape)}")
        return to_tensor(self.value.reshape(shape), dtype)


class Uniform(Initializer):
    def __init__(self, low: float = -1.0, high: float = 1.0) -> None:
        if low > high:
            raise ValueError(f"Uniform: low must not exceed high, got {low} and {high}")
        self.low, self.high = float(low), float(high)

    def make(self, shape: Sequence[int], dtype: DType) -> Any:
        return _C_ops.uniform(shape, dtype, self.low, self.high)


class Normal(Initializer):
    def __init__(self, mean: float = 0.0, std: float = 1.0) -> None:
        self.mean, self.std = mean, std

    def make(self, shape: Sequence[int], dtype: DType) -> Any:
        return _C_ops.gaussian(shape, self.mean, self.std, 0, dtype)


class XavierUniform(Initializer):
    """Uniform within `gain * sqrt(6 / (fan_in + fan_out))` (Glorot and Bengio, 2010)."""

    def __init__(self, fan_in: float | None = None, fan_out: float | None = None, gain: float = 1.0) -> None:
        self.fan_in, self.fan_out, self.gain = fan_in, fan_out, gain

    def make(self, shape: Sequence[int], dtype: DType) -> Any:
        fan_in, fan_out = _fans(shape)
        limit = self.gain * math.sqrt(6 / ((self.fan_in or fan_in) + (self.fan_out or fan_out) or 1))
        return _C_ops.uniform(shape, dtype, -limit, limit)


def _fans(shape: Sequence[int]) -> tuple[int, int]:
    """A matrix is [in, out], and a convolution's filter [out, in, ...]."""
    if len(shape) <= 2:
        return (shape[0], shape[-1]) if shape else (1, 1)
    return shape[1] * math.prod(shape[2:]), shape[0] * math.prod(shape[2:])
