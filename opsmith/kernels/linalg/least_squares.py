# mypy: no-warn-return-any
"""Least-squares solutions."""

from __future__ import annotations

import numpy as np

from opsmith.kernels.gemm import gemm
from opsmith.kernels.linalg.algebra import size
from opsmith.kernels.linalg.batches import (
    REALS,
    column_major,
    flat,
    matrix_shape,
    new_info,
    new_matrices,
    require_success,
    store,
    system_batch,
    unflattened,
)
from opsmith.kernels.linalg.functions import pinv_grad
from opsmith.kernels.linalg.lapack import Argument, Work, lapack
from opsmith.kernels.linalg.spectra_grads import svdvals_grad
from opsmith.kernels.meta import Array, Ops
from opsmith.runtime import Buffer, Context, Meta, arraywise, composite, dtypes, infer_meta, lowering
from opsmith.runtime.tensor import Tensor


@infer_meta
def LstsqInferMeta(x: Meta, y: Meta, rcond: float, driver: str) -> tuple[Meta, Meta, Meta, Meta]:
    batch, (_, rows, columns, least) = system_batch(x, y), matrix_shape(x)
    residuals = (*batch, y.shape[-1])
    if driver == "gelsy" or 0 <= rows <= columns:
        residuals = (0,)
    elif least < 0 and not batch:
        residuals = (-1,)
    return (
        Meta((*batch, columns, y.shape[-1]), x.dtype),
        Meta(residuals, x.dtype),
        Meta((0,), "int64") if driver == "gels" else Meta(batch, "int32"),
        Meta((*batch, least) if driver in ("gelsd", "gelss") else (0,), x.dtype),
    )


@lowering(dtypes=REALS)
def lstsq(
    ctx: Context,
    x: Buffer,
    y: Buffer,
    rcond: float,
    driver: str,
    solution: Buffer,
    residuals: Buffer,
    rank: Buffer,
    singular_values: Buffer,
) -> None:
    batch, (rows, columns), sides = solution.shape[:-2], x.shape[-2:], y.shape[-1]
    x = x.broadcast_to((*batch, rows, columns))
    # Each right-hand side has room for its solution, and there is one at least, or LAPACK would not find the rank.
    a, b = column_major(ctx, x), new_matrices(ctx, (*batch, max(rows, columns), max(sides, 1)), x.dtype)
    ctx.fill(b, 0)
    ctx.copy(y, unflattened(b, x)[..., :rows, :sides])
    ctx.fill(rank, 0)
    if x.size:
        _least_squares(ctx, driver, a, b, rcond, rank.reshape(rank.size), singular_values)
    store(ctx, b[:, :columns, :sides], solution)
    if residuals.size:
        fitted = ctx.scratch((*batch, rows, sides), x.dtype)
        gemm(ctx, x, solution, fitted)
        ctx.call(_squared_distances, fitted, y, out=residuals)


def _least_squares(ctx: Context, driver: str, a: Buffer, b: Buffer, rcond: float, rank: Buffer, values: Buffer) -> None:
    (count, rows, columns), info = a.shape, new_info(ctx, a)
    arguments: list[Argument] = [rows, columns, b.shape[2], a, b]
    if driver == "gels":
        arguments = ["N", *arguments, Work(a.dtype)]
    else:
        extra = ctx.scratch((count, columns), "int32") if driver == "gelsy" else flat(values, 1)
        ctx.fill(extra, 0)  # which leaves gelsy free to move every column
        arguments += [extra, a.dtype.numpy.type(rcond), rank, Work(a.dtype)]
    if driver == "gelsd":  # its documented need, with a level of halving for each bit of the size
        least = min(rows, columns)
        arguments.append(Work(dtypes.int32, least * (3 * least.bit_length() + 11)))
    written = [x for x in (*arguments, info) if isinstance(x, Buffer)]
    lapack(ctx, driver, *arguments, info, out=written, needs_finite=True)
    require_success(ctx, info, "lacks the full rank that gels needs" if driver == "gels" else "made the SVD fail")


@composite
def lstsq_grad(
    ops: Ops,
    x: Tensor,
    y: Tensor,
    out: Tensor,
    out_grad: Tensor,
    residuals_grad: Tensor | None,
    s_grad: Tensor | None,
    rcond: float,
    driver: str,
) -> tuple[Tensor, Tensor]:
    """The solution is the pseudo-inverse times y."""
    rcond = 0.0 if driver == "gels" else rcond
    x_grads, y_grads = [], []
    if residuals_grad is not None and driver != "gelsy" and not 0 <= x.shape[-2] <= x.shape[-1]:
        if residuals_grad.shape == [-1]:  # it is empty if x turns out not to be tall
            residuals_grad = ops.concat([residuals_grad, ops.full_like(ops.sum(y, 0), 0)], 0)[: size(ops, y, -1)]
        error_grad = (ops.matmul(x, out) - y) * (2 * residuals_grad[..., None, :])
        out_grad = out_grad + ops.matmul(x, error_grad, True)
        x_grads, y_grads = [ops.matmul(error_grad, out, False, True)], [-error_grad]
    x_grads.append(pinv_grad(ops, x, ops.matmul(out_grad, y, False, True), rcond, False))
    y_grads.append(ops.matmul(ops.pinv(x, rcond), out_grad, True))
    if s_grad is not None and driver in ("gelsd", "gelss"):
        x_grads.append(svdvals_grad(ops, x, s_grad))
    return ops.add_n(x_grads), ops.add_n(y_grads)


@arraywise
def _squared_distances(x: Array, y: Array) -> Array:
    return np.square(x - y).sum(-2)
