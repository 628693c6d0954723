"""How parameters get their first values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from opsmith import _C_ops
from opsmith.gaps import late_names
from opsmith.runtime.core.mode import casting, no_grad
from opsmith.runtime.dtypes import DType
from opsmith.runtime.eager.placement import copy_to_device, place_of
from opsmith.runtime.ops.argument_types import TensorData
from opsmith.runtime.tensor import Tensor
from opsmith.tensor.creation import assign, to_tensor

__all__ = [
    "Assign",
    "Bilinear",
    "Constant",
    "Dirac",
    "Initializer",
    "KaimingNormal",
    "KaimingUniform",
    "Normal",
    "Orthogonal",
    "TruncatedNormal",
    "Uniform",
    "XavierNormal",
    "XavierUniform",
    "calculate_gain",
    "set_global_initializer",
]


class Initializer:
    """Subclasses `make` the values with ops, and so serve eager mode and startup programs alike.

    One that is written for Paddle defines `forward(var, block)` or `__call__` instead, and overwrites `var`.
    """

    _seed = 0  # with any other, the values are the same each time

    def make(self, shape: Sequence[int], dtype: DType) -> Tensor:
        if type(self).forward is Initializer.forward and type(self).__call__ is Initializer.__call__:
            raise NotImplementedError(f"{type(self).__name__} must define make(shape, dtype)")
        self(values := _C_ops.full(shape, 0, dtype), None)
        return values

    def __call__(self, param: Tensor, block: object = None) -> None:
        """Overwrite an existing tensor."""
        with no_grad(), casting(None):
            self.forward(param, block)

    def forward(self, var: Tensor, block: object = None) -> None:
        if type(self).make is Initializer.make:
            raise NotImplementedError(f"{type(self).__name__} must define make(shape, dtype)")
        values, place = self.make(var.shape, var.dtype), place_of(var)
        values = copy_to_device(values, place) if place and place_of(values) else values
        if values.shape == var.shape and isinstance(var, Tensor):
            var.set_value(values)
        else:
            assign(values, var)


# For weights and for biases, so that `is_bias` is the index.
global_initializers: list[Initializer | None] = [None, None]


def set_global_initializer(weight_init: Initializer | None, bias_init: Initializer | None = None) -> None:
    """Replace every layer's own default from now on. A parameter's attr still comes first, and None ends this."""
    for given in (weight_init, bias_init):
        if not isinstance(given, Initializer | None):
            raise TypeError(f"set_global_initializer: expected an Initializer or None, got {type(given).__name__}")
    global_initializers[:] = weight_init, bias_init


class Constant(Initializer):
    def __init__(self, value: float = 0.0) -> None:
        self.value = value

    def make(self, shape: Sequence[int], dtype: DType) -> Tensor:
        return _C_ops.full(shape, self.value, dtype)


class Assign(Initializer):
    """The values of an array, list or tensor. The parameter takes their shape."""

    def __init__(self, value: TensorData, name: str | None = None) -> None:
        self.value, self.name = np.array(value), name

    def make(self, shape: Sequence[int], dtype: DType) -> Tensor:
        return to_tensor(self.value, dtype)


class Bilinear(Initializer):
    """Filters with which a transposed convolution upsamples. They are Paddle's, whose rows lean slightly upward."""

    def make(self, shape: Sequence[int], dtype: DType) -> Tensor:
        if len(shape) != 4 or shape[2] != shape[3]:
            raise ValueError(f"Bilinear: the parameter must hold square 2-d filters, got shape {list(shape)}")
        size, factor = shape[3], math.ceil(shape[3] / 2)
        centre = 1 - (1 + factor % 2) / (2 * factor)
        columns = np.arange(size)
        across, down = (1 - abs(at / factor - centre) for at in (columns, columns[:, None] + columns / size))
        return to_tensor(np.broadcast_to(across * down, shape), dtype)


