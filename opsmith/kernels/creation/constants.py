"""Constants and copies."""

from __future__ import annotations

from typing import Any

from opsmith.runtime import (
    ANY_DTYPE,
    INTEGERS,
    Buffer,
    Context,
    DType,
    Meta,
    Number,
    composite,
    infer_meta,
    lowering,
)


@lowering(dtypes=ANY_DTYPE)
def full(ctx: Context, value: Number, out: Buffer) -> None:
    ctx.fill(out, value)


@infer_meta
def VectorInferMeta(value: tuple[int, ...], dtype: DType | None) -> Meta:
    return Meta([len(value)], dtype or "int64")


@lowering(dtypes=INTEGERS)
def full_int_array(ctx: Context, value: tuple[int, ...], out: Buffer) -> None:
    ctx.copy(ctx.constant(value, "int64"), out)


@infer_meta
def ShapeInferMeta(input: Meta) -> Meta:
    return Meta([input.ndim], "int64")


@lowering(dtypes=ANY_DTYPE)
def shape(ctx: Context, input: Buffer, out: Buffer) -> None:
    ctx.copy(ctx.constant(input.shape, "int64"), out)


@lowering(dtypes=ANY_DTYPE)
def copy(ctx: Context, x: Buffer, out: Buffer) -> None:
    ctx.copy(x, out)


@composite
def pass_on(ops: Any, out_grad: Any) -> Any:
    return out_grad
