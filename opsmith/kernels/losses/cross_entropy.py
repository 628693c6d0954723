"""Losses against class numbers, each fused with its reduction: softmax cross entropy, and negative log likelihood."""

from __future__ import annotations

import math
from typing import Any

from opsmith.kernels.losses import cross_entropy_cuda
from opsmith.kernels.reduction.reduce import outer_axis_inner, reduce
from opsmith.kernels.simd.vectors import LANES, combine, exp_nonpositive, fold, load, neutral, store, widen
from opsmith.runtime import Buffer, Context, Meta, composite, infer_meta, kernel, lowering, prange, shapes_agree
from opsmith.runtime.core.meta import normalize_axis
from opsmith.runtime.cpu.reductions import loose_add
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


def _row_factors(
    ctx: Context,
    label: Buffer,
    weight: Buffer | None,
    ignore_index: int,
    reduction: str,
    classes: int,
    like: Buffer,
) -> tuple[Buffer, Buffer]:
    """Checks the labels. Returns them flat, with -1 for those ignored, and what multiplies each row's loss."""
    label = ctx.reshape(ctx.contiguous(label, "int64"), [label.size])
    targets, factors = ctx.scratch(label.shape, "int64"), ctx.scratch(label.shape, like.dtype.compute)
    if weight is not None:
        weight = ctx.contiguous(weight, factors.dtype)
    options = ignore_index, classes, reduction == "mean"
    if ctx.backend == "cuda":
        cross_entropy_cuda.row_factors(ctx, label, weight, *options, out=(targets, factors))
    else:
        ctx.launch(_factors, label, weight, *options, out=(targets, factors))
    return targets, factors


@kernel(check_bounds=False)
def _factors(label: Any, weight: Any, ignore_index: int, classes: int, mean: bool, targets: Any, factors: Any) -> None:
    total = 0.0
    for row in range(len(label)):
        target = label[row]
        if target == ignore_index:
            targets[row], factors[row] = -1, 0
        elif 0 <= target < classes:
            targets[row], factors[row] = target, 1 if weight is None else weight[target]
        else:
            raise IndexError(f"label {target} is out of range for {classes} classes")
        total += factors[row]
    if mean and total != 0:
        for row in range(len(label)):
            factors[row] /= total


def _finish(ctx: Context, losses: Buffer, reduction: str, out: Buffer) -> None:
    if reduction == "none":
        ctx.copy(losses, out.reshape(out.size))
    elif losses.size and ctx.backend == "cuda":
        reduce(ctx, "sum", losses, [0], out=out)
    elif losses.size:
        ctx.launch(_total, losses, out=out.reshape(1))
    else:
        ctx.fill(out, math.nan if reduction == "mean" else 0.0)


@kernel(check_bounds=False)
def _total(losses: Any, out: Any) -> None:
    total = 0.0
    for row in range(len(losses)):
        total = loose_add(total, losses[row])
    out[0] = total


def _upstream(ctx: Context, out_grad: Buffer, like: Buffer) -> Buffer:
    return ctx.reshape(ctx.contiguous(out_grad, like.dtype), [out_grad.size])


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
    targets, factors = _row_factors(ctx, label, weight, ignore_index, reduction, input.shape[axis], input)
    losses = ctx.scratch(factors.shape, factors.dtype)
    scores = ctx.reshape(input, outer_axis_inner(input.shape, axis))
    plan_along(ctx, [1], _plan_pick, scores, *_by_lines(scores, targets, factors), out=_by_lines(scores, losses))
    _finish(ctx, losses, reduction, out)


def _by_lines(scores: Buffer, *values: Buffer) -> list[Buffer]:
    """A number for each line of the scores, with their rank."""
    return [x.reshape(scores.shape[0], 1, scores.shape[2]) for x in values]


def _plan_pick(ctx: Context, scores: Buffer, *by_lines: Buffer) -> None:
    targets, factors, losses = (ctx.reshape(x, [x.size]) for x in by_lines)
    ctx.launch(_pick, scores, targets, factors, out=losses, work=losses.size)


