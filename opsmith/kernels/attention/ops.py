"""The op `attention` and its gradient."""

from __future__ import annotations

from opsmith.kernels.attention import chunked, decoding, tiled
from opsmith.kernels.attention.problem import Gradients, Problem
from opsmith.runtime import Buffer, Context, Meta, Number, broadcast_shapes, infer_meta, lowering, shapes_agree
from opsmith.runtime.core.meta import sizes_agree


@infer_meta
def AttentionInferMeta(
    query: Meta, key: Meta, value: Meta, mask: Meta | None, seed: Meta | None, dropout_p: float
) -> tuple[Meta, Meta, Meta]:
    if not query.ndim == key.ndim == value.ndim == 4:
        raise ValueError("query, key and value must be [batch, length, heads, size]")
    (batch, queries, heads, size), key_heads = query.shape, key.shape[2]
    if not (shapes_agree(key.shape[::3], (batch, size)) and shapes_agree(key.shape[:3], value.shape[:3])):
        raise ValueError("key needs the batch and size of query, and the length and heads of value")
    if not (sizes_agree(heads, key_heads) or (key_heads > 0 and heads % key_heads == 0)):
        raise ValueError("the heads of key must divide those of query")
    if not query.dtype is key.dtype is value.dtype:
        raise ValueError("query, key and value must have one dtype")
    scores = batch, heads, queries, key.shape[1]
    if mask is not None and not (
        (mask.dtype.kind == "bool" or mask.dtype in (query.dtype, query.dtype.compute))
        and shapes_agree(broadcast_shapes(scores, mask.shape), scores)
    ):
        raise ValueError(f"mask must be of bools or of the dtype of query, and broadcast to {list(scores)}")
    if not 0 <= dropout_p <= 1:
        raise ValueError(f"dropout_p must be in [0, 1], got {dropout_p}")
    if (dropout_p > 0) != (seed is not None) or (seed is not None and (seed.size != 1 or seed.dtype.kind != "int")):
        raise ValueError("seed must hold one integer if there is dropout, and be absent otherwise")
    width = value.shape[3]
    shapes = (batch, queries, heads, width), (batch, heads, queries, width), (batch, heads, 2, queries)
    return Meta(shapes[0], query.dtype), Meta(shapes[1], query.dtype.compute), Meta(shapes[2], query.dtype.compute)


@lowering
def attention(
    ctx: Context,
    query: Buffer,
    key: Buffer,
    value: Buffer,
    mask: Buffer | None,
    seed: Buffer | None,
    scale: Number,
    is_causal: bool,
    dropout_p: float,
    out: Buffer,
    results: Buffer,
    statistics: Buffer,
) -> None:
    """The gradient reads `results` and not `out`, which its owner is therefore free to overwrite."""
    problem = Problem(*_operands(ctx, query, key, value, mask), seed, scale, is_causal, dropout_p)
    is_empty, wide = 0 in problem.scores_shape or out.size == 0, _wide_target(ctx, out)
    if not is_empty and tiled.can_plan(ctx, problem):
        tiled.forward(ctx, problem, wide.swapaxes(1, 2), results, statistics)
    elif not is_empty and decoding.can_plan(ctx, problem):
        decoding.forward(ctx, problem, wide, results, statistics)
    else:
        for unused in ctx.each((results, statistics)):  # the gradient goes by chunks too, and needs neither
            ctx.fill(unused, 0)
        if is_empty:
            ctx.fill(wide, 0)
        else:
            chunked.forward(ctx, problem, wide.swapaxes(1, 2))
    ctx.copy(wide, out)


@infer_meta
def AttentionGradInferMeta(
    query: Meta,
    key: Meta,
    value: Meta,
    mask: Meta | None,
    seed: Meta | None,
    results: Meta,
    statistics: Meta,
    out_grad: Meta,
    dropout_p: float,
) -> tuple[Meta, Meta, Meta, Meta | None]:
    given = {"out_grad": out_grad, "results": results, "statistics": statistics}
    for name, meta in zip(given, AttentionInferMeta(query, key, value, mask, seed, dropout_p), strict=True):
        if not (shapes_agree(given[name].shape, meta.shape) and given[name].dtype is meta.dtype):
            raise ValueError(f"{name} must be {meta}")
    return query, key, value, mask


@lowering
def attention_grad(
    ctx: Context,
    query: Buffer,
    key: Buffer,
    value: Buffer,
    mask: Buffer | None,
    seed: Buffer | None,
    results: Buffer,
    statistics: Buffer,
    out_grad: Buffer,
    scale: Number,
    is_causal: bool,
    dropout_p: float,
    query_grad: Buffer | None,
    key_grad: Buffer | None,
    value_grad: Buffer | None,
    mask_grad: Buffer | None,
) -> None:
    problem = Problem(*_operands(ctx, query, key, value, mask), seed, scale, is_causal, dropout_p)
    out_grad = _widened(ctx, out_grad)
    query_grad, key_grad, value_grad = (x and x.swapaxes(1, 2) for x in (query_grad, key_grad, value_grad))
    if mask_grad is not None and mask_grad.dtype.kind == "bool":
        ctx.fill(mask_grad, False)
        mask_grad = None
    targets = query_grad, key_grad, value_grad, mask_grad
    grads = Gradients(*(None if x is None else _wide_target(ctx, x) for x in targets))
    if 0 in problem.scores_shape or out_grad.size == 0:
        for grad in grads:
            if grad is not None:
                ctx.fill(grad, 0)
    elif mask_grad is None and tiled.can_plan(ctx, problem):
        tiled.backward(ctx, problem, results, statistics, out_grad.swapaxes(1, 2), grads)
    else:
        chunked.backward(ctx, problem, out_grad.swapaxes(1, 2), grads)
    for grad, target in zip(grads, targets, strict=True):
        if grad is not None and target is not None:
            ctx.copy(grad, target)


def _operands(
    ctx: Context, query: Buffer, key: Buffer, value: Buffer, mask: Buffer | None
) -> tuple[Buffer, Buffer, Buffer, Buffer | None]:
    """With the heads first. Half precision is widened here, so that the gradient keeps it as it is."""
    query, key, value = (_widened(ctx, x).swapaxes(1, 2) for x in (query, key, value))
    return query, key, value, None if mask is None else _widened(ctx, mask)


def _widened(ctx: Context, x: Buffer) -> Buffer:
    return ctx.contiguous(x, x.dtype.compute) if x.dtype.is_half else x


def _wide_target(ctx: Context, x: Buffer) -> Buffer:
    return ctx.scratch(x.shape, x.dtype.compute) if x.dtype.is_half else x
