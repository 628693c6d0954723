"""Functions that look at how a number is stored. Powers of two are exact, so arithmetic in float64 can do it."""

from __future__ import annotations

import math

import numpy as np

from opsmith.arraywise.array import Array, as_array
from opsmith.arraywise.padding import pad
from opsmith.arraywise.reductions import total
from opsmith.arraywise.shapes import detached, moveaxis, ravel, with_shape
from opsmith.arraywise.table import Section
from opsmith.arraywise.ufuncs import call, choose, formula

implements = Section("Bits")
_BEYOND = 2200  # an exponent that takes any float64 to zero or to infinity

formula(np.signbit)(lambda x: call(np.copysign, 1, detached(x)) < 0)


@formula(np.ldexp)
def _ldexp(x: Array, exponent: Array) -> Array:
    """In three steps, since the factor alone may overflow where the result does not."""
    whole = call(np.minimum, call(np.maximum, exponent.to(float), -_BEYOND), _BEYOND)
    third = call(np.trunc, whole / 3)
    factor = 2.0**third
    return (x.to(float) * factor * factor * 2.0 ** (whole - 2 * third)).to(x.dtype)


def _exponent(x: Array) -> Array:
    """The n with 2 ** (n - 1) <= abs(x) < 2 ** n, or 0 if there is none."""
    size = abs(detached(x).to(float))
    size = choose((size > 0) & (size < math.inf), size, 0.5)
    nearest = call(np.rint, call(np.log2, size))
    return choose(2.0**nearest > size, nearest, nearest + 1)


@formula(np.frexp)
def _frexp(x: Array) -> tuple[Array, Array]:
    exponent = _exponent(x)
    return _ldexp(x, -exponent), exponent


def _gap(x: Array, is_inward: Array | bool) -> Array:
    """The distance to the next float. Below a power of two it is half as large."""
    limits, exponent = np.finfo(x.dtype.name), _exponent(x)
    exponent = exponent - ((abs(x) == 2.0 ** (exponent - 1)) & is_inward)
    gap = call(np.maximum, 2.0 ** (exponent - limits.nmant - 1), float(limits.smallest_subnormal))
    return choose(x == 0, float(limits.smallest_subnormal), gap).to(x.dtype)


@formula(np.nextafter)
def _nextafter(x: Array, toward: Array) -> Array:
    is_inward, top = (x < toward) == (x < 0), np.finfo(x.dtype.name).max
    gap = _gap(x, is_inward)
    moved = choose(call(np.isinf, x), choose(x > 0, top, -top), x + choose(x < toward, gap, -gap))
    return choose((x == toward) | call(np.isnan, toward), toward, choose(moved == 0, x * 0, moved))


@formula(np.spacing)
def _spacing(x: Array) -> Array:
    gap = choose(abs(x) == np.finfo(x.dtype.name).max, math.inf, _gap(x, False))
    return choose(call(np.isfinite, x), choose(x < 0, -gap, gap), math.nan)


@formula(np.bitwise_count)
def _bitwise_count(x: Array) -> Array:
    bits = abs(x.to(np.int64))
    for shift, mask in ((1, 0x5555555555555555), (2, 0x3333333333333333), (4, 0x0F0F0F0F0F0F0F0F)):
        bits = (bits & mask) + ((bits >> shift) & mask)
    return bits % 255  # the sum of the bytes


def _bit_positions(bitorder: str) -> Array:
    if bitorder not in ("big", "little"):
        raise ValueError(f"bitorder must be 'big' or 'little', got {bitorder!r}")
    return as_array(np.arange(8, dtype=np.uint8)[:: -1 if bitorder == "big" else 1])


@implements(np.packbits)
def _packbits(a: object, axis: int | None = None, bitorder: str = "big") -> Array:
    x = ravel(a) if axis is None else moveaxis(a, axis, -1)
    if x.kind == "float":
        raise TypeError("Expected an input array of integer or boolean data type")
    count = (x.shape[-1] + 7) // 8
    bits = pad(x != 0, [*[(0, 0)] * (x.ndim - 1), (0, 8 * count - x.shape[-1])])
    packed = total(with_shape(bits, [*x.shape[:-1], count, 8]) << _bit_positions(bitorder), -1, np.uint8)
    return moveaxis(packed, -1, axis or 0)


@implements(np.unpackbits)
def _unpackbits(a: object, axis: int | None = None, *, bitorder: str = "big") -> Array:
    x = ravel(a) if axis is None else moveaxis(a, axis, -1)
    if x.dtype != np.uint8:
        raise TypeError("Expected an input array of unsigned byte data type")
    bits = (x[..., None] >> _bit_positions(bitorder)) & 1
    return moveaxis(with_shape(bits, [*x.shape[:-1], 8 * x.shape[-1]]), -1, axis or 0)
