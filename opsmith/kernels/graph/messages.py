# NumPy's stubs give most results no type.
# mypy: no-warn-return-any
"""Ops that send rows along the edges of a graph, and combine those that meet."""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from opsmith.kernels.graph.adjacency import REDUCTIONS, Adjacency, grouped, positions, reduce_rows, reduce_rows_grad
from opsmith.kernels.indexing.gathering import require_integers
from opsmith.kernels.indexing.take_put import select, take
from opsmith.kernels.meta import Array, check_integers, check_shape, require_shape
from opsmith.kernels.reduction.sums import sum_to
from opsmith.kernels.shape.slicing import gradient_of
from opsmith.runtime import (
    FLOATS,
    NUMBERS,
    UNKNOWN,
    Buffer,
    Context,
    Meta,
    arraywise,
    broadcast_shapes,
    elementwise,
    infer_meta,
    lowering,
)

Rows = TypeVar("Rows", Buffer, "Array")
_DTYPES = (*FLOATS, "int32", "int64")


def _with_rank(x: Rows, rank: int) -> Rows:
    """Rows broadcast from their last axis, so the new axes follow the first."""
    return x[(slice(None), *[None] * (rank - x.ndim))]


def _checked(ctx: Context, index: Buffer, count: int) -> Buffer:
    return select(ctx, (count,), [index.reshape(index.size)], 0).rows


def _edge_count(name: str, index: Meta, count: int) -> int:
    require_integers(index, name)
    require_shape(name, index, count, *[1] * (index.ndim == 2))
    return max(index.shape[0], count)


def _gradient(x: Meta, result: Meta, out: Meta, out_grad: Meta, how: str) -> Meta:
    if how not in REDUCTIONS:
        raise ValueError(f"the reduction must be one of {REDUCTIONS}, not {how!r}")
    require_shape("out", out, -1, *result.shape[1:])
    if not x.dtype == out.dtype == out_grad.dtype:
        raise TypeError("x, out and out_grad must have one dtype")
    return gradient_of(x, out, out_grad)


def _edges_back(ctx: Context, nodes: Buffer) -> Adjacency:
    """For rows that each have one edge."""
    return Adjacency(positions(ctx, nodes.size + 1), nodes)


@infer_meta
def SegmentPoolInferMeta(x: Meta, segment_ids: Meta) -> Meta:
    if x.ndim == 0:
        raise ValueError("x needs an axis of rows")
    _edge_count("segment_ids", segment_ids, x.shape[0])
    return Meta((-1, *x.shape[1:]), x.dtype)


def _segments(ctx: Context, segment_ids: Buffer) -> tuple[Buffer, int]:
    nodes = ctx.contiguous(segment_ids, "int64").reshape(segment_ids.size)
    ids = ctx.read(nodes)
    if ids.size and (ids[0] < 0 or (ids[1:] < ids[:-1]).any()):
        raise ValueError("segment_ids must be sorted, and none may be negative")
    return nodes, int(ids[-1]) + 1 if ids.size else 0


@lowering(dtypes=_DTYPES)
def segment_pool(ctx: Context, x: Buffer, segment_ids: Buffer, pooltype: str, out: Meta) -> Buffer:
    nodes, count = _segments(ctx, segment_ids)
    result = ctx.scratch((count, *x.shape[1:]), x.dtype)
    reduce_rows(ctx, x, grouped(ctx, nodes, None, count, is_sorted=True), pooltype, result)
    return result


@infer_meta
def SegmentPoolGradInferMeta(x: Meta, segment_ids: Meta, out: Meta, out_grad: Meta, pooltype: str) -> Meta:
    return _gradient(x, SegmentPoolInferMeta(x, segment_ids), out, out_grad, pooltype)


@lowering
def segment_pool_grad(
    ctx: Context, x: Buffer, segment_ids: Buffer, out: Buffer, out_grad: Buffer, pooltype: str, x_grad: Buffer
) -> None:
    _messages_grad(ctx, x, _checked(ctx, segment_ids, out.shape[0]), out, out_grad, pooltype, x_grad)


def _messages_grad(
    ctx: Context, messages: Buffer, nodes: Buffer, out: Buffer, out_grad: Buffer, how: str, grad: Buffer
) -> None:
    back = _edges_back(ctx, nodes)
    into = back if how == "SUM" else grouped(ctx, nodes, None, out.shape[0])  # a sum's gradient does not read it
    reduce_rows_grad(ctx, messages, out, out_grad, how, into, back, grad)


@infer_meta
def SendURecvInferMeta(x: Meta, src_index: Meta, dst_index: Meta, out_size: tuple[int, ...]) -> Meta:
    if x.ndim == 0 or len(out_size) != 1:
        raise ValueError("x needs an axis of nodes, and out_size must be one number")
    _edge_count("dst_index", dst_index, _edge_count("src_index", src_index, -1))
    count = out_size[0] if out_size[0] > 0 or out_size[0] is UNKNOWN else x.shape[0]
    return Meta((count, *x.shape[1:]), x.dtype)


