"""Softmax cross entropy on a GPU, and the weighing of labels that it shares with negative log likelihood."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opsmith.kernels.grid import thread_teams
from opsmith.kernels.normalization.softmax_cuda import peak_and_total
from opsmith.kernels.reduction.reduce import reduce
from opsmith.runtime import Buffer, Context, elementwise, kernel, prange
from opsmith.runtime.compiler.narrow_indices import index_arithmetic


def row_factors(
    ctx: Context,
    label: Buffer,
    weight: Buffer | None,
    ignore_index: int,
    classes: int,
    mean: bool,
    out: tuple[Buffer, Buffer],
) -> None:
    factors = out[1]
    ctx.launch(_weigh, label, weight, ignore_index, classes, out=out)
    if mean:
        ctx.map(_part_of, factors, reduce(ctx, "sum", factors, [0], out=ctx.scratch([1], factors.dtype)), out=factors)


@kernel(backend="cuda", check_bounds=False)
def _weigh(label: Any, weight: Any, ignore_index: int, classes: int, targets: Any, factors: Any) -> None:
    real = factors.dtype.type
    for row in prange(len(label)):
        target = label[row]
        if target == ignore_index:
            targets[row], factors[row] = -1, real(0)
        elif 0 <= target < classes:
            targets[row], factors[row] = target, real(1) if weight is None else weight[target]
        else:
            raise IndexError(f"label {target} is out of range for {classes} classes")


@elementwise
def _part_of(factor: float, total: float) -> float:
    return factor if total == 0 else factor / total


def row_losses(
    ctx: Context, logits: Buffer, targets: Buffer, factors: Buffer, normalizer: Buffer, losses: Buffer
) -> None:
    shape = thread_teams.arrange(*logits.shape)
    if shape.has_too_few_blocks:
        peak = reduce(ctx, "max", logits, [1], out=normalizer[:, :1])
        reduce(ctx, "sum", logits, [1], term="exp(x - c)", center=peak, out=normalizer[:, 1:])
    else:
        ctx.launch(_normalize, logits, shape.size, out=normalizer, blocks=shape.blocks)
    blocks = -(-losses.size // ctx.threads)
    ctx.launch(_losses, logits, normalizer, targets, factors, out=losses, blocks=blocks)


@index_arithmetic
@kernel(backend="cuda", check_bounds=False)
def _normalize(logits: Any, size: int, normalizer: Any) -> None:
    team, (rows, classes) = thread_teams.join(size, 1), logits.shape
    for row in thread_teams.tasks(team, rows):
        peak, total = peak_and_total(team, logits, thread_teams.flat_indices(team, row, (rows, classes, 1)))
        if thread_teams.leads(team) and row < rows:
            normalizer[row, 0], normalizer[row, 1] = peak, total


@kernel(backend="cuda", check_bounds=False)
def _losses(logits: Any, normalizer: Any, targets: Any, factors: Any, losses: Any) -> None:
    for row in prange(len(losses)):
        target, peak, total = targets[row], normalizer[row, 0], normalizer[row, 1]
        if target < 0:
            losses[row] = losses.dtype.type(0)
        else:
            losses[row] = (math.log(total) - (logits[row, target] - peak)) * factors[row]


def rows_grad(
    ctx: Context, logits: Buffer, normalizer: Buffer, targets: Buffer, factors: Buffer, upstream: Buffer, out: Buffer
) -> None:
    columns = (value[:, None] for value in (normalizer[:, 0], normalizer[:, 1], targets, factors, upstream))
    ctx.map(_logit_grad, logits, ctx.constant(np.arange(logits.shape[1]), "int64"), *columns, out=out)


@elementwise(fixed={"own": "int64", "target": "int64"})
def _logit_grad(
    logit: float, own: int, peak: float, total: float, target: int, factor: float, upstream: float
) -> float:
    factor = factor * upstream
    grad = math.exp(logit - peak) * (factor / total)
    return 0.0 if target < 0 else grad - factor if own == target else grad
