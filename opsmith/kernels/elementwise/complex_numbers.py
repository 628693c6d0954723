"""Making complex numbers, and taking them apart."""

from __future__ import annotations

import math
from types import ModuleType
from typing import TYPE_CHECKING

from opsmith.kernels.elementwise import complex_forms
from opsmith.runtime import (
    ALL_DTYPES,
    ANY_DTYPE,
    COMPLEX,
    Buffer,
    Context,
    Meta,
    broadcast_shapes,
    composite,
    elementwise,
    infer_meta,
    lowering,
)

if TYPE_CHECKING:
    from opsmith.runtime.tensor import Tensor

_PARTS = ("float32", "float64")


@infer_meta
def RealResultInferMeta(x: Meta) -> Meta:
    return Meta(x.shape, x.dtype.real)


@infer_meta
def ComplexInferMeta(real: Meta, imag: Meta) -> Meta:
    if real.dtype is not imag.dtype:
        raise TypeError("real and imag must have one dtype")
    return Meta(broadcast_shapes(real.shape, imag.shape), real.dtype.complex)


@lowering(dtypes=_PARTS)
def complex_of(ctx: Context, real: Buffer, imag: Buffer, out: Buffer) -> None:
    ctx.map(_join, real, imag, out=out)


@elementwise(on_complex=complex_forms.join)
def _join(re: float, im: float) -> float:
    return re


@composite
def complex_grad(ops: ModuleType, out_grad: Tensor, real_grad: bool, imag_grad: bool) -> object:
    return ops.real(out_grad) if real_grad else None, ops.imag(out_grad) if imag_grad else None


@lowering(dtypes=ANY_DTYPE)
def real_part(ctx: Context, x: Buffer, out: Buffer) -> None:
    ctx.copy(x, out)


@lowering(dtypes=ANY_DTYPE)
def imaginary_part(ctx: Context, x: Buffer, out: Buffer) -> None:
    if x.dtype.is_complex:
        ctx.copy(x.imag, out)
    else:
        ctx.fill(out, 0)


@composite
def imag_grad(ops: ModuleType, x: Tensor, out_grad: Tensor) -> object:
    zeros = ops.full_like(out_grad, 0.0)
    return ops.complex(zeros, out_grad) if x.dtype.is_complex else zeros


@elementwise(dtypes=ALL_DTYPES, on_complex=complex_forms.conj)
def conj(x: float) -> float:
    return x


def conjugate(ops: ModuleType, x: Tensor) -> Tensor:
    """For gradient rules, in which a real factor should cost no copy."""
    result: Tensor = ops.conj(x) if x.dtype.is_complex else x
    return result


@elementwise(on_complex=complex_forms.angle)
def angle(x: float) -> float:
    return math.pi if x < 0 else 0.0 if x >= 0 else math.nan


@infer_meta
def AsComplexInferMeta(x: Meta) -> Meta:
    if x.shape[-1:] not in ((2,), (-1,)):
        raise ValueError("the last axis of x must have size 2, for the real and the imaginary part")
    return Meta(x.shape[:-1], x.dtype.complex)


@lowering(dtypes=_PARTS)
def as_complex(ctx: Context, x: Buffer, out: Buffer) -> None:
    ctx.copy(x, out.pairs())


@infer_meta
def AsRealInferMeta(x: Meta) -> Meta:
    return Meta((*x.shape, 2), x.dtype.real)


@lowering(dtypes=COMPLEX)
def as_real(ctx: Context, x: Buffer, out: Buffer) -> None:
    ctx.copy(x.pairs(), out)
