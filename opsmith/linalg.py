"""Linear algebra. A matrix lies on the last two axes, and any axes ahead of those are a batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from opsmith.gaps import late_names
from opsmith.generated import _C_ops
from opsmith.generated.methods import (
    cholesky,
    cholesky_solve,
    cross,
    det,
    eig,
    eigh,
    lu_solve,
    lu_unpack,
    matmul,
    matrix_power,
    multi_dot,
    pinv,
    slogdet,
    svd,
    triangular_solve,
)
from opsmith.generated.methods import inverse as inv
from opsmith.runtime.eager.methods import named
from opsmith.runtime.ops.argument_types import Axis, DTypeLike
from opsmith.runtime.tensor import Tensor
from opsmith.tensor import diagonal, matrix_transpose, norm
from opsmith.tensor.decompositions import (
    cholesky_inverse,
    cond,
    eigvals,
    eigvalsh,
    householder_product,
    lstsq,
    lu,
    matrix_exp,
    matrix_rank,
    ormqr,
    pca_lowrank,
    qr,
    solve,
    svd_lowrank,
    svdvals,
)
from opsmith.tensor.products import corrcoef, cov, vecdot
from opsmith.tensor.reduction import cast_if, magnitudes

__all__ = [
    "cholesky", "cholesky_inverse", "cholesky_solve", "cond", "corrcoef", "cov", "cross", "det", "diagonal", "eig",
    "eigh", "eigvals", "eigvalsh", "householder_product", "inv", "lstsq", "lu", "lu_solve", "lu_unpack", "matmul",
    "matrix_exp", "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "multi_dot", "norm", "ormqr",
    "pca_lowrank", "pinv", "qr", "slogdet", "solve", "svd", "svd_lowrank", "svdvals", "triangular_solve", "vecdot",
    "vector_norm",
]  # fmt: skip


def vector_norm(
    x: Tensor,
    p: float = 2.0,
    axis: Axis = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """The norm of order p of the elements along any number of axes, or of all of them."""
    if not isinstance(p, (int, float)):
        raise ValueError(f"vector_norm: p must be a number, got {p!r}")
    return named(_C_ops.p_norm(magnitudes(cast_if(x, dtype)), p, () if axis is None else axis, keepdim), name)


def matrix_norm(
    x: Tensor, p: float | str = "fro", axis: Sequence[int] = (-2, -1), keepdim: bool = False, name: str | None = None
) -> Tensor:
    """`norm` of the matrices on two axes."""
    if not isinstance(axis, (list, tuple)) or len(axis) != 2:
        raise ValueError(f"matrix_norm: axis must name two axes, got {axis}")
    return norm(x, p, axis, keepdim, name=name)


if not TYPE_CHECKING:
    __getattr__ = late_names(globals(), {})
