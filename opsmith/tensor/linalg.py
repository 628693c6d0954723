"""Products and diagonals, all written in other ops."""

from __future__ import annotations

from opsmith.generated import _C_ops
from opsmith.generated.methods import mm as mm
from opsmith.runtime import normalize_axes
from opsmith.runtime.eager.methods import method, named
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.tensor.manipulation import moveaxis, rank_of, swapaxes

__all__ = ["diag", "diagonal", "matrix_transpose", "outer"]


@method
def outer(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The matrix of each element of x times each element of y."""
    return named(_C_ops.multiply(_C_ops.flatten(x, 0, -1)[:, None], _C_ops.flatten(y, 0, -1)), name)


@method
def matrix_transpose(x: Tensor, name: str | None = None) -> Tensor:
    """A view with the last two axes exchanged."""
    return swapaxes(x, -2, -1, name)


TensorBase.mT = property(matrix_transpose)  # type: ignore[assignment, method-assign]


@method
def diagonal(x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None) -> Tensor:
    """The elements whose index on `axis2` exceeds that on `axis1` by `offset`, along a new last axis.

    It is a view if the two axes can be flattened into one without a copy.
    """
    x = moveaxis(x, normalize_axes([axis1, axis2], rank_of("diagonal", x), "diagonal: axis"), [-2, -1])
    rows, columns = x.shape[-2:]
    if min(rows, columns) < 0:
        raise NotImplementedError("diagonal: the size of the matrix must be known when the program is built")
    row, column, step = max(-offset, 0), max(offset, 0), columns + 1
    start, count = row * columns + column, max(min(rows - row, columns - column), 0)
    return named(_C_ops.flatten(x, -2, -1)[..., start : start + count * step : step], name)


@method
def diag(x: Tensor, offset: int = 0, padding_value: float = 0, name: str | None = None) -> Tensor:
    """The diagonal of a matrix, or the matrix that has a vector on its diagonal and `padding_value` elsewhere."""
    if rank_of("diag", x) == 2:
        return named(_C_ops.assign(diagonal(x, offset)), name)
    if x.ndim != 1:
        raise ValueError(f"diag: x must have 1 or 2 axes, got shape {x.shape}")
    matrix = _C_ops.full([len(x) + abs(offset)] * 2, padding_value, x.dtype, place_of(x))
    steps = _C_ops.arange(0, len(x), 1, "int64", place_of(x))
    return named(_C_ops.index_put(matrix, [steps + max(-offset, 0), steps + max(offset, 0)], x, False), name)
