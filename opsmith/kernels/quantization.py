# NumPy's stubs give most results no type.
# mypy: no-warn-return-any
"""Fake quantisation, which rounds as integers would but keeps floats, and the ways back from it."""

from __future__ import annotations

import numpy as np

from opsmith.kernels.meta import Array, check_integers, check_shape
from opsmith.runtime import FLOATS, arraywise, normalize_axis

Averaged = tuple["Array", "Array", "Array | None", "Array | None"]


def _steps(bit_length: int) -> int:
    return (1 << (bit_length - 1)) - 1


def _quantized(x: Array, scale: Array, bit_length: int, round_type: int) -> Array:
    steps = _steps(bit_length)
    factor = steps * (1 / np.where(scale <= 1e-30, scale + 1e-6, scale))
    if round_type == 0:
        return np.clip(np.rint(factor * x), -steps - 1, steps)
    exact = factor * np.clip(x, -scale, scale)
    whole = np.trunc(exact)
    return whole + np.trunc(2 * (exact - whole))  # adding a half first would round 0.49999997 up


def _rounded(x: Array, scale: Array, bit_length: int, round_type: int) -> Array:
    return _quantized(x, scale, bit_length, round_type) * scale / _steps(bit_length)


def _number(name: str, x: Array) -> Array:
    if x.size != 1:
        raise ValueError(f"{name} must have one element")
    return x.reshape(())


def _channel_scales(x: Array, quant_axis: int) -> Array:
    if x.ndim == 0:
        raise ValueError("x needs an axis of channels")
    axis = normalize_axis(quant_axis, x.ndim, "quant_axis")
    return abs(x).max(tuple(other for other in range(x.ndim) if other != axis), keepdims=True, initial=0)


def _moving_average(
    x: Array, scale: Array, accum: Array | None, state: Array | None, rate: float, is_test: bool
) -> tuple[Array, Array | None, Array | None]:
    """The scale, and the new state and accumulator."""
    if is_test:
        return _number("in_scale", scale), state, accum
    if accum is None or state is None:
        raise ValueError("training needs in_accum and in_state")
    count = rate * _number("in_state", state) + 1
    total = rate * _number("in_accum", accum) + abs(x).max(initial=0)
    return total / count, count.reshape(1), total.reshape(1)


@arraywise(dtypes=FLOATS)
def fake_quantize_abs_max(x: Array, bit_length: int, round_type: int) -> tuple[Array, Array]:
    scale = abs(x).max(initial=0)
    return _quantized(x, scale, bit_length, round_type), scale.reshape(1)


@arraywise(dtypes=FLOATS)
def fake_quantize_dequantize_abs_max(x: Array, bit_length: int, round_type: int) -> tuple[Array, Array]:
    scale = abs(x).max(initial=0)
    return _rounded(x, scale, bit_length, round_type), scale.reshape(1)


@arraywise(dtypes=FLOATS)
def fake_channel_wise_quantize_abs_max(x: Array, bit_length: int, round_type: int, axis: int) -> tuple[Array, Array]:
    scales = _channel_scales(x, axis)
    return _quantized(x, scales, bit_length, round_type), scales.ravel()


@arraywise(dtypes=FLOATS)
def fake_channel_wise_quantize_dequantize_abs_max(
    x: Array, bit_length: int, round_type: int, axis: int
) -> tuple[Array, Array]:
    scales = _channel_scales(x, axis)
    return _rounded(x, scales, bit_length, round_type), scales.ravel()


@arraywise(dtypes=FLOATS)
def fake_quantize_range_abs_max(
    x: Array, in_scale: Array, turn: Array | None, window_size: int, bit_length: int, is_test: bool, round_type: int
) -> tuple[Array, Array, Array | None]:
    scale, window = _number("in_scale", in_scale), None
    if not is_test:
        if turn is None:
            raise ValueError("training needs iter")
        check_integers("iter", turn)
        current = abs(x).max(initial=0)
        window = np.where(np.arange(window_size) == _number("iter", turn) % window_size, current, 0)
        scale = np.maximum(scale, current)
    return _quantized(x, scale, bit_length, round_type), scale.reshape(in_scale.shape), window


@arraywise(dtypes=FLOATS)
def fake_quantize_moving_average_abs_max(
    x: Array, old: Array, accum: Array | None, state: Array | None, rate: float, bits: int, is_test: bool, rounding: int
) -> Averaged:
    scale, state, accum = _moving_average(x, old, accum, state, rate, is_test)
    return _quantized(x, scale, bits, rounding), scale.reshape(old.shape), state, accum


@arraywise(dtypes=FLOATS)
def fake_quantize_dequantize_moving_average_abs_max(
    x: Array, old: Array, accum: Array | None, state: Array | None, rate: float, bits: int, is_test: bool, rounding: int
) -> Averaged:
    scale, state, accum = _moving_average(x, old, accum, state, rate, is_test)
    return _rounded(x, scale, bits, rounding), scale.reshape(old.shape), state, accum


@arraywise(dtypes=FLOATS)
def dequantize(x: Array, scale: Array, max_range: float) -> Array:
    return x * _number("scale", scale) / max_range


@arraywise(dtypes=FLOATS)
def fake_channel_wise_dequantize_max_abs(
    x: Array, scales: list[Array], quant_bits: tuple[int, ...], quant_axis: int, x_num_col_dims: int
) -> Array:
    if x.ndim == 0 or not 1 <= len(scales) <= min(2, len(quant_bits)):
        raise ValueError("x needs an axis of channels, and one or two scales, each with a number in quant_bits")
    if not all(2 <= bits <= 16 for bits in quant_bits):
        raise ValueError(f"quant_bits must be from 2 to 16, got {list(quant_bits)}")
    axis = normalize_axis(quant_axis if len(scales) == 1 else x_num_col_dims, x.ndim)
    check_shape("the first scale", scales[0].ravel(), x.shape[axis])
    factor = scales[0].reshape(x.shape[axis], *[1] * (x.ndim - 1 - axis)) / _steps(quant_bits[0])
    if len(scales) == 2:
        factor = factor * _number("the second scale", scales[1]) / _steps(quant_bits[1])
    return x * factor


@arraywise(dtypes=FLOATS)
def dequantize_log(x: Array, magnitudes: Array) -> Array:
    check_shape("dict", magnitudes, 128)
    if x.dtype != np.int8:
        raise TypeError("x must be int8")
    found = magnitudes[x & 127]
    return np.where(x < 0, -found, found)


@arraywise(dtypes=FLOATS)
def apply_per_channel_scale(x: Array, scales: Array) -> Array:
    check_shape("x", x, "rows", "columns")
    check_shape("scales", scales, x.shape[1])
    return x * scales
