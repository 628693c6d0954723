"""Softmax cross entropy against class numbers, fused with its reduction."""

from __future__ import annotations

import math
from typing import Any

from opsmith.runtime import Buffer, Context, Meta, infer_meta, kernel, lowering, prange, shapes_agree
from opsmith.runtime.cpu.reductions import loose_add, nan_max

_REDUCTIONS = ("mean", "sum", "none")


@infer_meta
def CrossEntropyInferMeta(logits: Meta, label: Meta, weight: Meta | None, reduction: str) -> tuple[Meta, Meta, Meta]:
    if reduction not in _REDUCTIONS:
        raise ValueError(f"reduction must be one of {_REDUCTIONS}, not {reduction!r}")
    if logits.ndim == 0 or logits.shape[-1] == 0:
        raise ValueError("logits needs a last axis with at least one class")
    rows = logits.shape[:-1]
    if label.dtype.kind != "int" or not (shapes_agree(label.shape, rows) or shapes_agree(label.shape, (*rows, 1))):
        raise ValueError(f"label must be integers of shape {list(rows)} or {[*rows, 1]}")
    if weight and not (weight.dtype.kind == "float" and shapes_agree(weight.shape, logits.shape[-1:])):
        raise ValueError("weight must be one float for each class")
    return Meta(label.shape if reduction == "none" else (), logits.dtype), logits, Meta((), "float64")


@lowering
def cross_entropy(
    ctx: Context,
    logits: Buffer,
    label: Buffer,
    weight: Buffer | None,
    ignore_index: int,
    reduction: str,
    loss: Buffer,
    softmax: Buffer,
    total_weight: Buffer,
) -> None:
    rows, classes = label.size, logits.shape[-1]
    label = ctx.reshape(ctx.contiguous(label, "int64"), [rows])
    losses = loss.reshape(rows) if reduction == "none" else ctx.scratch([rows], logits.dtype.compute)
    inputs = ctx.reshape(logits, (rows, classes)), label, weight, ignore_index
    ctx.launch(_rows, *inputs, out=(losses, softmax.reshape(rows, classes)), work=4 * logits.size)
    total = ctx.scratch([1], loss.dtype) if reduction == "none" else loss.reshape(1)
    ctx.launch(_reduce, losses, label, weight, ignore_index, reduction == "mean", out=(total, total_weight.reshape(1)))


@kernel
def _rows(logits: Any, label: Any, weight: Any, ignore_index: int, losses: Any, softmax: Any) -> None:
    classes = logits.shape[1]
    for row in prange(len(label)):
        scores, shares, target = logits[row], softmax[row], label[row]
        if target != ignore_index and not 0 <= target < classes:
            raise IndexError(f"label {target} is out of range for {classes} classes")
        peak, total = scores[0], logits.dtype.type(0)
        for i in range(classes):
            peak = nan_max(peak, scores[i])
        for i in range(classes):
            shares[i] = math.exp(scores[i] - peak)
            total = loose_add(total, shares[i])
        for i in range(classes):
            shares[i] /= total
        losses[row] = 0
        if target != ignore_index:
            losses[row] = (math.log(total) - (scores[target] - peak)) * (1 if weight is None else weight[target])


@kernel
def _reduce(losses: Any, label: Any, weight: Any, ignore_index: int, mean: bool, loss: Any, total_weight: Any) -> None:
    total = count = 0.0
    for row in range(len(label)):
        if label[row] != ignore_index:
            total += losses[row]
            count += 1 if weight is None else weight[label[row]]
    total_weight[0] = count if mean and count != 0 else 1
    loss[0] = total / total_weight[0]


@infer_meta
def CrossEntropyGradInferMeta(
    softmax: Meta, label: Meta, weight: Meta | None, total_weight: Meta, loss_grad: Meta, reduction: str
) -> Meta:
    loss, _, total = CrossEntropyInferMeta(softmax, label, weight, reduction)
    if total_weight != total or not shapes_agree(loss_grad.shape, loss.shape):
        raise ValueError("total_weight and loss_grad are not those of this loss")
    return softmax


@lowering
def cross_entropy_grad(
    ctx: Context,
    softmax: Buffer,
    label: Buffer,
    weight: Buffer | None,
    total_weight: Buffer,
    loss_grad: Buffer,
    ignore_index: int,
    reduction: str,
    logits_grad: Buffer,
) -> None:
    shape = label.size, softmax.shape[-1]
    label, loss_grad = ctx.reshape(ctx.contiguous(label, "int64"), shape[:1]), ctx.reshape(loss_grad, [loss_grad.size])
    inputs = ctx.reshape(softmax, shape), label, weight, total_weight.reshape(1), loss_grad, ignore_index
    ctx.launch(_rows_grad, *inputs, out=logits_grad.reshape(*shape))


@kernel
def _rows_grad(
    softmax: Any, label: Any, weight: Any, total_weight: Any, loss_grad: Any, ignore_index: int, logits_grad: Any
) -> None:
    classes = softmax.shape[1]
    for row in prange(len(label)):
        shares, grads, target = softmax[row], logits_grad[row], label[row]
        if target == ignore_index:
            for i in range(classes):
                grads[i] = 0
            continue
        if not 0 <= target < classes:
            raise IndexError(f"label {target} is out of range for {classes} classes")
        upstream = loss_grad[row if len(loss_grad) > 1 else 0] / total_weight[0]
        factor = softmax.dtype.type(upstream * (1 if weight is None else weight[target]))
        for i in range(classes):
            grads[i] = shares[i] * factor
        grads[target] -= factor
