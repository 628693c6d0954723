# mypy: no-warn-return-any
"""The LU factorisation, and the determinants that follow from it."""

from __future__ import annotations

import math
import warnings

import numpy as np

from opsmith.kernels.indexing.gathering import take_along_axis
from opsmith.kernels.linalg.algebra import adjoint, conj, eye_like, left_divide, nothing, real, right_divide, size
from opsmith.kernels.linalg.batches import (
    FIELDS,
    column_major,
    fill_identity,
    flat,
    matrix_shape,
    new_info,
    new_matrices,
    square_shape,
    store,
    suits_cupy,
    with_cupy,
)
from opsmith.kernels.linalg.lapack import lapack
from opsmith.kernels.meta import Array, Integers, Ops
from opsmith.runtime import Buffer, Context, Meta, broadcast_shapes, composite, infer_meta, kernel, lowering, prange
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.tensor import Tensor

SINGULAR = "is singular: pivot {} of its LU factorisation is zero"


def factorise(ctx: Context, x: Buffer) -> tuple[Buffer, Buffer, Buffer]:
    """The column-major factors, the pivots and LAPACK's `info`, each with one axis for the batch."""
    a = column_major(ctx, x)
    pivots, info = ctx.scratch((a.shape[0], min(a.shape[1:])), "int32"), new_info(ctx, a)
    lapack(ctx, "getrf", *a.shape[1:], a, pivots, info, out=[a, pivots, info], on_gpu=_factorise_on_gpu)
    return a, pivots, info


def _factorise_on_gpu(a: Array, pivots: Integers, info: Integers) -> None:
    from cupyx.scipy.linalg import lu_factor

    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of a zero pivot, which `info` reports
        for at in range(len(a)):
            a[at], pivots[at] = lu_factor(a[at], check_finite=False)
    pivots += 1
    is_zero = a.diagonal(0, 1, 2) == 0
    info[...] = (is_zero.argmax(1) + 1) * is_zero.any(1)


@infer_meta
def LUInferMeta(x: Meta, pivot: bool) -> tuple[Meta, Meta, Meta]:
    if not pivot:
        raise ValueError("pivot=False is not supported: LAPACK has no LU factorisation without pivoting")
    batch, _, _, least = matrix_shape(x)
    return x, Meta((*batch, least), "int32"), Meta(batch, "int32")


@lowering(dtypes=FIELDS)
def lu(ctx: Context, x: Buffer, out: Buffer, pivots: Buffer, infos: Buffer) -> tuple[Buffer, Buffer, Buffer]:
    factors, swaps, info = factorise(ctx, x)
    store(ctx, factors, out)
    return out, swaps.reshape(*pivots.shape), info.reshape(*infos.shape)


@composite
def lu_grad(ops: Ops, out: Tensor, pivots: Tensor, out_grad: Tensor) -> Tensor:
    """By blocks: the leading square, and what lies below it or to its right."""
    k = size(ops, pivots, -1)
    square, square_grad = out[..., :k, :k], out_grad[..., :k, :k]
    below = right_divide(ops, out_grad[..., k:, :k], square, True)
    right = left_divide(ops, square, out_grad[..., :k, k:], False, True)
    lower_grad = square_grad - ops.matmul(right, adjoint(ops, out[..., :k, k:]))
    upper_grad = square_grad - ops.matmul(adjoint(ops, out[..., k:, :k]), below)
    lower, upper = ops.tril(square, -1) + eye_like(ops, square), ops.triu(square)
    inner = ops.tril(ops.matmul(adjoint(ops, lower), lower_grad), -1)
    inner = inner + ops.triu(ops.matmul(upper_grad, adjoint(ops, upper)))
    corner = right_divide(ops, left_divide(ops, square, inner, False, True), square, True)
    rows = [ops.concat([corner, right], -1), ops.concat([below, out_grad[..., k:, k:]], -1)]  # the last block is empty
    return ops.swap_rows(ops.concat(rows, -2), pivots, True)


