"""Discrete Fourier transforms, with NumPy's conventions.

`n` and `s` are the lengths of the signal, to which it is cut or padded with zeros. `norm` names the direction that
divides by the number of points, "backward" or "forward", or is "ortho" for its square root in both.
"""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from typing import Literal

from opsmith.generated import _C_ops
from opsmith.runtime.dtypes import as_dtype, get_default_dtype
from opsmith.runtime.eager.methods import named
from opsmith.runtime.ops.argument_types import DTypeLike
from opsmith.runtime.tensor import Tensor, TensorBase

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "hfft2",
    "hfftn",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "ihfft2",
    "ihfftn",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

Norm = Literal["backward", "forward", "ortho"]
Ints = Sequence[int] | None
_Transform = Callable[[Tensor, list[int] | None, list[int], Norm, bool], Tensor]


def fft(x: Tensor, n: int | None = None, axis: int = -1, norm: Norm = "backward", name: str | None = None) -> Tensor:
    """The discrete Fourier transform."""
    return named(_along_one("fft", _two_sided, True, x, n, axis, norm), name)


def fft2(x: Tensor, s: Ints = None, axes: Ints = (-2, -1), norm: Norm = "backward", name: str | None = None) -> Tensor:
    """`fftn` along two axes."""
    return named(_along("fft2", _two_sided, True, x, s, axes, norm, count=2), name)


def fftn(x: Tensor, s: Ints = None, axes: Ints = None, norm: Norm = "backward", name: str | None = None) -> Tensor:
    """`fft` along several axes, which by default are the last `len(s)`, or all."""
    return named(_along("fftn", _two_sided, True, x, s, axes, norm), name)


def ifft(x: Tensor, n: int | None = None, axis: int = -1, norm: Norm = "backward", name: str | None = None) -> Tensor:
    """The inverse of `fft`."""
    return named(_along_one("ifft", _two_sided, False, x, n, axis, norm), name)


def ifft2(x: Tensor, s: Ints = None, axes: Ints = (-2, -1), norm: Norm = "backward", name: str | None = None) -> Tensor:
    """`ifftn` along two axes."""
    return named(_along("ifft2", _two_sided, False, x, s, axes, norm, count=2), name)


def ifftn(x: Tensor, s: Ints = None, axes: Ints = None, norm: Norm = "backward", name: str | None = None) -> Tensor:
    """`ifft` along several axes."""
    return named(_along("ifftn", _two_sided, False, x, s, axes, norm), name)


def rfft(x: Tensor, n: int | None = None, axis: int = -1, norm: Norm = "backward", name: str | None = None) -> Tensor:
    """The transform of a real signal, without the negative frequencies."""
    return named(_along_one("rfft", _from_real, True, x, n, axis, norm), name)


def rfft2(x: Tensor, s: Ints = None, axes: Ints = (-2, -1), norm: Norm = "backward", name: str | None = None) -> Tensor:
    """`rfftn` along two axes."""
    return named(_along("rfft2", _from_real, True, x, s, axes, norm, count=2), name)


def rfftn(x: Tensor, s: Ints = None, axes: Ints = None, norm: Norm = "backward", name: str | None = None) -> Tensor:
    """`rfft` along the last of `axes`, and `fft` along the others."""
    return named(_along("rfftn", _from_real, True, x, s, axes, norm), name)


def irfft(x: Tensor, n: int | None = None, axis: int = -1, norm: Norm = "backward", name: str | None = None) -> Tensor:
    """The inverse of `rfft`. By default it gives 2 * (m - 1) elements from m bins."""
    return named(_along_one("irfft", _to_real, False, x, n, axis, norm), name)


def irfft2(
    x: Tensor, s: Ints = None, axes: Ints = (-2, -1), norm: Norm = "backward", name: str | None = None
) -> Tensor:
    """`irfftn` along two axes."""
    return named(_along("irfft2", _to_real, False, x, s, axes, norm, count=2), name)


def irfftn(x: Tensor, s: Ints = None, axes: Ints = None, norm: Norm = "backward", name: str | None = None) -> Tensor:
    """`irfft` along the last of `axes`, and `ifft` along the others."""
    return named(_along("irfftn", _to_real, False, x, s, axes, norm), name)


def hfft(x: Tensor, n: int | None = None, axis: int = -1, norm: Norm = "backward", name: str | None = None) -> Tensor:
    """The real spectrum of the Hermitian signal of which x is one side."""
    return named(_along_one("hfft", _to_real, True, x, n, axis, norm), name)


def hfft2(x: Tensor, s: Ints = None, axes: Ints = (-2, -1), norm: Norm = "backward", name: str | None = None) -> Tensor:
    """`hfftn` along two axes."""
    return named(_along("hfft2", _to_real, True, x, s, axes, norm, count=2), name)


def hfftn(x: Tensor, s: Ints = None, axes: Ints = None, norm: Norm = "backward", name: str | None = None) -> Tensor:
    """`hfft` along the last of `axes`, and `fft` along the others."""
    return named(_along("hfftn", _to_real, True, x, s, axes, norm), name)


def ihfft(x: Tensor, n: int | None = None, axis: int = -1, norm: Norm = "backward", name: str | None = None) -> Tensor:
    """The inverse of `hfft`."""
    return named(_along_one("ihfft", _from_real, False, x, n, axis, norm), name)


def ihfft2(
    x: Tensor, s: Ints = None, axes: Ints = (-2, -1), norm: Norm = "backward", name: str | None = None
) -> Tensor:
    """`ihfftn` along two axes."""
    return named(_along("ihfft2", _from_real, False, x, s, axes, norm, count=2), name)


