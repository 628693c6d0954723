# mypy: no-warn-return-any
"""The Cholesky and QR factorisations."""

from __future__ import annotations

import numpy as np

from opsmith.kernels.creation.ranges_and_diagonals import tril, triu
from opsmith.kernels.linalg.algebra import adjoint, is_square, left_divide, mirrored, right_divide, size
from opsmith.kernels.linalg.batches import (
    FIELDS,
    column_major,
    flat,
    matrix_shape,
    new_info,
    new_matrices,
    require_success,
    store,
    suits_cupy,
    unflattened,
    with_cupy,
)
from opsmith.kernels.linalg.lapack import Work, lapack
from opsmith.kernels.meta import Ops
from opsmith.runtime import Buffer, Context, Meta, composite, infer_meta, lowering
from opsmith.runtime.tensor import Tensor


@lowering(dtypes=FIELDS)
def cholesky(ctx: Context, x: Buffer, upper: bool, out: Buffer) -> None:
    if suits_cupy(ctx, x):
        x, out = (x.swapaxes(-1, -2), out.swapaxes(-1, -2)) if upper else (x, out)
        with_cupy(ctx, np.linalg.cholesky, x, out=out)
        return
    (triu if upper else tril)(ctx, x, 0, out)
    a = flat(out, 2).swapaxes(1, 2)  # LAPACK sees the transposes, whose other factor is the transpose of ours
    info = new_info(ctx, a)
    lapack(ctx, "potrf", "L" if upper else "U", a.shape[1], a, info, out=[a, info])
    require_success(ctx, info, "is not positive definite: its leading minor of order {} is not positive")


@composite
def cholesky_grad(ops: Ops, out: Tensor, out_grad: Tensor, upper: bool) -> Tensor:
    """It is Hermitian, as the input is taken to be (Murray, 2016)."""
    u, u_grad = (out, out_grad) if upper else (adjoint(ops, out), adjoint(ops, out_grad))
    inner = mirrored(ops, ops.matmul(u_grad, adjoint(ops, u))) * 0.5
    return right_divide(ops, left_divide(ops, adjoint(ops, u), inner, False), u, True)


@infer_meta
def QrInferMeta(x: Meta, mode: str) -> tuple[Meta, Meta]:
    batch, rows, columns, least = matrix_shape(x)
    inner = rows if mode == "complete" else least
    return Meta((0,) if mode == "r" else (*batch, rows, inner), x.dtype), Meta((*batch, inner, columns), x.dtype)


@lowering(dtypes=FIELDS)
def qr(ctx: Context, x: Buffer, mode: str, q: Buffer, r: Buffer) -> None:
    if suits_cupy(ctx, x):
        with_cupy(ctx, np.linalg.qr, x, mode, out=r if mode == "r" else (q, r))
        return
    a = column_major(ctx, x)
    count, rows, columns = a.shape
    least, inner = min(rows, columns), r.shape[-2]
    tau, info = ctx.scratch((count, least), x.dtype), new_info(ctx, a)
    if a.size:
        lapack(ctx, "geqrf", rows, columns, a, tau, Work(x.dtype), info, out=[a, tau, info])
    triu(ctx, unflattened(a, r)[..., :inner, :], 0, r)
    if not q.size:
        return
    if inner != columns:
        reflectors, a = a, new_matrices(ctx, q.shape, x.dtype)
        ctx.fill(a[..., least:], 0)
        ctx.copy(reflectors[..., :least], a[..., :least])
    lapack(ctx, "orgqr", rows, inner, least, a, tau, Work(x.dtype), info, out=[a, info])
    store(ctx, a, q)


def leading_columns(ops: Ops, basis: Tensor, grad: Tensor, count: int | Tensor) -> tuple[Tensor, Tensor]:
    """The first columns of a unitary matrix and their gradient. The others turn only to stay orthogonal to these."""
    first, rest = basis[..., :count], basis[..., count:]
    return first, grad[..., :count] - ops.matmul(rest, ops.matmul(adjoint(ops, grad[..., count:]), first))


@composite
def qr_grad(ops: Ops, x: Tensor, q: Tensor, r: Tensor, q_grad: Tensor, r_grad: Tensor, mode: str) -> Tensor:
    if mode == "r":
        q = ops.qr(x)[0]
        q_grad = ops.full_like(q, 0)
    elif mode == "complete":  # slices stop at the end, so these leave a wide matrix's factors whole
        columns = size(ops, x, -1)
        q, q_grad = leading_columns(ops, q, q_grad, columns)
        r, r_grad = r[..., :columns, :], r_grad[..., :columns, :]
    if is_square(r):
        return _tall_qr_grad(ops, q, r, q_grad, r_grad)
    # The columns beyond the leading square of r are q's adjoint times those of x.
    k = size(ops, r, -2)
    q_grad = q_grad + ops.matmul(x[..., k:], adjoint(ops, r_grad[..., k:]))
    leading = _tall_qr_grad(ops, q, r[..., :k], q_grad, r_grad[..., :k])
    return ops.concat([leading, ops.matmul(q, r_grad[..., k:])], -1)


def _tall_qr_grad(ops: Ops, q: Tensor, r: Tensor, q_grad: Tensor, r_grad: Tensor) -> Tensor:
    inner = ops.matmul(r_grad, adjoint(ops, r)) - ops.matmul(adjoint(ops, q), q_grad)
    return right_divide(ops, q_grad + ops.matmul(q, mirrored(ops, inner)), r, True)
