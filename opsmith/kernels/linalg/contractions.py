# mypy: no-warn-return-any
"""Matrix products with fixed ranks or an epilogue, sums over indices, and the distances between rows."""

from __future__ import annotations

import numpy as np

from opsmith.kernels.meta import Array, Ops, check_shape
from opsmith.runtime import FLOATS, NUMBERS, arraywise, composite, shapes_agree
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


@composite
def dot(ops: Ops, x: Tensor, y: Tensor) -> Tensor:
    _require_ranks("dot", x, y, (1, 1), (2, 2))
    _require_equal("dot", "shapes", x.shape, y.shape)
    if x.dtype.is_half and y.dtype is x.dtype:  # a matrix product widens as it goes
        return ops.matmul(x[..., None, :], y[..., None])[..., 0, 0]
    product = ops.multiply(x, y)
    return ops.sum(product, -1, product.dtype)


def _scaled_sum(ops: Ops, input: Tensor, x: Tensor, y: Tensor, beta: float, alpha: float) -> Tensor:
    if x.dtype.is_half and y.dtype is x.dtype:  # so that it is rounded once
        with casting(None):
            input, wide_x, wide_y = (ops.cast(operand, "float32") for operand in (input, x, y))
            return ops.cast(_scaled_sum(ops, input, wide_x, wide_y, beta, alpha), x.dtype)
    product = ops.matmul(x, y)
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
    return np.trace(x, offset, axis1, axis2, x.dtype)


@arraywise(dtypes=(*NUMBERS, *COMPLEX))
def einsum(x: list[Array], equation: str) -> tuple[Array, list[Array], list[Array]]:
    unused = [np.zeros(0, operand.dtype) for operand in x]
    return np.einsum(equation, *x), unused, unused


@arraywise(dtypes=FLOATS)
def cdist(x: Array, y: Array, p: float, compute_mode: str) -> Array:
    if min(x.ndim, y.ndim) < 2 or x.shape[-1] != y.shape[-1]:
        raise ValueError("x and y must be matrices, or batches of them, with equally long rows")
    if not x.shape[-1]:
        return (x[..., None, :] - y[..., None, :, :]).sum(-1)
    if p != 2 or compute_mode == "donot_use_mm_for_euclid_dist":
        return np.linalg.norm(x[..., None, :] - y[..., None, :, :], p, axis=-1)
    if compute_mode != "use_mm_for_euclid_dist" and max(x.shape[-2], y.shape[-2]) <= 25:
        return np.linalg.norm(x[..., None, :] - y[..., None, :, :], axis=-1)
    squares = (x * x).sum(-1)[..., None] + (y * y).sum(-1)[..., None, :] - 2 * (x @ y.mT)
    return np.where(squares <= 0, 0, np.sqrt(squares))


@arraywise(dtypes=FLOATS)
def pdist(x: Array, p: float) -> Array:
    check_shape("x", x, "rows", "features")
    return cdist(x, x, p, "donot_use_mm_for_euclid_dist")[np.triu_indices(x.shape[0], 1)]


@arraywise(dtypes=FLOATS)
def norm(x: Array, axis: int, epsilon: float) -> tuple[Array, Array]:
    length = np.sqrt(np.square(x).sum(axis, keepdims=True) + epsilon)
    return x / length, length
