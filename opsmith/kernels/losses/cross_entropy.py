"""Losses against class numbers, each fused with its reduction: softmax cross entropy, and negative log likelihood."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opsmith.kernels.losses import cross_entropy_rows
from opsmith.kernels.meta import Floats, Integers
from opsmith.kernels.normalization.bodies import SMALL
from opsmith.kernels.reduction.reduce import kept_shape, outer_axis_inner, reduce
from opsmith.runtime import (
    Buffer,
    Context,
    Meta,
    arraywise,
    composite,
    elementwise,
    infer_meta,
    kernel,
    lowering,
    prange,
    shapes_agree,
)
from opsmith.runtime.core.meta import normalize_axis
from opsmith.runtime.planning.structured import plan_along

_REDUCTIONS = ("mean", "sum", "none")


@infer_meta
def NllLossInferMeta(input: Meta, label: Meta, weight: Meta | None, reduction: str, axis: int) -> Meta:
    if reduction not in _REDUCTIONS:
        raise ValueError(f"reduction must be one of {_REDUCTIONS}, not {reduction!r}")
    axis = normalize_axis(axis, input.ndim)
    if input.ndim == 0 or input.shape[axis] == 0:
        raise ValueError("the scores need an axis with at least one class")
    before, after = input.shape[:axis], input.shape[axis + 1 :]
    shapes = (*before, *after), (*before, 1, *after)
    if label.dtype.kind != "int" or not any(shapes_agree(label.shape, shape) for shape in shapes):
        raise ValueError(f"label must be integers of shape {list(shapes[0])} or {list(shapes[1])}")
    if weight and not (weight.dtype.kind == "float" and shapes_agree(weight.shape, (input.shape[axis],))):
        raise ValueError("weight must be one float for each class")
    return Meta(label.shape if reduction == "none" else (), input.dtype)


@infer_meta
def NllLossGradInferMeta(
    input: Meta, label: Meta, weight: Meta | None, out_grad: Meta, reduction: str, axis: int
) -> Meta:
    loss = NllLossInferMeta(input, label, weight, reduction, axis)
    if out_grad.dtype.kind != "float" or not shapes_agree(out_grad.shape, loss.shape):
        raise ValueError(f"the gradient of the loss must be {loss}")
    return input


@infer_meta
def CrossEntropyInferMeta(logits: Meta, label: Meta, weight: Meta | None, reduction: str) -> tuple[Meta, Meta]:
    loss = NllLossInferMeta(logits, label, weight, reduction, -1)
    return loss, Meta((*logits.shape[:-1], 2), logits.dtype.compute)


@infer_meta
def CrossEntropyGradInferMeta(
    logits: Meta, label: Meta, weight: Meta | None, normalizer: Meta, loss_grad: Meta, reduction: str
) -> Meta:
    _, expected = CrossEntropyInferMeta(logits, label, weight, reduction)
    if normalizer.dtype is not expected.dtype or not shapes_agree(normalizer.shape, expected.shape):
        raise ValueError(f"normalizer must be {expected}")
    return NllLossGradInferMeta(logits, label, weight, loss_grad, reduction, -1)


def _target_dtype(scores: Buffer) -> str:
    """Narrow targets are compared in as many lanes as the scores have."""
    return "int32" if scores.shape[1] < 1 << 31 else "int64"


def _flat_labels(ctx: Context, label: Buffer, weight: Buffer | None, scores: Buffer) -> tuple[Buffer, Buffer | None]:
    table = None if weight is None else ctx.contiguous(weight, scores.dtype.compute)
    return ctx.contiguous(label, "int64").reshape(label.size), table


class _Labels:
    """The checked labels of scores of shape [outer, classes, inner], each with the shape [outer, 1, inner]."""

    def __init__(self, ctx: Context, label: Buffer, weight: Buffer | None, ignore_index: int, scores: Buffer) -> None:
        shape, dtype = kept_shape(scores.shape, [1]), scores.dtype.compute
        self.targets, self.weights = ctx.scratch(shape, _target_dtype(scores)), ctx.scratch(shape, dtype)
        flat, table = _flat_labels(ctx, label, weight, scores)
        outputs = self.targets.reshape(label.size), self.weights.reshape(label.size)
        ctx.launch(_weigh, flat, table, ignore_index, scores.shape[1], out=outputs)

    def divisor(self, ctx: Context, reduction: str) -> Buffer | None:
        return reduce(ctx, "sum", self.weights, range(3)).reshape() if reduction == "mean" else None

    def factors(self, ctx: Context, grad: Buffer, reduction: str) -> Buffer:
        """The gradient of each line's loss."""
        factors, divisor = ctx.scratch(self.weights.shape, self.weights.dtype), self.divisor(ctx, reduction)
        upstream = ctx.reshape(grad, factors.shape if reduction == "none" else ())
        ctx.map(_weighted, upstream, self.weights, divisor, out=factors, dtype=factors.dtype)
        return factors


