"""Functions of one number. A gradient is written out only where the result gives it more cheaply than the input."""

from __future__ import annotations

import math

from opsmith.kernels.elementwise import complex_forms
from opsmith.runtime import ALL_DTYPES, NUMBERS, PARTWISE, elementwise


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.exp)
def exp(x: float) -> float:
    return math.exp(x)


@elementwise(on_complex=complex_forms.exp_grad)
def exp_grad(out: float, out_grad: float) -> float:
    return out_grad * out


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.expm1)
def expm1(x: float) -> float:
    return math.expm1(x)


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.log)
def log(x: float) -> float:
    return math.log(x)


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.log2)
def log2(x: float) -> float:
    return math.log2(x)


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.log10)
def log10(x: float) -> float:
    return math.log10(x)


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.log1p)
def log1p(x: float) -> float:
    return math.log1p(x)


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.sqrt)
def sqrt(x: float) -> float:
    return math.sqrt(x)


@elementwise(on_complex=complex_forms.sqrt_grad)
def sqrt_grad(out: float, out_grad: float) -> float:
    return 0.5 * out_grad / out


@elementwise
def cbrt(x: float) -> float:
    return math.cbrt(x)


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.rsqrt)
def rsqrt(x: float) -> float:
    return 1 / math.sqrt(x)


@elementwise(on_complex=complex_forms.rsqrt_grad)
def rsqrt_grad(out: float, out_grad: float) -> float:
    return -0.5 * out_grad * out * out * out  # from the left, since the cube alone may overflow


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.reciprocal)
def reciprocal(x: float) -> float:
    return 1 / x


@elementwise(on_complex=complex_forms.reciprocal_grad)
def reciprocal_grad(out: float, out_grad: float) -> float:
    return -out_grad * out * out


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.sin)
def sin(x: float) -> float:
    return math.sin(x)


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.cos)
def cos(x: float) -> float:
    return math.cos(x)


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.tan)
def tan(x: float) -> float:
    return math.tan(x)


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.asin)
def asin(x: float) -> float:
    return math.asin(x)


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.acos)
def acos(x: float) -> float:
    return math.acos(x)


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.atan)
def atan(x: float) -> float:
    return math.atan(x)


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.sinh)
def sinh(x: float) -> float:
    return math.sinh(x)


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.cosh)
def cosh(x: float) -> float:
    return math.cosh(x)


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.tanh)
def tanh(x: float) -> float:
    return math.tanh(x)


@elementwise(on_complex=complex_forms.tanh_grad)
def tanh_grad(out: float, out_grad: float) -> float:
    return out_grad * (1 - out * out)


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.asinh)
def asinh(x: float) -> float:
    return math.asinh(x)


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.acosh)
def acosh(x: float) -> float:
    return math.acosh(x)


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.atanh)
def atanh(x: float) -> float:
    return math.atanh(x)


@elementwise(dtypes=ALL_DTYPES)
def erf(x: float) -> float:
    return math.erf(x)


@elementwise(dtypes=NUMBERS, on_complex=complex_forms.square)
def square(x: float) -> float:
    return x * x


@elementwise(dtypes=NUMBERS, on_complex=complex_forms.absolute)
def absolute(x: float) -> float:
    return abs(x)


@elementwise(dtypes=NUMBERS, on_complex=complex_forms.sign)
def sign(x: float) -> float:
    return 1.0 if x > 0 else -1.0 if x < 0 else 0.0 if x == 0 else math.nan


@elementwise(dtypes=NUMBERS)
def floor(x: float) -> float:
    return math.floor(x)


@elementwise(dtypes=NUMBERS)
def ceil(x: float) -> float:
    return math.ceil(x)


@elementwise(dtypes=NUMBERS)
def trunc(x: float) -> float:
    return math.trunc(x)


@elementwise(on_complex=PARTWISE)
def round_to(x: float, decimals: int) -> float:
    if decimals == 0:
        return round(x)
    factor = 10.0 ** abs(decimals)
    if decimals < 0:
        return round(x / factor) * factor if math.isfinite(factor) else 0.0 * x
    return round(x * factor) / factor if math.isfinite(x * factor) else x


@elementwise
def nan_to_num(x: float, nan: float, posinf: float, neginf: float) -> float:
    return nan if math.isnan(x) else posinf if x == math.inf else neginf if x == -math.inf else x


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.fill)
def fill(x: float, value: float) -> float:
    return value
