# mypy: no-warn-return-any
"""Functions of a matrix: powers, the exponential and the pseudo-inverse."""

from __future__ import annotations

import math

import numpy as np

from opsmith.kernels.linalg.algebra import adjoint, eye_like, hermitian_part, is_square, size
from opsmith.kernels.linalg.batches import REALS, flat, square_shape
from opsmith.kernels.linalg.spectra_grads import outside_span
from opsmith.kernels.meta import Array, Ops
from opsmith.runtime import Buffer, Context, composite, lowering
from opsmith.runtime.tensor import Tensor


@composite
def matrix_power(ops: Ops, x: Tensor, n: int) -> Tensor:
    square_shape(x.meta, "matrix_power: x")
    if n == 0:  # it has the batch of x, and a gradient of zero
        return ops.where(ops.full_like(x, True, "bool"), eye_like(ops, x), x)
    base = ops.inverse(x) if n < 0 else ops.assign(x) if n == 1 else x
    result = base
    for bit in bin(abs(n))[3:]:
        result = ops.matmul(result, result)
        if bit == "1":
            result = ops.matmul(result, base)
    return result


@lowering(dtypes=REALS)
def matrix_exp(ctx: Context, x: Buffer, out: Buffer) -> None:
    from scipy.linalg import expm

    def exponentiate(a: Array, out: Array) -> None:
        is_finite = np.isfinite(a).all((1, 2), keepdims=True)
        out[...] = np.where(is_finite, expm(np.where(is_finite, a, 0)), np.nan)

    ctx.call_library(
        exponentiate, flat(ctx.contiguous(x), 2), out=flat(out, 2), batched=True, work=x.size * x.shape[-1]
    )


@composite
def matrix_exp_grad(ops: Ops, x: Tensor, out_grad: Tensor) -> Tensor:
    """A corner of the exponential of a block matrix (Mathias, 1996). A large corner would cost it accuracy."""
    n, flipped = size(ops, x, -1), adjoint(ops, x)
    largest = ops.p_norm(out_grad, math.inf, [-2, -1], True)
    unit = ops.where(largest > 0, largest, ops.full_like(largest, 1))
    rows = [ops.concat([flipped, out_grad / unit], -1), ops.concat([ops.full_like(x, 0), flipped], -1)]
    return ops.matrix_exp(ops.concat(rows, -2))[..., :n, n:] * unit


def _inverted_factors(ops: Ops, x: Tensor, rcond: float, hermitian: bool) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """u, s and v of the SVD, and the reciprocals of s with zero for those that are cut off."""
    if hermitian:
        w, v = ops.eigh(x)
        u, s = v * ops.copysign(ops.full_like(w, 1), w)[..., None, :], ops.abs(w)
    else:
        u, s, vh = ops.svd(x)
        v = adjoint(ops, vh)
    is_kept = s > ops.p_norm(s, math.inf, [-1], True) * rcond
    return u, s, v, ops.reciprocal(ops.where(is_kept, s, ops.full_like(s, math.inf)))


@composite
def pinv(ops: Ops, x: Tensor, rcond: float, hermitian: bool) -> Tensor:
    u, _, v, reciprocals = _inverted_factors(ops, x, rcond, hermitian)
    return ops.matmul(v * reciprocals[..., None, :], adjoint(ops, u))


@composite
def pinv_grad(ops: Ops, x: Tensor, out_grad: Tensor, rcond: float, hermitian: bool) -> Tensor:
    """By divided differences of the reciprocals. Unlike the SVD's gradient, they exist where values are equal."""
    u, s, v, reciprocals = _inverted_factors(ops, x, rcond, hermitian)
    across, down = reciprocals[..., None, :], reciprocals[..., None]
    is_mixed, product = ops.logical_xor(across > 0, down > 0), across * down
    gaps, sums = (
        ops.where(is_mixed, s[..., None, :] + sign * s[..., None], ops.full_like(product, math.inf)) for sign in (-1, 1)
    )
    turned = ops.matmul(adjoint(ops, out_grad), v)
    inner = ops.matmul(adjoint(ops, u), turned)
    even = hermitian_part(ops, inner)
    scaled = ops.matmul(
        u, even * ((across - down) / gaps - product) + (inner - even) * ((across + down) / sums + product)
    )
    if not is_square(u):
        scaled = scaled + outside_span(ops, u, turned) * across * across
    grad = ops.matmul(scaled, adjoint(ops, v))
    if not is_square(v):
        grad = grad + ops.matmul(u * across * across, adjoint(ops, outside_span(ops, v, ops.matmul(out_grad, u))))
    return hermitian_part(ops, grad) if hermitian else grad
