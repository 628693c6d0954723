# mypy: no-warn-return-any
"""Linear systems and inverses."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from opsmith.kernels.linalg.algebra import adjoint, conj, left_divide, transposed
from opsmith.kernels.linalg.batches import (
    FIELDS,
    fill_identity,
    flat,
    new_info,
    require_success,
    square_shape,
    suits_cupy,
    system_batch,
    with_cupy,
)
from opsmith.kernels.linalg.lapack import lapack
from opsmith.kernels.linalg.lu import SINGULAR, factorise
from opsmith.kernels.meta import Array, Ops
from opsmith.runtime import Buffer, Context, Meta, composite, infer_meta, lowering
from opsmith.runtime.tensor import Tensor

_PANEL = 256  # the most right-hand sides of one matrix that a thread takes at a time


@infer_meta
def TriangularSolveInferMeta(x: Meta, y: Meta) -> Meta:
    size = square_shape(x)[1]
    return Meta((*system_batch(x, y), max(size, y.shape[-2]), y.shape[-1]), x.dtype)


@infer_meta
def SolveInferMeta(x: Meta, y: Meta) -> Meta:
    if y.ndim != 1 and y.shape != x.shape[:-1]:
        return TriangularSolveInferMeta(x, y)
    return Meta(TriangularSolveInferMeta(x, Meta((*y.shape, 1), y.dtype)).shape[:-1], x.dtype)


def _for_each_system(x: Buffer, out: Buffer) -> Buffer:
    """x broadcast to the batch of `out`, unless it is one matrix, which then serves all."""
    return x if math.prod(x.shape[:-2]) == 1 else x.broadcast_to(out.shape[:-2] + x.shape[-2:])


def _solve_in_panels(ctx: Context, count: int, y: Buffer, out: Buffer, solve: Callable[[Buffer], None]) -> None:
    """`solve` overwrites column-major panels of right-hand sides: one for each of `count` matrices, or any for one."""
    *batch, rows, columns = out.shape
    total = math.prod(batch) * columns
    if count == 1 and ctx.backend == "cpu" and total >= _PANEL // 2:
        count = 2 * -(-total // (2 * _PANEL))
    width = -(-total // count)
    memory = ctx.scratch((count * width, rows), out.dtype)
    used = memory[:total].reshape(*batch, columns, rows).swapaxes(-1, -2)
    ctx.copy(y, used)
    ctx.fill(memory[total:], 0)
    solve(memory.reshape(count, width, rows).swapaxes(1, 2))
    ctx.copy(used, out)


def _repeated(x: Buffer, panels: Buffer) -> Buffer:
    return x.broadcast_to(panels.shape[:1] + x.shape[1:])


@lowering(dtypes=FIELDS)
def triangular_solve(
    ctx: Context, x: Buffer, y: Buffer, upper: bool, transpose: bool, unitriangular: bool, out: Buffer
) -> None:
    if not out.size:
        return
    # To BLAS, row-major matrices are their transposes.
    stored = flat(ctx.contiguous(_for_each_system(x, out)), 2).swapaxes(1, 2)
    flags = "L", "L" if upper else "U", "N" if transpose else "T", "U" if unitriangular else "N"

    def on_gpu(a: Array, b: Array) -> None:
        from cupyx.scipy.linalg import solve_triangular

        a, b = (a[0], b[0]) if len(a) == 1 else (a, b)  # the batched routine is for small matrices
        b[...] = solve_triangular(a, b, trans=flags[2], lower=upper, unit_diagonal=unitriangular)

    def solve(b: Buffer) -> None:
        one = x.dtype.numpy.type(1)
        lapack(ctx, "trsm", *flags, *b.shape[1:], one, _repeated(stored, b), b, out=[b], on_gpu=on_gpu)

    _solve_in_panels(ctx, stored.shape[0], y, out, solve)


@composite
def triangular_solve_grad(
    ops: Ops, x: Tensor, out: Tensor, out_grad: Tensor, upper: bool, transpose: bool, unitriangular: bool, x_grad: bool
) -> object:
    y_grad = ops.triangular_solve(conj(ops, x), out_grad, upper, not transpose, unitriangular)
    if not x_grad:
        return None, y_grad
    whole = ops.matmul(-y_grad, adjoint(ops, out))
    whole = transposed(ops, whole) if transpose else whole
    return ops.triu(whole, int(unitriangular)) if upper else ops.tril(whole, -int(unitriangular)), y_grad


@composite
def cholesky_solve(ops: Ops, x: Tensor, y: Tensor, upper: bool) -> Tensor:
    if upper:
        return ops.triangular_solve(y, left_divide(ops, y, x, True), True)
    return left_divide(ops, y, ops.triangular_solve(y, x, False), False)


@lowering(dtypes=FIELDS)
def solve(ctx: Context, x: Buffer, y: Buffer, out: Buffer) -> None:
    if y.ndim == 1 or out.ndim < x.ndim:
        y, out = y[..., None], out[..., None]
    if suits_cupy(ctx, out):
        x, y = x.broadcast_to(out.shape[:-2] + x.shape[-2:]), y.broadcast_to(out.shape)
        with_cupy(ctx, np.linalg.solve, x, y, out=out)
    elif out.size:
        factors, pivots, info = factorise(ctx, _for_each_system(x, out))
        require_success(ctx, info, SINGULAR)

        def substitute(b: Buffer) -> None:
            a, swaps, unused = _repeated(factors, b), _repeated(pivots, b), new_info(ctx, b)
            lapack(ctx, "getrs", "N", *b.shape[1:], a, swaps, b, unused, out=[b, unused])

        _solve_in_panels(ctx, factors.shape[0], y, out, substitute)


@composite
def solve_grad(ops: Ops, x: Tensor, y: Tensor, out: Tensor, out_grad: Tensor, x_grad: bool) -> object:
    is_vector = y.ndim == 1 or out.ndim < x.ndim
    if is_vector:
        out, out_grad = out[..., None], out_grad[..., None]
    y_grad = ops.solve(adjoint(ops, x), out_grad)
    return ops.matmul(-y_grad, adjoint(ops, out)) if x_grad else None, y_grad[..., 0] if is_vector else y_grad


@lowering(dtypes=FIELDS)
def inverse(ctx: Context, x: Buffer, out: Buffer) -> None:
    identity = ctx.scratch(x.shape[-2:], x.dtype)
    fill_identity(ctx, identity)
    solve(ctx, x, identity.swapaxes(0, 1), out)  # as the panels lie, so that copying it is quick


@composite
def inverse_grad(ops: Ops, out: Tensor, out_grad: Tensor) -> Tensor:
    flipped = adjoint(ops, out)
    return -ops.matmul(flipped, ops.matmul(out_grad, flipped))
