"""The gradients of matrix products."""

from __future__ import annotations

import math
from typing import Any

from opsmith.kernels.elementwise.complex_numbers import conjugate
from opsmith.kernels.gemm import gemm
from opsmith.kernels.reduction.sums import sum_to
from opsmith.runtime import Buffer, Context, composite, lowering


@composite
def matmul_grad(
    ops: Any, x: Any, y: Any, out_grad: Any, transpose_x: bool, transpose_y: bool, x_grad: bool, y_grad: bool
) -> Any:
    # As a row and a column, vectors need no cases of their own.
    x, y = conjugate(ops, x) if y_grad else x, conjugate(ops, y) if x_grad else y
    a, b, grad = x, y, out_grad
    if y.ndim == 1:
        b, grad, transpose_y = ops.unsqueeze(y, -1), ops.unsqueeze(grad, -1), False
    if x.ndim == 1:
        a, grad, transpose_x = ops.unsqueeze(x, 0), ops.unsqueeze(grad, -2), False
    da = db = None
    if x_grad:
        da = ops.matmul(b, grad, transpose_y, True) if transpose_x else ops.matmul(grad, b, False, not transpose_y)
    if y_grad:
        if b.ndim == 2 and a.ndim > 2 and not transpose_x and min(b.shape) > 0:  # one product also sums the batch
            depth, width = reversed(b.shape) if transpose_y else b.shape
            a, grad = ops.reshape(a, [-1, depth]), ops.reshape(grad, [-1, width])
        db = ops.matmul(grad, a, True, transpose_x) if transpose_y else ops.matmul(a, grad, not transpose_x, False)
        db = ops.sum(db, -1) if y.ndim == 1 else db
    return da, db


@composite("linear")
def linear_rule(ops: Any, x: Any, weight: Any, bias: Any) -> Any:
    product = ops.matmul(x, weight)
    return product if bias is None else ops.add(product, bias)


@composite("linear_grad")
def linear_grad_rule(ops: Any, x: Any, weight: Any, out_grad: Any, x_grad: bool, weight_grad: bool) -> Any:
    return *matmul_grad(ops, x, weight, out_grad, False, False, x_grad, weight_grad), out_grad


@lowering
def linear_grad(
    ctx: Context,
    x: Buffer,
    weight: Buffer,
    bias: Buffer | None,
    out_grad: Buffer,
    x_grad: Buffer | None,
    weight_grad: Buffer | None,
    bias_grad: Buffer | None,
) -> None:
    if weight.ndim != 2 or x.shape[-1:] != weight.shape[:1] or out_grad.shape != x.shape[:-1] + weight.shape[1:]:
        raise ValueError("x, weight and out_grad are not those of one linear op")
    if not x.dtype is weight.dtype is out_grad.dtype:
        raise ValueError("x, weight and out_grad must have one dtype")
    rows = math.prod(x.shape[:-1])
    grad = ctx.reshape(out_grad, (rows, weight.shape[1]))
    if x_grad:
        gemm(ctx, grad, weight.transpose(1, 0), x_grad.reshape(rows, weight.shape[0]))
    if weight_grad:
        gemm(ctx, ctx.reshape(x, (rows, weight.shape[0])).transpose(1, 0), grad, weight_grad)
    if bias_grad:
        sum_to(ctx, out_grad, bias_grad)
