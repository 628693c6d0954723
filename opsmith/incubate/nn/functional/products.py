"""Matrix products with a bias and an activation."""

from __future__ import annotations

from opsmith.generated import _C_ops
from opsmith.runtime.eager.methods import named
from opsmith.runtime.tensor import Tensor


def fused_matmul_bias(
    x: Tensor,
    y: Tensor,
    bias: Tensor | None = None,
    transpose_x: bool = False,
    transpose_y: bool = False,
    name: str | None = None,
) -> Tensor:
    """`x @ y + bias`."""
    if bias is None:
        return named(_C_ops.matmul(x, y, transpose_x, transpose_y), name)
    return named(fused_linear_activation(x, y, bias, transpose_x, transpose_y), name)


def fused_linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, transpose_weight: bool = False, name: str | None = None
) -> Tensor:
    """`linear`, for a weight that may lie transposed."""
    return fused_matmul_bias(x, weight, bias, False, transpose_weight, name)


def fused_linear_activation(
    x: Tensor, y: Tensor, bias: Tensor, trans_x: bool = False, trans_y: bool = False, activation: str | None = None
) -> Tensor:
    """`x @ y + bias`, and then "relu", the "gelu" that is approximated by tanh, or nothing."""
    return _C_ops.fused_gemm_epilogue(x, y, bias, trans_x, trans_y, activation or "none")[0]
