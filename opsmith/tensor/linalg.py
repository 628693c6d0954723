"""Products and diagonals, all written in other ops."""

from __future__ import annotations

from opsmith.generated import _C_ops
from opsmith.generated.methods import mm as mm
from opsmith.runtime.eager.methods import method, named
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.tensor.manipulation import swapaxes

__all__ = ["matrix_transpose", "outer"]


@method
def outer(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The matrix of each element of x times each element of y."""
    return named(_C_ops.multiply(_C_ops.flatten(x, 0, -1)[:, None], _C_ops.flatten(y, 0, -1)), name)


@method
def matrix_transpose(x: Tensor, name: str | None = None) -> Tensor:
    """A view with the last two axes exchanged."""
    return swapaxes(x, -2, -1, name)


TensorBase.mT = property(matrix_transpose)  # type: ignore[assignment, method-assign]
