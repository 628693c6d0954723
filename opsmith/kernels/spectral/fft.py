"""The Fourier transform ops. Each is linear, so its gradient is a transform in the other direction."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING

from opsmith.kernels.shape.slicing import gradient_of
from opsmith.kernels.spectral.transforms import Transform, from_real, plan, to_real, two_sided
from opsmith.runtime import COMPLEX, Buffer, Context, Meta, composite, infer_meta, lowering, normalize_axes

if TYPE_CHECKING:
    from opsmith.runtime.tensor import Tensor

Axes = tuple[int, ...]
_REAL = ("float32", "float64")


def _from_end(axes: Axes, ndim: int) -> Axes:
    return tuple(axis - ndim for axis in normalize_axes(axes, ndim, "axes"))


def _resized(x: Meta, axis: int, size: int, dtype: str) -> Meta:
    shape = list(x.shape)
    shape[axis] = size
    return Meta(shape, dtype)


@infer_meta
def FFTC2CInferMeta(x: Meta, axes: Axes) -> Meta:
    if not axes or not x.ndim:
        raise ValueError("a transform needs at least one axis")
    if any(x.shape[axis] == 0 for axis in _from_end(axes, x.ndim)):
        raise ValueError("an axis to transform has no elements")
    return Meta(x.shape, x.dtype.complex)


@lowering(dtypes=COMPLEX)
def fft_c2c(ctx: Context, x: Buffer, axes: Axes, normalization: str, forward: bool, out: Buffer) -> None:
    plan(ctx, two_sided, Transform(_from_end(axes, x.ndim), normalization, forward), x, out)


@composite
def fft_c2c_grad(ops: ModuleType, out_grad: Tensor, axes: Axes, normalization: str, forward: bool) -> object:
    how = Transform(axes, normalization, forward).adjoint()
    return ops.fft_c2c(out_grad, axes, how.norm, how.forward)


@infer_meta
def FFTR2CInferMeta(x: Meta, axes: Axes, onesided: bool) -> Meta:
    out = FFTC2CInferMeta(x, axes)
    length = x.shape[axes[-1]]
    return _resized(out, axes[-1], length // 2 + 1, out.dtype) if onesided and length != -1 else out


@lowering(dtypes=_REAL)
def fft_r2c(
    ctx: Context, x: Buffer, axes: Axes, normalization: str, forward: bool, onesided: bool, out: Buffer
) -> None:
    plan(ctx, from_real if onesided else two_sided, Transform(_from_end(axes, x.ndim), normalization, forward), x, out)


@infer_meta
def FFTR2CGradInferMeta(x: Meta, out_grad: Meta, axes: Axes, onesided: bool) -> Meta:
    return Meta(gradient_of(x, FFTR2CInferMeta(x, axes, onesided), out_grad).shape, out_grad.dtype.real)


@lowering(dtypes=COMPLEX)
def fft_r2c_grad(
    ctx: Context, out_grad: Buffer, axes: Axes, normalization: str, forward: bool, onesided: bool, x_grad: Buffer
) -> None:
    how = Transform(_from_end(axes, out_grad.ndim), normalization, forward)
    if onesided:
        plan(ctx, to_real, how.adjoint(mirrored=0.5), out_grad, x_grad)
    else:
        spectrum = ctx.scratch(out_grad.shape, out_grad.dtype)
        plan(ctx, two_sided, how.adjoint(), out_grad, spectrum)
        ctx.copy(spectrum, x_grad)


@infer_meta
def FFTC2RInferMeta(x: Meta, axes: Axes, last_dim_size: int) -> Meta:
    FFTC2CInferMeta(x, axes)
    bins = x.shape[axes[-1]]
    if last_dim_size < 0 or (bins == 1 and not last_dim_size):
        raise ValueError(f"the result must have a positive length, which last_dim_size={last_dim_size} does not give")
    return _resized(x, axes[-1], last_dim_size or (-1 if bins == -1 else 2 * (bins - 1)), x.dtype.real)


@lowering(dtypes=COMPLEX)
def fft_c2r(ctx: Context, x: Buffer, axes: Axes, normalization: str, forward: bool, out: Buffer) -> None:
    plan(ctx, to_real, Transform(_from_end(axes, x.ndim), normalization, forward), x, out)


@infer_meta
def FFTC2RGradInferMeta(x: Meta, out_grad: Meta, axes: Axes, last_dim_size: int) -> Meta:
    return Meta(gradient_of(x, FFTC2RInferMeta(x, axes, last_dim_size), out_grad).shape, out_grad.dtype.complex)


@lowering(dtypes=_REAL)
def fft_c2r_grad(ctx: Context, out_grad: Buffer, axes: Axes, normalization: str, forward: bool, x_grad: Buffer) -> None:
    how = Transform(_from_end(axes, out_grad.ndim), normalization, forward).adjoint(mirrored=2)
    axis = how.axes[-1]
    length, bins = out_grad.shape[axis], x_grad.shape[axis]
    shape = _resized(x_grad.meta, axis, length // 2 + 1, x_grad.dtype).shape
    spectrum = x_grad if shape == x_grad.shape else ctx.scratch(shape, x_grad.dtype)
    plan(ctx, from_real, how, out_grad, spectrum)
    if bins > shape[axis]:  # the transform reads no further
        ctx.fill(x_grad, 0.0)
    used = (..., slice(min(bins, shape[axis])), *[slice(None)] * (-1 - axis))
    ctx.copy(spectrum[used], x_grad[used])
