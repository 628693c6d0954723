"""Eigenvalues, singular values, and the rank."""

from __future__ import annotations

import functools

import numpy as np

from opsmith.kernels.creation.ranges_and_diagonals import tril, triu
from opsmith.kernels.linalg.batches import (
    FIELDS,
    column_major,
    fill_identity,
    flat,
    matrix_shape,
    new_info,
    new_matrices,
    require_success,
    square_shape,
    store,
    suits_cupy,
    unflattened,
    with_cupy,
)
from opsmith.kernels.linalg.lapack import Work, lapack, require_finite
from opsmith.kernels.meta import Array
from opsmith.runtime import Buffer, Context, Meta, Number, arraywise, broadcast_shapes, dtypes, infer_meta, lowering

_STALLED = "made the iteration fail to converge"


@infer_meta
def EighInferMeta(x: Meta, is_test: bool) -> tuple[Meta, Meta]:
    batch, size = square_shape(x)
    return Meta((*batch, size), x.dtype.real), Meta((0,) if is_test else (*batch, size, size), x.dtype)


@lowering(dtypes=FIELDS)
def eigh(ctx: Context, x: Buffer, uplo: str, values: Buffer, vectors: Buffer | None) -> None:
    if not x.size:
        return
    a = new_matrices(ctx, x.shape, x.dtype)
    (tril if uplo == "L" else triu)(ctx, x, 0, unflattened(a, x))
    vectors = vectors if vectors and vectors.size else None
    if suits_cupy(ctx, x):
        solver = functools.partial(np.linalg.eigh if vectors else np.linalg.eigvalsh, UPLO=uplo)
        with_cupy(ctx, solver, unflattened(a, x), out=(values, vectors) if vectors else values, needs_finite=True)
        return
    w, info = flat(values, 1), new_info(ctx, a)
    work = [Work(x.dtype), *([Work(w.dtype)] if x.dtype.is_complex else []), Work(dtypes.int32)]
    lapack(
        ctx, "syevd", "V" if vectors else "N", uplo, a.shape[1], a, w, *work, info, out=[a, w, info], needs_finite=True
    )
    require_success(ctx, info, _STALLED)
    if vectors:
        store(ctx, a, vectors)


@infer_meta
def SvdInferMeta(x: Meta, full_matrices: bool) -> tuple[Meta, Meta, Meta]:
    batch, rows, columns, least = matrix_shape(x)
    u, vh = (*batch, rows, rows if full_matrices else least), (*batch, columns if full_matrices else least, columns)
    return Meta(u, x.dtype), SvdvalsInferMeta(x), Meta(vh, x.dtype)


@infer_meta
def SvdvalsInferMeta(x: Meta) -> Meta:
    batch, _, _, least = matrix_shape(x)
    return Meta((*batch, least), x.dtype.real)


@lowering(dtypes=FIELDS)
def svd(ctx: Context, x: Buffer, full_matrices: bool, u: Buffer, s: Buffer, vh: Buffer) -> None:
    if not x.size:
        fill_identity(ctx, u)
        fill_identity(ctx, vh)
    elif suits_cupy(ctx, x):
        with_cupy(ctx, np.linalg.svd, x, full_matrices, out=(u, s, vh), needs_finite=True)
    else:
        left, right = new_matrices(ctx, u.shape, x.dtype), new_matrices(ctx, vh.shape, x.dtype)
        _gesdd(ctx, "A" if full_matrices else "S", x, s, left, right)
        store(ctx, left, u)
        store(ctx, right, vh)


@lowering(dtypes=FIELDS)
def svdvals(ctx: Context, x: Buffer, s: Buffer) -> None:
    if suits_cupy(ctx, x):
        with_cupy(ctx, functools.partial(np.linalg.svd, compute_uv=False), x, out=s, needs_finite=True)
    elif x.size:
        _gesdd(ctx, "N", x, s, *(new_matrices(ctx, (*x.shape[:-2], 1, 1), x.dtype) for _ in range(2)))


