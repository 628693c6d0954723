"""Functions of complex numbers that are made of other ops."""

from __future__ import annotations

from opsmith.generated import _C_ops
from opsmith.runtime.eager.methods import method, named
from opsmith.runtime.tensor import Tensor, TensorBase

__all__ = ["is_complex", "isreal", "polar", "sgn"]


def is_complex(x: Tensor) -> bool:
    if not isinstance(x, TensorBase):
        raise TypeError(f"is_complex: x must be a Tensor, got {type(x).__name__}")
    return x.dtype.is_complex


@method
def isreal(x: Tensor, name: str | None = None) -> Tensor:
    """Whether the imaginary part of each element is zero."""
    return named(_C_ops.logical_not(_C_ops.imag(x)), name)


@method
def polar(abs: Tensor, angle: Tensor, name: str | None = None) -> Tensor:
    """The complex numbers `abs * exp(1j * angle)`."""
    return named(_C_ops.complex(_C_ops.multiply(abs, _C_ops.cos(angle)), _C_ops.multiply(abs, _C_ops.sin(angle))), name)


@method
def sgn(x: Tensor, name: str | None = None) -> Tensor:
    """`x / abs(x)`, and zero where x is zero."""
    return named(_C_ops.sign(x), name)