@kernel(backend="any", check_bounds=False, check_races=False)
def _weigh(
    label: Integers, table: Floats | None, ignore_index: int, classes: int, targets: Integers, weights: Floats
) -> None:
    """An ignored label becomes -1."""
    real = weights.dtype.type
    for row in prange(len(label)):
        target = label[row]
        if target == ignore_index:
            targets[row], weights[row] = -1, real(0)
        else:
            cross_entropy_rows.require_class(target, classes)
            targets[row], weights[row] = target, real(1) if table is None else table[target]


@elementwise
def _weighted(value: float, weight: float, divisor: float | None) -> float:
    if divisor is not None and divisor != 0:
        weight = weight / divisor
    return value * weight


def _plan_pick(ctx: Context, scores: Buffer, targets: Buffer, picked: Buffer) -> None:
    flat = ctx.reshape(targets, [targets.size])
    ctx.launch(_pick, scores, flat, out=picked.reshape(picked.size), work=picked.size)


@kernel(backend="any", check_bounds=False, check_races=False)
def _pick(scores: Floats, targets: Integers, picked: Floats) -> None:
    inner = scores.shape[2]
    for line in prange(len(targets)):
        plane = line if inner == 1 else line // inner
        picked[line] = scores[plane, max(targets[line], 0), line - plane * inner]


@elementwise(fixed={"target": "int64"})
def _line_loss(target: int, weight: float, picked: float, peak: float | None, total: float | None) -> float:
    loss = -picked if peak is None or total is None else math.log(total) - (picked - peak)
    return 0.0 if target < 0 else loss * weight


def _plan_loss(
    ctx: Context, scores: Buffer, labels: _Labels, normalizer: Buffer | None, reduction: str, out: Buffer
) -> None:
    if not labels.targets.size:
        ctx.fill(out, math.nan if reduction == "mean" else 0.0)
        return
    picked = ctx.scratch(labels.weights.shape, labels.weights.dtype)
    plan_along(ctx, [1], _plan_pick, scores, labels.targets, out=[picked])
    losses = out.reshape(*picked.shape) if reduction == "none" else ctx.scratch(picked.shape, picked.dtype)
    peak, total = (None, None) if normalizer is None else (normalizer[:, :1], normalizer[:, 1:])
    ctx.map(_line_loss, labels.targets, labels.weights, picked, peak, total, out=losses)
    if reduction != "none":
        ctx.map(_weighted, reduce(ctx, "sum", losses, range(3)).reshape(), 1.0, labels.divisor(ctx, reduction), out=out)


def _is_target(targets: Integers, classes: int) -> NDArray[np.bool_]:
    return np.equal(np.arange(classes, dtype=targets.dtype)[:, None], targets)


@arraywise
def _nll_loss_grad(targets: Integers, factors: Floats, classes: int) -> Floats:
    return np.where(_is_target(targets, classes), -factors, 0)


@arraywise
def _normalizer(logits: Floats) -> Floats:
    """The softmax is never stored: each row's peak and sum of exponentials are enough to make it again."""
    peak = logits.max(1, keepdims=True)
    return np.concatenate([peak, np.exp(logits - peak).sum(1, keepdims=True)], 1)


