"""Small steps for rules about matrices. Each works on batches, on complex numbers and on unknown sizes."""
# mypy: no-warn-return-any

from __future__ import annotations

from opsmith.kernels.meta import Ops
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.tensor import Tensor


def size(ops: Ops, x: Tensor, axis: int) -> int | Tensor:
    return x.shape[axis] if x.shape[axis] >= 0 else ops.shape(x)[axis]


def is_square(x: Tensor) -> bool:
    """Whether it is known to be."""
    return x.shape[-2] == x.shape[-1] >= 0


def conj(ops: Ops, x: Tensor) -> Tensor:
    return ops.conj(x) if x.dtype.is_complex else x


def real(ops: Ops, x: Tensor) -> Tensor:
    return ops.real(x) if x.dtype.is_complex else x


def transposed(ops: Ops, x: Tensor) -> Tensor:
    return ops.transpose(x, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])


def adjoint(ops: Ops, x: Tensor) -> Tensor:
    """The conjugate transpose."""
    return transposed(ops, conj(ops, x))


def eye_like(ops: Ops, x: Tensor) -> Tensor:
    """One matrix of the size of x's, with ones on its diagonal."""
    return ops.eye(size(ops, x, -2), size(ops, x, -1), x.dtype, place_of(x))


def nothing(ops: Ops, like: Tensor) -> Tensor:
    """What stands for a result that was not asked for."""
    return ops.full([0], 0, like.dtype, place_of(like))


def hermitian_part(ops: Ops, x: Tensor) -> Tensor:
    return (x + adjoint(ops, x)) * 0.5


def mirrored(ops: Ops, x: Tensor) -> Tensor:
    """The Hermitian matrices that have x's upper triangle, and the real part of its diagonal."""
    half = (ops.triu(x) + ops.triu(x, 1)) * 0.5
    return half + adjoint(ops, half)


def left_divide(ops: Ops, triangle: Tensor, x: Tensor, upper: bool, unit: bool = False) -> Tensor:
    """The inverse of the triangle's adjoint, times x."""
    return ops.triangular_solve(conj(ops, triangle), x, upper, True, unit)


def right_divide(ops: Ops, x: Tensor, triangle: Tensor, upper: bool) -> Tensor:
    """x times the inverse of the triangle's adjoint."""
    return transposed(ops, ops.triangular_solve(conj(ops, triangle), transposed(ops, x), upper))
