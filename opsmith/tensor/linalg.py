"""Products and diagonals, all written in other ops."""

from __future__ import annotations

from opsmith.generated import _C_ops, definitions
from opsmith.generated.methods import mm as mm
from opsmith.runtime import normalize_axes
from opsmith.runtime.core.mode import mode
from opsmith.runtime.eager.methods import method, named
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.tensor.manipulation import moveaxis, rank_of, swapaxes
from opsmith.tensor.precision import in_float32

__all__ = ["addmm", "bmm", "diag", "diagonal", "dot", "matrix_transpose", "mv", "outer", "trace"]


def _require_ranks(caller: str, x: Tensor, y: Tensor, *ranks: tuple[int, int]) -> None:
    if (rank_of(caller, x), rank_of(caller, y)) not in ranks:
        allowed = ", or ".join(f"{a} and {b}" for a, b in ranks)
        raise ValueError(f"{caller}: the operands must have {allowed} axes, got shapes {x.shape} and {y.shape}")


def _require_equal(caller: str, what: str, a: list[int], b: list[int]) -> None:
    if any(m != n and min(m, n) >= 0 for m, n in zip(a, b, strict=True)):
        raise ValueError(f"{caller}: the {what} must be equal, got {a} and {b}")


@method
def bmm(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The products of two batches of matrices."""
    _require_ranks("bmm", x, y, (3, 3))
    _require_equal("bmm", "batch sizes", x.shape[:1], y.shape[:1])
    return named(_C_ops.matmul(x, y), name)


@method
def mv(x: Tensor, vec: Tensor, name: str | None = None) -> Tensor:
    """A matrix times a vector."""
    _require_ranks("mv", x, vec, (2, 1))
    return named(_C_ops.matmul(x, vec), name)


@method
def addmm(
    input: Tensor, x: Tensor, y: Tensor, beta: float = 1.0, alpha: float = 1.0, name: str | None = None
) -> Tensor:
    """`beta * input + alpha * (x @ y)`."""
    _require_ranks("addmm", x, y, (2, 2))

    def combine(input: Tensor, x: Tensor, y: Tensor) -> Tensor:
        product = _C_ops.matmul(x, y)
        return _C_ops.expand_as(input, product) * beta + product * alpha

    if not (x.dtype.is_half and y.dtype.is_half):  # mixed precision may choose half for the product, as for `linear`
        return named(combine(input, x, y), name)
    return named(in_float32(definitions.add, combine, input, x, y), name)


@method
def dot(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The inner product of two vectors, or of each row of x with that row of y."""
    _require_ranks("dot", x, y, (1, 1), (2, 2))
    _require_equal("dot", "shapes", x.shape, y.shape)
    if x.dtype.is_half and y.dtype is x.dtype and mode.amp is None:  # a product widens as it goes
        return named(_C_ops.squeeze(_C_ops.matmul(_C_ops.unsqueeze(x, -2), _C_ops.unsqueeze(y, -1)), [-2, -1]), name)
    return named(in_float32(definitions.multiply, _summed_products, x, y), name)


def _summed_products(x: Tensor, y: Tensor) -> Tensor:
    product = _C_ops.multiply(x, y)
    return _C_ops.sum(product, -1, product.dtype)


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
def trace(x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None) -> Tensor:
    """The sum of `diagonal`."""
    return named(_C_ops.sum(diagonal(x, offset, axis1, axis2), -1, x.dtype), name)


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
