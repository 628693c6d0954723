"""Batches of matrices: the checks of their shapes, their layout for LAPACK, and the way to CuPy."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from opsmith.kernels.linalg.lapack import require_finite
from opsmith.kernels.meta import Array
from opsmith.runtime import Buffer, Context, DType, Meta, broadcast_shapes, infer_meta, sizes_agree
from opsmith.runtime.core.meta import Shape

REALS = ("float32", "float64")
FIELDS = (*REALS, "complex64", "complex128")


def matrix_shape(x: Meta, name: str = "x") -> tuple[Shape, int, int, int]:
    """The batch's shape, the rows, the columns, and the smaller of those two."""
    if x.ndim < 2:
        raise ValueError(f"{name} must be a matrix or a batch of them, with at least 2 axes")
    rows, columns = x.shape[-2:]
    return x.shape[:-2], rows, columns, 0 if 0 in (rows, columns) else min(rows, columns)


def square_shape(x: Meta, name: str = "x") -> tuple[Shape, int]:
    batch, rows, columns, _ = matrix_shape(x, name)
    if not sizes_agree(rows, columns):
        raise ValueError(f"{name} must hold square matrices")
    return batch, max(rows, columns)


def system_batch(x: Meta, y: Meta) -> Shape:
    """The batch of the systems `x @ out = y`."""
    (x_batch, x_rows, _, _), (y_batch, y_rows, _, _) = matrix_shape(x), matrix_shape(y, "y")
    if x.dtype is not y.dtype:
        raise ValueError("the matrices and the right-hand sides must have one dtype")
    if not sizes_agree(x_rows, y_rows):
        raise ValueError(f"the matrices have {x_rows} rows, but the right-hand sides have {y_rows}")
    return broadcast_shapes(x_batch, y_batch)


@infer_meta
def SquareMatrixInferMeta(x: Meta) -> Meta:
    batch, size = square_shape(x)
    return Meta((*batch, size, size), x.dtype)


def flat(x: Buffer, rank: int) -> Buffer:
    """A contiguous buffer with one axis for the batch, ahead of its last `rank`."""
    cut = x.ndim - rank
    return x.reshape(math.prod(x.shape[:cut]), *x.shape[cut:])


def new_matrices(ctx: Context, shape: Shape, dtype: DType) -> Buffer:
    """Column-major matrices, with one axis for the batch."""
    return ctx.scratch((math.prod(shape[:-2]), shape[-1], shape[-2]), dtype).swapaxes(1, 2)


def column_major(ctx: Context, x: Buffer) -> Buffer:
    """A copy for LAPACK to overwrite."""
    matrices = new_matrices(ctx, x.shape, x.dtype)
    ctx.copy(x, unflattened(matrices, x))
    return matrices


def unflattened(matrices: Buffer, like: Buffer) -> Buffer:
    return matrices.reshape(*like.shape[:-2], *matrices.shape[1:])


def store(ctx: Context, matrices: Buffer, out: Buffer) -> None:
    ctx.copy(unflattened(matrices, out), out)


def fill_identity(ctx: Context, out: Buffer) -> None:
    ctx.fill(out, 0)
    ctx.fill(out.as_strided((*out.shape[:-2], min(out.shape[-2:])), (*out.strides[:-2], sum(out.strides[-2:]))), 1)


def new_info(ctx: Context, matrices: Buffer) -> Buffer:
    """Where LAPACK says, for each matrix, whether it has failed."""
    return ctx.scratch(matrices.shape[:1], "int32")


def require_success(ctx: Context, info: Buffer, problem: str) -> None:
    """Have the plan raise at a failure. `problem` follows the matrix in a sentence, and `{}` in it is the number."""

    def check(numbers: Array, _: Array) -> None:
        if numbers.any():
            at = np.flatnonzero(numbers)[0]
            matrix = f"matrix {at} of the batch" if len(numbers) > 1 else "the matrix"
            raise np.linalg.LinAlgError(f"{matrix} {problem.format(numbers[at])}")

    ctx.call_library(check, info, out=info)


def suits_cupy(ctx: Context, *buffers: Buffer) -> bool:
    """Empty matrices are left to LAPACK, which defines their results."""
    return ctx.backend == "cuda" and all(x.size for x in buffers)


def with_cupy(
    ctx: Context,
    function: Callable[..., object],
    x: Buffer,
    *others: object,
    out: Buffer | Sequence[Buffer],
    needs_finite: bool = False,
    checked: bool = True,
) -> None:
    """Plan a function of `numpy.linalg`, which CuPy's arrays take over. Unless `checked`, a zero pivot is no error."""

    def fill(first: Array, *rest: Array) -> None:
        if needs_finite:
            require_finite(first)
        results = function(first, *rest[: len(others)])
        for target, result in zip(
            rest[len(others) :], results if isinstance(results, tuple) else [results], strict=True
        ):
            target[...] = result

    def fill_on_gpu(*arrays: Array) -> None:
        import cupyx

        with cupyx.errstate(linalg="raise" if checked else "ignore"):
            fill(*arrays)

    ctx.call_library(fill, x, *others, out=out, on_gpu=fill_on_gpu)