@infer_meta
def SwapRowsInferMeta(x: Meta, pivots: Meta) -> Meta:
    batch, rows, columns, _ = matrix_shape(x)
    if pivots.ndim < 1 or pivots.dtype.kind != "int" or 0 <= rows < pivots.shape[-1]:
        raise ValueError("the pivots must be integers, with at most one for each row along their last axis")
    return Meta((*broadcast_shapes(batch, pivots.shape[:-1]), rows, columns), x.dtype)


@kernel(backend="any")
def _row_order(pivots: Integers, reverse: bool, order: Integers) -> None:
    for at in prange(order.shape[0]):
        for row in range(order.shape[1]):
            order[at, row] = row
        for step in range(pivots.shape[1]):
            row = pivots.shape[1] - 1 - step if reverse else step
            other = pivots[at, row] - 1
            if not 0 <= other < order.shape[1]:
                raise IndexError(f"pivot {other + 1} is not a row from 1 to {order.shape[1]}")
            order[at, row], order[at, other] = order[at, other], order[at, row]


@lowering(dtypes=FIELDS)
def swap_rows(ctx: Context, x: Buffer, pivots: Buffer, reverse: bool, out: Buffer) -> None:
    order = ctx.scratch((*pivots.shape[:-1], x.shape[-2]), "int64")
    ctx.launch(_row_order, flat(ctx.contiguous(pivots, "int32"), 1), reverse, out=flat(order, 1))
    take_along_axis(ctx, x.broadcast_to(out.shape), order[..., None].broadcast_to(out.shape), out.ndim - 2, out)


@composite
def lu_unpack(ops: Ops, x: Tensor, y: Tensor, unpack_ludata: bool, unpack_pivots: bool) -> object:
    batch, _, _, least = matrix_shape(x.meta)
    if y.ndim != len(batch) + 1 or (min(least, y.shape[-1]) >= 0 and least != y.shape[-1]):
        raise ValueError(f"lu_unpack: pivots of shape {y.shape} do not belong to factors of shape {x.shape}")
    rows, k = size(ops, x, -2), size(ops, y, -1)
    permutation = (
        ops.swap_rows(ops.eye(rows, rows, x.dtype, place_of(x)), y, True) if unpack_pivots else nothing(ops, x)
    )
    if not unpack_ludata:
        return permutation, nothing(ops, x), nothing(ops, x)
    return permutation, ops.tril(x[..., :k], -1) + eye_like(ops, x[..., :k]), ops.triu(x[..., :k, :])


@composite
def lu_solve(ops: Ops, b: Tensor, lu: Tensor, pivots: Tensor, trans: str) -> Tensor:
    rows = square_shape(lu.meta, "lu")[1]
    if not pivots.ndim or (min(rows, pivots.shape[-1]) >= 0 and rows != pivots.shape[-1]):
        raise ValueError(f"lu_solve: pivots of shape {pivots.shape} do not belong to factors of shape {lu.shape}")
    if trans == "N":
        return ops.triangular_solve(lu, ops.triangular_solve(lu, ops.swap_rows(b, pivots), False, False, True), True)
    lu = conj(ops, lu) if trans == "C" else lu
    solved = ops.triangular_solve(lu, ops.triangular_solve(lu, b, True, True), False, True, True)
    return ops.swap_rows(solved, pivots, True)


@infer_meta
def DetInferMeta(x: Meta) -> Meta:
    return Meta(square_shape(x)[0], x.dtype)


@infer_meta
def SlogdetInferMeta(x: Meta) -> Meta:
    return Meta((2, *square_shape(x)[0]), x.dtype)


def _signed_logarithm(factors: Array, pivots: Integers) -> tuple[Array, Array]:
    """Of the determinants, in 64 bits. `factors` may be transposed."""
    diagonal = factors.diagonal(0, 1, 2).astype(np.promote_types(factors.dtype, np.float64))
    swaps = np.count_nonzero(pivots != np.arange(1, pivots.shape[1] + 1), axis=1)
    return (1 - 2 * (swaps % 2)) * np.sign(diagonal).prod(1), np.log(abs(diagonal)).sum(1)