@lowering(dtypes=_DTYPES)
def send_u_recv(ctx: Context, x: Buffer, src_index: Buffer, dst_index: Buffer, reduce_op: str, out: Buffer) -> None:
    sources, targets = _checked(ctx, src_index, x.shape[0]), _checked(ctx, dst_index, out.shape[0])
    reduce_rows(ctx, x, grouped(ctx, targets, sources, out.shape[0]), reduce_op, out)


@infer_meta
def SendURecvGradInferMeta(x: Meta, src_index: Meta, dst_index: Meta, out: Meta, out_grad: Meta, how: str) -> Meta:
    return _gradient(x, SendURecvInferMeta(x, src_index, dst_index, (0,)), out, out_grad, how)


@lowering
def send_u_recv_grad(
    ctx: Context, x: Buffer, src: Buffer, dst: Buffer, out: Buffer, out_grad: Buffer, how: str, x_grad: Buffer
) -> None:
    sources, targets = _checked(ctx, src, x.shape[0]), _checked(ctx, dst, out.shape[0])
    back = grouped(ctx, sources, targets, x.shape[0])
    into = back if how == "SUM" else grouped(ctx, targets, sources, out.shape[0])
    reduce_rows_grad(ctx, x, out, out_grad, how, into, back, x_grad)


@infer_meta
def SendUERecvInferMeta(x: Meta, y: Meta, src_index: Meta, dst_index: Meta, out_size: tuple[int, ...]) -> Meta:
    count = SendURecvInferMeta(x, src_index, dst_index, out_size).shape[0]
    require_shape("y", y, src_index.shape[0], *y.shape[1:])
    if y.dtype != x.dtype:
        raise TypeError(f"y must be {x.dtype}, not {y.dtype}")
    return Meta((count, *broadcast_shapes(x.shape[1:], y.shape[1:])), x.dtype)


@elementwise(dtypes=NUMBERS)
def _message(x: float, y: float, multiplies: bool) -> float:
    return x * y if multiplies else x + y


def _messages(ctx: Context, x: Buffer, y: Buffer, src: Buffer, message_op: str, out: Buffer) -> tuple[Buffer, Buffer]:
    """The rows that the edges take from `x`, and their messages."""
    sent = _with_rank(take(ctx, x, select(ctx, x.shape, [src.reshape(src.size)], 0)), out.ndim)
    messages = ctx.scratch((src.size, *out.shape[1:]), x.dtype)
    ctx.map(_message, sent, _with_rank(y, out.ndim), message_op == "MUL", out=messages)
    return sent, messages


@lowering(dtypes=_DTYPES)
def send_ue_recv(
    ctx: Context, x: Buffer, y: Buffer, src: Buffer, dst: Buffer, message_op: str, how: str, out: Buffer
) -> None:
    _, messages = _messages(ctx, x, y, src, message_op, out)
    reduce_rows(ctx, messages, grouped(ctx, _checked(ctx, dst, out.shape[0]), None, out.shape[0]), how, out)


@infer_meta
def SendUERecvGradInferMeta(
    x: Meta, y: Meta, src_index: Meta, dst_index: Meta, out: Meta, out_grad: Meta, message_op: str, how: str
) -> tuple[Meta, Meta]:
    return _gradient(x, SendUERecvInferMeta(x, y, src_index, dst_index, (0,)), out, out_grad, how), y


@lowering
def send_ue_recv_grad(
    ctx: Context,
    x: Buffer,
    y: Buffer,
    src: Buffer,
    dst: Buffer,
    out: Buffer,
    out_grad: Buffer,
    message_op: str,
    how: str,
    x_grad: Buffer | None,
    y_grad: Buffer | None,
) -> None:
    sent, messages = _messages(ctx, x, y, src, message_op, out)
    grad = ctx.scratch(messages.shape, x.dtype)
    _messages_grad(ctx, messages, _checked(ctx, dst, out.shape[0]), out, out_grad, how, grad)

    def operand_grad(other: Buffer, result: Buffer) -> Buffer:
        if message_op == "MUL":
            ctx.map(_message, grad, other, True, out=messages)
        sum_to(ctx, messages if message_op == "MUL" else grad, result)
        return result

    if y_grad:
        operand_grad(sent, _with_rank(y_grad, out.ndim))
    if x_grad:
        sent_grad = operand_grad(_with_rank(y, out.ndim), ctx.scratch(sent.shape, x.dtype))
        reduce_rows(ctx, sent_grad, grouped(ctx, _checked(ctx, src, x.shape[0]), None, x.shape[0]), "SUM", x_grad)


@arraywise(dtypes=_DTYPES)
def send_uv(x: Array, y: Array, src_index: Array, dst_index: Array, message_op: str) -> Array:
    if min(x.ndim, y.ndim) == 0:
        raise ValueError("x and y need an axis of nodes")
    if x.dtype != y.dtype:
        raise TypeError("x and y must have one dtype")
    for name, index in ("src_index", src_index), ("dst_index", dst_index):
        check_integers(name, index)
        check_shape(name, index, src_index.size, *[1] * (index.ndim == 2))
    rank = max(x.ndim, y.ndim)
    sources, targets = _with_rank(x, rank)[np.ravel(src_index)], _with_rank(y, rank)[np.ravel(dst_index)]
    return sources * targets if message_op == "MUL" else sources + targets
