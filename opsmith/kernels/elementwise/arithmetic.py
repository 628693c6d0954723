"""The four operations, negation and scaling."""

from __future__ import annotations

from typing import Any

from opsmith.kernels.elementwise import complex_forms
from opsmith.kernels.elementwise.complex_numbers import conjugate
from opsmith.runtime import ALL_DTYPES, NUMBERS, PARTWISE, composite, elementwise
from opsmith.runtime.compiler.slopes import over, times


@elementwise(dtypes=ALL_DTYPES, on_complex=PARTWISE)
def add(x: float, y: float) -> float:
    return x + y


@composite
def add_grad(ops: Any, out_grad: Any) -> Any:
    return out_grad, out_grad


@elementwise(dtypes=NUMBERS, on_complex=PARTWISE)
def subtract(x: float, y: float) -> float:
    return x - y


@composite
def subtract_grad(ops: Any, out_grad: Any, y_grad: bool) -> Any:
    return out_grad, ops.negative(out_grad) if y_grad else None


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.multiply)
def multiply(x: float, y: float) -> float:
    return x * y


@composite
def multiply_grad(ops: Any, x: Any, y: Any, out_grad: Any, x_grad: bool, y_grad: bool) -> Any:
    dx = ops.multiply(out_grad, conjugate(ops, y)) if x_grad else None
    return dx, ops.multiply(out_grad, conjugate(ops, x)) if y_grad else None


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.divide)
def divide(x: float, y: float) -> float:
    return x / y


def product_over(a: float, b: float, divisor: float) -> float:
    """`a * b / divisor`. The smaller factor is the one that grows, so that no step overflows before the result does."""
    divides_a = (abs(a) < abs(b)) == (abs(divisor) < 1)
    return times(over(a if divides_a else b, divisor), b if divides_a else a)


def _by_divisor(x: float, y: float, out_grad: float) -> float:
    return -product_over(x / y, out_grad, y)


divide._gradients[1] = _by_divisor


@elementwise(dtypes=NUMBERS, on_complex=PARTWISE)
def negative(x: float) -> float:
    return -x


@elementwise(dtypes=NUMBERS, on_complex=complex_forms.scale)
def scale(x: float, scale: float, bias: float, bias_after_scale: bool) -> float:
    return x * scale + bias if bias_after_scale else (x + bias) * scale