class Dirac(Initializer):
    """Filters with which each group of a convolution passes on as many of its channels as fit."""

    def __init__(self, groups: int = 1, name: str | None = None) -> None:
        if groups < 1:
            raise ValueError(f"Dirac: groups must be positive, got {groups}")
        self.groups, self.name = groups, name

    def make(self, shape: Sequence[int], dtype: DType) -> Tensor:
        if len(shape) not in (3, 4, 5) or shape[0] % self.groups:
            raise ValueError(f"Dirac: expected filters of 3 to 5 axes in {self.groups} groups, got shape {list(shape)}")
        filters, identity = np.zeros(shape), np.eye(shape[0] // self.groups, shape[1])
        centre: list[int | slice] = [slice(None), slice(None), *(size // 2 for size in shape[2:])]
        filters[tuple(centre)] = np.tile(identity, (self.groups, 1))
        return to_tensor(filters, dtype)


class Orthogonal(Initializer):
    """`gain` times a random matrix with orthonormal rows or columns (Saxe et al., 2014). Later axes are its columns."""

    def __init__(self, gain: float = 1.0, name: str | None = None) -> None:
        self.gain, self.name = float(gain), name

    def make(self, shape: Sequence[int], dtype: DType) -> Tensor:
        if len(shape) < 2:
            raise ValueError(f"Orthogonal: the parameter needs at least 2 axes, got shape {list(shape)}")
        rows, columns = shape[0], math.prod(shape[1:])
        q, r = _C_ops.qr(_C_ops.gaussian([max(rows, columns), min(rows, columns)], 0.0, 1.0, 0, dtype.compute))
        q = q * r.diagonal().sign() * self.gain  # with these signs, every such matrix is as likely
        return _C_ops.cast((q.t() if rows < columns else q).reshape(shape), dtype)


class Uniform(Initializer):
    def __init__(self, low: float = -1.0, high: float = 1.0, name: str | None = None) -> None:
        if low > high:
            raise ValueError(f"Uniform: low must not exceed high, got {low} and {high}")
        self.low, self.high, self.name = float(low), float(high), name

    def make(self, shape: Sequence[int], dtype: DType) -> Tensor:
        return _C_ops.uniform(shape, dtype, self.low, self.high, self._seed)


class Normal(Initializer):
    def __init__(self, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> None:
        if not std >= 0:
            raise ValueError(f"Normal: std cannot be negative, got {std}")
        self.mean, self.std, self.name = mean, std, name

    def make(self, shape: Sequence[int], dtype: DType) -> Tensor:
        return _C_ops.gaussian(shape, self.mean, self.std, self._seed, dtype)


class TruncatedNormal(Initializer):
    """Normal samples that lie in [a, b]. The bounds are values, not multiples of `std`."""

    def __init__(
        self, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0, name: str | None = None
    ) -> None:
        self.mean, self.std, self.a, self.b, self.name = mean, std, a, b, name

    def make(self, shape: Sequence[int], dtype: DType) -> Tensor:
        return _C_ops.truncated_gaussian_random(shape, self.mean, self.std, self._seed, self.a, self.b, dtype)


class _Scaled(Initializer):
    """Samples around zero, with a standard deviation that depends on the parameter's shape."""

    _is_uniform = False

    def _deviation(self, fan_in: int, fan_out: int) -> float:
        raise NotImplementedError

    def make(self, shape: Sequence[int], dtype: DType) -> Tensor:
        std = self._deviation(*_fans(shape))
        if self._is_uniform:
            return _C_ops.uniform(shape, dtype, -math.sqrt(3) * std, math.sqrt(3) * std, self._seed)
        return _C_ops.gaussian(shape, 0.0, std, self._seed, dtype)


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


if not TYPE_CHECKING:
    _OLDER = """ConstantInitializer MSRAInitializer NormalInitializer NumpyArrayInitializer TruncatedNormalInitializer
        UniformInitializer XavierInitializer"""
    __getattr__ = late_names(globals(), {"opsmith.base.initializer": _OLDER})