@kernel(backend="any", check_bounds=False, check_races=False)
def _pick(scores: Any, targets: Any, factors: Any, losses: Any) -> None:
    inner, zero = scores.shape[2], losses.dtype.type(0)
    for row in prange(len(targets)):
        losses[row] = zero if targets[row] < 0 else -scores[row // inner, targets[row], row % inner] * factors[row]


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
    shape = outer_axis_inner(input_grad.shape, axis)
    targets, factors = _row_factors(ctx, label, weight, ignore_index, reduction, shape[1], input_grad)
    grads, upstream = input_grad.reshape(*shape), _upstream(ctx, out_grad, factors).broadcast_to(factors.shape)
    plan_along(ctx, [1], _plan_place, *_by_lines(grads, targets, factors, upstream), out=[grads])


def _plan_place(ctx: Context, targets: Buffer, factors: Buffer, upstream: Buffer, grads: Buffer) -> None:
    targets, factors, upstream = (ctx.reshape(x, [x.size]) for x in (targets, factors, upstream))
    ctx.fill(grads, 0.0)
    upstream = upstream if upstream.strides[0] else upstream[:1]
    ctx.launch(_place, targets, factors, upstream, grads, out=grads, work=targets.size)


@kernel(backend="any", check_bounds=False, check_races=False)
def _place(targets: Any, factors: Any, upstream: Any, zeros: Any, grads: Any) -> None:
    inner = grads.shape[2]
    for row in prange(len(targets)):
        if targets[row] >= 0:
            grads[row // inner, targets[row], row % inner] = -factors[row] * upstream[row if len(upstream) > 1 else 0]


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
    """The softmax is never stored: each row's peak and sum of exponentials are enough to make it again."""
    rows, classes = label.size, logits.shape[-1]
    targets, factors = _row_factors(ctx, label, weight, ignore_index, reduction, classes, logits)
    inputs, losses = (targets[:, None], factors[:, None]), ctx.scratch([rows], factors.dtype)
    outputs = normalizer.reshape(rows, 2), losses[:, None]
    plan_along(ctx, [1], _plan_losses, ctx.reshape(logits, (rows, classes)), *inputs, out=outputs)
    _finish(ctx, losses, reduction, loss)


def _plan_losses(
    ctx: Context, logits: Buffer, targets: Buffer, factors: Buffer, normalizer: Buffer, losses: Buffer
) -> None:
    scores = ctx.contiguous(logits, factors.dtype)
    targets, factors, losses = (column[:, 0] for column in (targets, factors, losses))
    if ctx.backend == "cuda":
        cross_entropy_cuda.row_losses(ctx, scores, targets, factors, normalizer, losses)
    else:
        ctx.launch(_normalize, scores, out=normalizer, work=4 * logits.size)
        ctx.launch(_losses, scores, normalizer, targets, factors, out=losses, work=8 * losses.size)


@kernel(check_bounds=False, check_races=False)
def _normalize(logits: Any, normalizer: Any) -> None:
    classes = logits.shape[1]
    for row in prange(len(logits)):
        at, peaks, totals = row * classes, neutral("peak", logits), neutral("sum", logits)
        for i in range(0, classes, LANES):
            peaks = combine("peak", peaks, load(logits, at + i, classes - i, -math.inf))
        peak = fold("peak", peaks)
        for i in range(0, classes, LANES):
            totals = totals + widen(exp_nonpositive(load(logits, at + i, classes - i, -math.inf) - peak))
        normalizer[row, 0], normalizer[row, 1] = peak, fold("sum", totals)


@kernel(check_bounds=False)
def _losses(logits: Any, normalizer: Any, targets: Any, factors: Any, losses: Any) -> None:
    for row in range(len(losses)):
        losses[row] = math.log(normalizer[row, 1])
    for row in range(len(losses)):
        target = targets[row]
        losses[row] = 0 if target < 0 else (losses[row] - (logits[row, target] - normalizer[row, 0])) * factors[row]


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
    rows, classes = label.size, logits.shape[-1]
    targets, factors = _row_factors(ctx, label, weight, ignore_index, reduction, classes, logits)
    inputs = ctx.reshape(logits, (rows, classes)), ctx.reshape(normalizer, (rows, 2))
    columns = (x[:, None] for x in (targets, factors, _upstream(ctx, loss_grad, factors).broadcast_to([rows])))
    plan_along(ctx, [1], _plan_rows_grad, *inputs, *columns, out=[logits_grad.reshape(rows, classes)])


def _plan_rows_grad(ctx: Context, logits: Buffer, normalizer: Buffer, *operands: Buffer) -> None:
    targets, factors, upstream, out = *(column[:, 0] for column in operands[:-1]), operands[-1]
    inputs = logits, normalizer, targets, factors, upstream if upstream.strides[0] else upstream[:1]
    if ctx.backend == "cuda":
        cross_entropy_cuda.rows_grad(ctx, *inputs, out)
    else:
        ctx.launch(_rows_grad, *inputs, out=out, work=4 * logits.size)


@kernel(check_bounds=False, check_races=False)
def _rows_grad(logits: Any, normalizer: Any, targets: Any, factors: Any, upstream: Any, grads: Any) -> None:
    classes = logits.shape[1]
    for row in prange(len(logits)):
        if targets[row] < 0:
            for i in range(classes):
                grads[row, i] = 0
            continue
        factor = factors[row] * upstream[row if len(upstream) > 1 else 0]
        at, peak, share = row * classes, normalizer[row, 0], factor / normalizer[row, 1]
        for i in range(0, classes, LANES):
            store(
                grads, at + i, classes - i, exp_nonpositive(load(logits, at + i, classes - i, -math.inf) - peak) * share
            )
        grads[row, targets[row]] -= factor


@composite("cross_entropy_grad")
def cross_entropy_grad_rule(
    ops: Any, logits: Any, label: Any, weight: Any, loss_grad: Any, ignore_index: int, reduction: str
) -> Any:
    picked = ops.nll_loss_grad(logits, label, weight, loss_grad, ignore_index, reduction, -1)
    return ops.subtract(picked, ops.multiply(ops.softmax(logits, -1), ops.sum(picked, [-1], None, True)))
