# mypy: no-warn-return-any
"""Matrix products with fixed ranks or an epilogue, and sums over indices."""

from __future__ import annotations

import numpy as np

from opsmith.kernels.meta import Array, Ops
from opsmith.runtime import NUMBERS, arraywise, composite, normalize_axes, shapes_agree
from opsmith.runtime.core.mode import casting
from opsmith.runtime.dtypes import COMPLEX
from opsmith.runtime.tensor import Tensor


def _require_ranks(caller: str, x: Tensor, y: Tensor, *ranks: tuple[int, int]) -> None:
    if (x.ndim, y.ndim) not in ranks:
        allowed = ", or ".join(f"{a} and {b}" for a, b in ranks)
        raise ValueError(f"{caller}: the operands must have {allowed} axes, got shapes {x.shape} and {y.shape}")


def _require_equal(caller: str, what: str, a: list[int], b: list[int]) -> None:
    if not shapes_agree(tuple(a), tuple(b)):
        raise ValueError(f"{caller}: the {what} must be equal, got {a} and {b}")


@composite
def bmm(ops: Ops, x: Tensor, y: Tensor) -> Tensor:
    _require_ranks("bmm", x, y, (3, 3))
    _require_equal("bmm", "batch sizes", x.shape[:1], y.shape[:1])
    return ops.matmul(x, y)


@composite
def mv(ops: Ops, x: Tensor, vec: Tensor) -> Tensor:
    _require_ranks("mv", x, vec, (2, 1))
    return ops.matmul(x, vec)


@arraywise(dtypes=(*NUMBERS, *COMPLEX))
def dot(x: Array, y: Array) -> Array:
    if x.ndim not in (1, 2) or x.shape != y.shape:
        raise ValueError("the shapes must be equal, with 1 or 2 axes")
    return (x * y).sum(-1, x.dtype)


def _scaled_sum(ops: Ops, input: Tensor, x: Tensor, y: Tensor, beta: float, alpha: float) -> Tensor:
    if x.dtype.is_half and y.dtype is x.dtype:  # so that it is rounded once
        with casting(None):
            input, wide_x, wide_y = (ops.cast(operand, "float32") for operand in (input, x, y))
            return ops.cast(_scaled_sum(ops, input, wide_x, wide_y, beta, alpha), x.dtype)
    product = ops.matmul(x, y)
    if beta == 0:  # as in BLAS, not even a NaN in it counts
        input = ops.where(ops.full_like(input, False, "bool"), input, ops.full_like(input, 0))
    addend = ops.expand_as(input if beta == 1 else input * beta, product)
    return addend + (product if alpha == 1 else product * alpha)


@composite
def addmm(ops: Ops, input: Tensor, x: Tensor, y: Tensor, beta: float, alpha: float) -> Tensor:
    _require_ranks("addmm", x, y, (2, 2))
    return _scaled_sum(ops, input, x, y, beta, alpha)


@composite
def baddbmm(ops: Ops, input: Tensor, x: Tensor, y: Tensor, beta: float, alpha: float) -> Tensor:
    _require_ranks("baddbmm", x, y, (3, 3))
    _require_equal("baddbmm", "batch sizes", x.shape[:1], y.shape[:1])
    return _scaled_sum(ops, input, x, y, beta, alpha)


@composite
def fused_gemm_epilogue(
    ops: Ops, x: Tensor, y: Tensor, bias: Tensor, trans_x: bool, trans_y: bool, activation: str
) -> tuple[Tensor, Tensor | None]:
    if y.ndim != 2 or bias.ndim != 1 or x.ndim < 2 or (trans_x and x.ndim > 2):
        shapes = f"got shapes {x.shape}, {y.shape} and {bias.shape}"
        raise ValueError(f"fused_gemm_epilogue: y, and x if transposed, must be matrices and bias a vector, {shapes}")
    out = ops.linear(ops.transpose(x, [1, 0]) if trans_x else x, ops.transpose(y, [1, 0]) if trans_y else y, bias)
    if activation == "none":
        return out, None
    return ops.relu(out) if activation == "relu" else ops.gelu(out, True), out


@arraywise(dtypes=(*NUMBERS, *COMPLEX))
def trace(x: Array, offset: int, axis1: int, axis2: int) -> Array:
    first, second = normalize_axes((axis1, axis2), x.ndim)
    return np.trace(x, offset, first, second, x.dtype)


@arraywise(dtypes=(*NUMBERS, *COMPLEX))
def einsum(x: list[Array], equation: str) -> tuple[Array, list[Array], list[Array]]:
    unused = [np.zeros(0, operand.dtype) for operand in x]
    return np.einsum(equation, *x), unused, unused
