"""Functions of complex numbers that are made of other ops."""

from __future__ import annotations

from opsmith.generated import _C_ops
from opsmith.runtime.eager.methods import method, named
from opsmith.runtime.tensor import Tensor, TensorBase

__all__ = ["is_complex", "isreal", "polar", "sgn", "view_as_complex", "view_as_real"]


def is_complex(x: Tensor) -> bool:
    if not isinstance(x, TensorBase):
        raise TypeError(f"is_complex: x must be a Tensor, got {type(x).__name__}")
    return x.dtype.is_complex


@method
def cfloat(x: Tensor) -> Tensor:
    """x as complex64."""
    return x if x.dtype == "complex64" else _C_ops.cast(x, "complex64")


@method
def cdouble(x: Tensor) -> Tensor:
    """x as complex128."""
    return x if x.dtype == "complex128" else _C_ops.cast(x, "complex128")


@method
def complex64(x: Tensor) -> Tensor:
    return cfloat(x)


@method
def complex128(x: Tensor) -> Tensor:
    return cdouble(x)


@method
def view_as_real(input: Tensor) -> Tensor:
    """`as_real`, which gives a copy."""
    return _C_ops.as_real(input)


@method
def view_as_complex(input: Tensor) -> Tensor:
    """`as_complex`, which gives a copy."""
    return _C_ops.as_complex(input)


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