def _determinants(factors: Array, pivots: Integers) -> Array:
    """The plain product is exact for small whole numbers. The logarithms serve where a part of it leaves the range."""
    sign, logarithm = _signed_logarithm(factors, pivots)
    product, estimate = abs(factors.diagonal(0, 1, 2)).prod(1, np.float64), np.exp(logarithm)
    return sign * np.where(abs(product - estimate) <= 1e-10 * estimate, product, estimate) + 0.0


@lowering(dtypes=FIELDS)
def det(ctx: Context, x: Buffer, out: Buffer) -> None:
    if suits_cupy(ctx, x):
        with_cupy(ctx, np.linalg.det, x, out=out, checked=False)
        return
    factors, pivots, _ = factorise(ctx, x)

    def finish(factors: Array, pivots: Integers, out: Array) -> None:
        out[...] = _determinants(factors, pivots)

    ctx.call_library(finish, factors.swapaxes(1, 2), pivots, out=flat(out, 0))


@lowering(dtypes=FIELDS)
def slogdet(ctx: Context, x: Buffer, out: Buffer) -> None:
    if suits_cupy(ctx, x):
        with_cupy(ctx, np.linalg.slogdet, x, out=(out[0], out[1]), checked=False)
        return
    factors, pivots, _ = factorise(ctx, x)

    def finish(factors: Array, pivots: Integers, out: Array) -> None:
        out[...] = _signed_logarithm(factors, pivots)

    ctx.call_library(finish, factors.swapaxes(1, 2), pivots, out=out.reshape(2, out.size // 2))


@composite("det_grad")
def det_grad_rule(ops: Ops, x: Tensor, out: Tensor, out_grad: Tensor) -> Tensor:
    return (out_grad * conj(ops, out))[..., None, None] * adjoint(ops, ops.inverse(x))


@lowering(dtypes=FIELDS)
def det_grad(ctx: Context, x: Buffer, out_grad: Buffer, x_grad: Buffer) -> None:
    """The cofactors. They are the determinant times the inverse, except for a singular matrix."""
    if out_grad.shape != square_shape(x.meta)[0] or out_grad.dtype is not x.dtype:
        raise ValueError("out_grad must have one number for each matrix of x")
    if not x.size:
        return
    factors, pivots, info = factorise(ctx, x)
    inverses = new_matrices(ctx, x.shape, x.dtype)
    fill_identity(ctx, inverses)
    lapack(ctx, "getrs", "C", *inverses.shape[1:], factors, pivots, inverses, info, out=[inverses, info])

    def finish(x: Array, factors: Array, pivots: Integers, inverses: Array, scale: Array, out: Array) -> None:
        np.multiply(_determinants(factors, pivots).conj()[:, None, None], inverses, out=out, casting="same_kind")
        if (is_singular := ~np.isfinite(inverses).all((1, 2))).any():
            is_singular &= np.isfinite(x).all((1, 2))
            out[is_singular] = _cofactors(x[is_singular])
        out *= scale[:, None, None]

    given = flat(ctx.contiguous(x), 2), factors, pivots, inverses, ctx.reshape(out_grad, [math.prod(out_grad.shape)])
    ctx.call_library(finish, *given, out=flat(x_grad, 2), batched=True)


def _cofactors(x: Array) -> Array:
    """Their conjugates, from the SVD (Stewart, 1998): each singular value gives way to the product of the others."""
    u, s, vh = np.linalg.svd(x)
    others = np.where(np.eye(s.shape[1], dtype=bool), 1, s[:, None, :]).prod(2)
    return (np.linalg.det(u @ vh).conj()[:, None] * others)[:, None, :] * u @ vh


@composite
def slogdet_grad(ops: Ops, x: Tensor, out: Tensor, out_grad: Tensor) -> Tensor:
    weight = real(ops, out_grad[1])
    if x.dtype.is_complex:  # the sign turns with the determinant
        weight = ops.complex(weight, ops.imag(out_grad[0] * ops.conj(out[0])))
    return weight[..., None, None] * adjoint(ops, ops.inverse(x))
