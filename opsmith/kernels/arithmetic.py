"""The four operations, negation and scaling."""

from __future__ import annotations

from typing import Any

from opsmith.runtime import ALL_DTYPES, NUMBERS, composite, elementwise


@elementwise(dtypes=ALL_DTYPES)
def add(x: float, y: float) -> float:
    return x + y


@composite
def add_grad(ops: Any, out_grad: Any) -> Any:
    return out_grad, out_grad


@elementwise(dtypes=NUMBERS)
def subtract(x: float, y: float) -> float:
    return x - y


@composite
def subtract_grad(ops: Any, out_grad: Any, y_grad: bool) -> Any:
    return out_grad, ops.negative(out_grad) if y_grad else None


@elementwise(dtypes=ALL_DTYPES)
def multiply(x: float, y: float) -> float:
    return x * y


@composite
def multiply_grad(ops: Any, x: Any, y: Any, out_grad: Any, x_grad: bool, y_grad: bool) -> Any:
    return ops.multiply(out_grad, y) if x_grad else None, ops.multiply(out_grad, x) if y_grad else None


@elementwise(dtypes=ALL_DTYPES)
def divide(x: float, y: float) -> float:
    return x / y


@elementwise(dtypes=NUMBERS)
def negative(x: float) -> float:
    return -x


@elementwise(dtypes=NUMBERS)
def scale(x: float, scale: float, bias: float, bias_after_scale: bool) -> float:
    return x * scale + bias if bias_after_scale else (x + bias) * scale
