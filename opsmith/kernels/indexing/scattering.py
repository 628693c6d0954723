"""Ops that write by index. In place, they touch only the selected elements."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING

from opsmith.kernels.indexing.gathering import (
    GatherInferMeta,
    IndexGetInferMeta,
    TakeAlongAxisInferMeta,
    select_elements,
    select_rows,
)
from opsmith.kernels.indexing.take_put import Mode, put, put_grad, select
from opsmith.kernels.shape.slicing import gradient_of
from opsmith.kernels.shape.views import require_broadcast
from opsmith.runtime import (
    ANY_DTYPE,
    INEXACT,
    Buffer,
    Context,
    Meta,
    composite,
    infer_meta,
    lowering,
    normalize_axis,
    shapes_agree,
)

if TYPE_CHECKING:
    from opsmith.runtime.tensor import Tensor

Grad = Buffer | None


def _written(x: Meta, selected: Meta, values: Meta, name: str) -> Meta:
    if values.dtype is not x.dtype:
        raise TypeError(f"{name} must be {x.dtype}, not {values.dtype}")
    require_broadcast(values.shape, selected.shape, name)
    return x


def _gradients(x: Meta, values: Meta, out_grad: Meta) -> tuple[Meta, Meta]:
    return gradient_of(x, x, out_grad), Meta(values.shape, out_grad.dtype)


@infer_meta
def IndexPutInferMeta(x: Meta, indices: list[Meta], value: Meta, axis: int) -> Meta:
    return _written(x, IndexGetInferMeta(x, indices, axis), value, "value")


@lowering(dtypes=ANY_DTYPE)
def index_put(
    ctx: Context, x: Buffer, indices: list[Buffer], value: Buffer, accumulate: bool, axis: int, out: Buffer
) -> None:
    put(ctx, x, select(ctx, x.shape, indices, axis), value, "add" if accumulate else "assign", out)


@infer_meta
def IndexPutGradInferMeta(x: Meta, indices: list[Meta], value: Meta, out_grad: Meta, axis: int) -> tuple[Meta, Meta]:
    return _gradients(IndexPutInferMeta(x, indices, value, axis), value, out_grad)


@lowering(dtypes=INEXACT)
def index_put_grad(
    ctx: Context, indices: list[Buffer], out_grad: Buffer, accumulate: bool, axis: int, x_grad: Grad, value_grad: Grad
) -> None:
    where = select(ctx, out_grad.shape, indices, axis)
    put_grad(ctx, out_grad, where, "add" if accumulate else "assign", x_grad, value_grad)


@infer_meta
def ScatterInferMeta(x: Meta, index: Meta, updates: Meta) -> Meta:
    selected = GatherInferMeta(x, index, 0)
    if not shapes_agree(updates.shape, selected.shape):
        raise ValueError(f"updates must have shape {list(selected.shape)}: a row of x for each index")
    return _written(x, selected, updates, "updates")


@lowering(dtypes=ANY_DTYPE)
def scatter(ctx: Context, x: Buffer, index: Buffer, updates: Buffer, overwrite: bool, out: Buffer) -> None:
    put(ctx, x, select_rows(ctx, x.shape, index, 0), updates, "assign" if overwrite else "sum", out)


@infer_meta
def ScatterGradInferMeta(x: Meta, index: Meta, updates: Meta, out_grad: Meta) -> tuple[Meta, Meta]:
    return _gradients(ScatterInferMeta(x, index, updates), updates, out_grad)


@lowering(dtypes=INEXACT)
def scatter_grad(
    ctx: Context, index: Buffer, out_grad: Buffer, overwrite: bool, x_grad: Grad, updates_grad: Grad
) -> None:
    where = select_rows(ctx, out_grad.shape, index, 0)
    put_grad(ctx, out_grad, where, "assign" if overwrite else "sum", x_grad, updates_grad)


def _mode_of(reduce: str, include_self: bool) -> Mode:
    if reduce not in ("assign", "add"):
        raise ValueError(f"reduce must be 'assign' or 'add', not {reduce!r}")
    return "assign" if reduce == "assign" else "add" if include_self else "sum"


@infer_meta
def PutAlongAxisInferMeta(arr: Meta, indices: Meta, values: Meta, axis: int, reduce: str) -> Meta:
    _mode_of(reduce, True)
    selected, along = TakeAlongAxisInferMeta(arr, indices, axis), normalize_axis(axis, arr.ndim)
    if not shapes_agree(*(shape[:along] + shape[along + 1 :] for shape in (arr.shape, selected.shape))):
        raise ValueError(f"indices must broadcast to the shape of arr apart from axis {axis}")
    return _written(arr, selected, values, "values")


@lowering(dtypes=ANY_DTYPE)
def put_along_axis(
    ctx: Context, arr: Buffer, indices: Buffer, values: Buffer, axis: int, reduce: str, include_self: bool, out: Buffer
) -> None:
    put(ctx, arr, select_elements(ctx, arr, indices, axis), values, _mode_of(reduce, include_self), out)


@infer_meta
def PutAlongAxisGradInferMeta(
    arr: Meta, indices: Meta, values: Meta, out_grad: Meta, axis: int, reduce: str
) -> tuple[Meta, Meta]:
    return _gradients(PutAlongAxisInferMeta(arr, indices, values, axis, reduce), values, out_grad)


@lowering(dtypes=INEXACT)
def put_along_axis_grad(
    ctx: Context,
    indices: Buffer,
    out_grad: Buffer,
    axis: int,
    reduce: str,
    include_self: bool,
    arr_grad: Grad,
    values_grad: Grad,
) -> None:
    where = select_elements(ctx, out_grad, indices, axis)
    put_grad(ctx, out_grad, where, _mode_of(reduce, include_self), arr_grad, values_grad)


def _or_zeros(ops: ModuleType, grad: Tensor | None, like: Tensor) -> object:
    """A first gradient that nobody wanted has no gradient of its own."""
    return ops.full_like(like, 0.0) if grad is None else grad


@composite
def index_put_double_grad(
    ops: ModuleType,
    x: Tensor,
    indices: list[Tensor],
    value: Tensor,
    dx: Tensor | None,
    dvalue: Tensor | None,
    accumulate: bool,
    axis: int,
) -> object:
    return ops.index_put(_or_zeros(ops, dx, x), indices, _or_zeros(ops, dvalue, value), accumulate, axis)


@composite
def scatter_double_grad(
    ops: ModuleType,
    x: Tensor,
    index: Tensor,
    updates: Tensor,
    dx: Tensor | None,
    dupdates: Tensor | None,
    overwrite: bool,
) -> object:
    return ops.scatter(_or_zeros(ops, dx, x), index, _or_zeros(ops, dupdates, updates), overwrite)


@composite
def put_along_axis_double_grad(
    ops: ModuleType,
    arr: Tensor,
    indices: Tensor,
    values: Tensor,
    darr: Tensor | None,
    dvalues: Tensor | None,
    axis: int,
    reduce: str,
    include_self: bool,
) -> object:
    tensors = _or_zeros(ops, darr, arr), indices, _or_zeros(ops, dvalues, values)
    return ops.put_along_axis(*tensors, axis, reduce, include_self)