@arraywise
def _cross_entropy_grad(logits: Floats, normalizer: Floats, targets: Integers, factors: Floats) -> Floats:
    shares = np.exp(logits - normalizer[:, :1]) * (factors / normalizer[:, 1:])
    return np.where(targets < 0, 0, np.where(_is_target(targets, logits.shape[1]), shares - factors, shares))


@lowering
def nll_loss(
    ctx: Context,
    input: Buffer,
    label: Buffer,
    weight: Buffer | None,
    ignore_index: int,
    reduction: str,
    axis: int,
    out: Buffer,
) -> None:
    scores = ctx.reshape(input, outer_axis_inner(input.shape, axis))
    _plan_loss(ctx, scores, _Labels(ctx, label, weight, ignore_index, scores), None, reduction, out)


@lowering
def nll_loss_grad(
    ctx: Context,
    label: Buffer,
    weight: Buffer | None,
    out_grad: Buffer,
    ignore_index: int,
    reduction: str,
    axis: int,
    input_grad: Buffer,
) -> None:
    grads = input_grad.reshape(*outer_axis_inner(input_grad.shape, axis))
    labels = _Labels(ctx, label, weight, ignore_index, grads)
    ctx.call(_nll_loss_grad, labels.targets, labels.factors(ctx, out_grad, reduction), grads.shape[1], out=grads)


@lowering
def cross_entropy(
    ctx: Context,
    logits: Buffer,
    label: Buffer,
    weight: Buffer | None,
    ignore_index: int,
    reduction: str,
    loss: Buffer,
    normalizer: Buffer,
) -> None:
    rows, normalizer = ctx.reshape(logits, outer_axis_inner(logits.shape, -1)), normalizer.reshape(label.size, 2, 1)
    if _is_small(ctx, rows):
        ctx.launch(cross_entropy_rows.normalize, rows, out=normalizer, work=4 * rows.size)
        inputs = rows, normalizer, *_flat_labels(ctx, label, weight, rows), ignore_index, reduction == "mean"
        ctx.launch(cross_entropy_rows.add_losses, *inputs, out=loss.reshape(loss.size), work=16 * label.size)
        return
    labels = _Labels(ctx, label, weight, ignore_index, rows)
    ctx.call(_normalizer, rows, out=normalizer)
    _plan_loss(ctx, rows, labels, normalizer, reduction, loss)


@lowering
def cross_entropy_grad(
    ctx: Context,
    logits: Buffer,
    label: Buffer,
    weight: Buffer | None,
    normalizer: Buffer,
    loss_grad: Buffer,
    ignore_index: int,
    reduction: str,
    logits_grad: Buffer,
) -> None:
    rows, normalizer = (
        ctx.reshape(logits, outer_axis_inner(logits.shape, -1)),
        ctx.reshape(normalizer, (label.size, 2, 1)),
    )
    grads = logits_grad.reshape(*rows.shape)
    if _is_small(ctx, rows):
        inputs = rows, normalizer, *_flat_labels(ctx, label, weight, rows), ignore_index, reduction == "mean"
        upstream = ctx.reshape(loss_grad, [loss_grad.size])
        ctx.launch(cross_entropy_rows.differentiate, *inputs, upstream, out=grads, work=4 * rows.size)
        return
    labels = _Labels(ctx, label, weight, ignore_index, rows)
    factors = labels.factors(ctx, loss_grad, reduction)
    ctx.call(_cross_entropy_grad, rows, normalizer, labels.targets, factors, out=grads)


def _is_small(ctx: Context, logits: Buffer) -> bool:
    return ctx.backend == "cpu" and 0 < logits.size <= SMALL


@composite("cross_entropy_grad")
def cross_entropy_grad_rule(
    ops: Any, logits: Any, label: Any, weight: Any, loss_grad: Any, ignore_index: int, reduction: str
) -> Any:
    picked = ops.nll_loss_grad(logits, label, weight, loss_grad, ignore_index, reduction, -1)
    return ops.subtract(picked, ops.multiply(ops.softmax(logits, -1), ops.sum(picked, [-1], None, True)))