def ihfftn(x: Tensor, s: Ints = None, axes: Ints = None, norm: Norm = "backward", name: str | None = None) -> Tensor:
    """`ihfft` along the last of `axes`, and `ifft` along the others."""
    return named(_along("ihfftn", _from_real, False, x, s, axes, norm), name)


def fftfreq(n: int, d: float = 1.0, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """The frequency of each bin of `fft`, for n samples that are d apart."""
    return named(_C_ops.roll(_frequencies("fftfreq", -(n // 2), (n + 1) // 2, n, d, dtype), -(n // 2)), name)


def rfftfreq(n: int, d: float = 1.0, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """The frequency of each bin of `rfft`, for n samples that are d apart."""
    return named(_frequencies("rfftfreq", 0, n // 2 + 1, n, d, dtype), name)


def _frequencies(caller: str, start: int, stop: int, n: int, d: float, dtype: DTypeLike | None) -> Tensor:
    if n <= 0 or d == 0:
        raise ValueError(f"{caller}: n must be positive and d must not be zero, got {n} and {d}")
    result = as_dtype(dtype or get_default_dtype())
    if result.kind != "float":
        raise TypeError(f"{caller}: dtype must be a floating-point one, got {result}")
    return _C_ops.cast(_C_ops.scale(_C_ops.arange(start, stop, 1, "float64"), 1 / (n * d)), result)


def fftshift(x: Tensor, axes: int | Ints = None, name: str | None = None) -> Tensor:
    """A spectrum with the frequency zero moved to the middle of `axes`, which by default are all."""
    return named(_rolled_by_half(x, axes, 1), name)


def ifftshift(x: Tensor, axes: int | Ints = None, name: str | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return named(_rolled_by_half(x, axes, -1), name)


def _rolled_by_half(x: Tensor, axes: int | Ints, direction: int) -> Tensor:
    axes = range(x.ndim) if axes is None else axes if isinstance(axes, Sequence) else [axes]
    sizes = [x.shape[axis] if x.shape[axis] != -1 else _C_ops.shape(x)[axis] for axis in axes]
    return _C_ops.roll(x, [size // 2 * direction for size in sizes], list(axes)) if axes else _C_ops.assign(x)


def _along_one(
    caller: str, transform: _Transform, forward: bool, x: Tensor, n: int | None, axis: int | None, norm: Norm
) -> Tensor:
    return _along(caller, transform, forward, x, None if n is None else [n], [-1 if axis is None else axis], norm)


def _along(
    caller: str, transform: _Transform, forward: bool, x: Tensor, s: Ints, axes: Ints, norm: Norm, count: int = 0
) -> Tensor:
    if not isinstance(x, TensorBase):
        raise TypeError(f"{caller}: x must be a Tensor, got {type(x).__name__}")
    lengths, given = _ints(caller, "lengths", s, count), _ints(caller, "axes", axes, count)
    if given is None:
        given = list(range(-len(lengths) if lengths is not None else -x.ndim, 0))
    if len(given) < count or not given or not all(-x.ndim <= axis < x.ndim for axis in given):
        raise ValueError(f"{caller}: cannot transform the axes {given} of a tensor with {x.ndim} axes")
    if lengths is not None and (len(lengths) != len(given) or min(lengths) <= 0):
        raise ValueError(f"{caller}: each of the axes {given} needs a positive length, got {lengths}")
    if not x.dtype.is_inexact or x.dtype.is_half:
        x = _C_ops.cast(x, (x.dtype if x.dtype.is_half else get_default_dtype()).compute)
    return transform(x, lengths, [axis % x.ndim for axis in given], norm, forward)


def _ints(caller: str, what: str, values: Ints, count: int) -> list[int] | None:
    if values is None:
        return None
    if not isinstance(values, Sequence) or not all(isinstance(value, numbers.Integral) for value in values):
        raise ValueError(f"{caller}: the {what} must be integers, got {values!r}")
    if count and len(values) != count:
        raise ValueError(f"{caller}: there must be {count} {what}, got {list(values)}")
    return list(map(int, values))


def _two_sided(x: Tensor, lengths: list[int] | None, axes: list[int], norm: Norm, forward: bool) -> Tensor:
    x = _resized(x, lengths, axes)
    return (
        _C_ops.fft_c2c(x, axes, norm, forward) if x.dtype.is_complex else _C_ops.fft_r2c(x, axes, norm, forward, False)
    )


def _from_real(x: Tensor, lengths: list[int] | None, axes: list[int], norm: Norm, forward: bool) -> Tensor:
    return _C_ops.fft_r2c(_resized(x, lengths, axes), axes, norm, forward, True)


def _to_real(x: Tensor, lengths: list[int] | None, axes: list[int], norm: Norm, forward: bool) -> Tensor:
    x = x if x.dtype.is_complex else _C_ops.cast(x, x.dtype.complex)
    if lengths is None:
        return _C_ops.fft_c2r(x, axes, norm, forward)
    return _C_ops.fft_c2r(_resized(x, [*lengths[:-1], lengths[-1] // 2 + 1], axes), axes, norm, forward, lengths[-1])


def _resized(x: Tensor, lengths: list[int] | None, axes: list[int]) -> Tensor:
    for axis, length in zip(axes, lengths or (), strict=False):
        size = x.shape[axis]
        if size < length:  # a size that is not known yet is padded too
            x = _C_ops.pad(x, [length - max(size, 0) if at == 2 * axis + 1 else 0 for at in range(2 * x.ndim)])
        if x.shape[axis] != length:
            x = x[(*[slice(None)] * axis, slice(length))]
    return x