def _gesdd(ctx: Context, job: str, x: Buffer, s: Buffer, u: Buffer, vh: Buffer) -> None:
    a, s = column_major(ctx, x), flat(s, 1)
    (least, most), info = sorted(a.shape[1:]), new_info(ctx, a)
    reals = 7 * least if job == "N" else least * max(5 * least + 7, 2 * most + 2 * least + 1)
    work = [Work(x.dtype), *([Work(s.dtype, reals)] if x.dtype.is_complex else []), Work(dtypes.int32, 8 * least)]
    lapack(ctx, "gesdd", job, *a.shape[1:], a, s, u, vh, *work, info, out=[a, s, u, vh, info], needs_finite=True)
    require_success(ctx, info, _STALLED)


@infer_meta
def EigInferMeta(x: Meta) -> tuple[Meta, Meta]:
    (batch, size), dtype = square_shape(x), x.dtype.complex
    return Meta((*batch, size), dtype), Meta((*batch, size, size), dtype)


@infer_meta
def EigvalsInferMeta(x: Meta) -> Meta:
    return EigInferMeta(x)[0]


@lowering(dtypes=FIELDS)
def eig(ctx: Context, x: Buffer, values: Buffer, vectors: Buffer | None = None) -> None:
    """By NumPy, which unpacks LAPACK's conjugate pairs."""

    def decompose(a: Array, w: Array, v: Array | None) -> None:
        require_finite(a)
        if v is None:
            w[...] = np.linalg.eigvals(a)
        else:
            w[...], v[...] = np.linalg.eig(a)

    out = flat(values, 1), flat(vectors, 2) if vectors else None
    ctx.call_library(decompose, flat(ctx.contiguous(x), 2), out=out, batched=True, work=x.size * x.shape[-1])


@lowering(dtypes=FIELDS)
def eigvals(ctx: Context, x: Buffer, out: Buffer) -> None:
    eig(ctx, x, out, None)


@infer_meta
def MatrixRankInferMeta(x: Meta, hermitian: bool, atol: Meta | None = None, rtol: Meta | None = None) -> Meta:
    batch = square_shape(x)[0] if hermitian else matrix_shape(x)[0]
    return Meta(broadcast_shapes(batch, *(tol.shape for tol in (atol, rtol) if tol is not None)), "int64")


@lowering(dtypes=FIELDS)
def matrix_rank(
    ctx: Context, x: Buffer, tol: Buffer | Number, use_default_tol: bool, hermitian: bool, out: Buffer
) -> None:
    real = x.dtype.real
    if not isinstance(tol, Buffer):
        number, tol = tol, ctx.scratch((), real)
        ctx.fill(tol, number)
    zero = ctx.constant(0, real)
    matrix_rank_atol_rtol(ctx, x, zero if use_default_tol else tol, None if use_default_tol else zero, hermitian, out)


@lowering(dtypes=FIELDS)
def matrix_rank_atol_rtol(
    ctx: Context, x: Buffer, atol: Buffer, rtol: Buffer | None, hermitian: bool, out: Buffer
) -> None:
    if not x.size:
        ctx.fill(out, 0)
        return
    values = ctx.scratch((*x.shape[:-2], min(x.shape[-2:])), x.dtype.real)
    if hermitian:
        eigh(ctx, x, "L", values, None)
    else:
        svdvals(ctx, x, values)
    default = float(np.finfo(values.dtype.numpy).eps) * max(x.shape[-2:])
    ctx.call(_count_above, values, atol, rtol, default, out=out)


@arraywise
def _count_above(values: Array, atol: Array, rtol: Array | None, default: float) -> Array:
    sizes = abs(values)
    relative = np.where(atol > 0, 0, default) if rtol is None else rtol
    limit = np.maximum(atol, relative * sizes.max(-1)).astype(sizes.dtype)
    return np.asarray((sizes > limit[..., None]).sum(-1))
