"""The loss of a transducer (Graves, 2012), with FastEmit (Yu et al., 2021).

A path through the grid of steps and tokens takes a blank to the next step, or the next token of the label.
"""

from __future__ import annotations

import math

from opsmith.kernels.meta import Array
from opsmith.kernels.sequences.ctc import log_add
from opsmith.kernels.sequences.padded import check_lengths, check_like, check_tokens, lengths_of
from opsmith.runtime import Buffer, Context, Meta, Number, infer_meta, kernel, lowering, prange, sizes_agree

_CELL_WORK = 60  # the cost of a point of the grid, in elements touched


@infer_meta
def WarprnntInferMeta(
    input: Meta, label: Meta, input_lengths: Meta, label_lengths: Meta, blank: int
) -> tuple[Meta, Meta]:
    if input.ndim != 4:
        raise ValueError("input must be [batch, steps, tokens + 1, classes]")
    batch, steps, points, classes = input.shape
    check_tokens("label", label, batch)
    check_lengths("input_lengths", input_lengths, batch)
    check_lengths("label_lengths", label_lengths, batch)
    if label.shape[1] != -1 and not sizes_agree(points, label.shape[1] + 1):
        raise ValueError("axis 2 of input must be one longer than the rows of label")
    if blank < 0 or 0 <= classes <= blank:
        raise ValueError(f"blank must be one of the classes, got {blank}")
    return Meta((batch,), input.dtype), Meta((batch, steps, points, 2), "float64")


@lowering
def warprnnt(
    ctx: Context,
    input: Buffer,
    label: Buffer,
    input_lengths: Buffer,
    label_lengths: Buffer,
    blank: int,
    loss: Buffer,
    shares: Buffer,
) -> None:
    batch, steps, points, _ = input.shape
    lengths = lengths_of(ctx, input_lengths, batch, 0), lengths_of(ctx, label_lengths, batch, 0)
    betas, totals = ctx.scratch((batch, steps + 1, points + 1), "float64"), ctx.scratch([batch], "float64")
    outputs = betas, ctx.scratch((batch, points), "float64"), shares, totals
    ctx.fill(betas, -math.inf)
    ctx.fill(shares, 0.0)
    label = ctx.contiguous(label, "int64")
    ctx.launch(_sum_paths, input, label, *lengths, blank, out=outputs, work=_CELL_WORK * betas.size)
    ctx.copy(totals, loss)


@kernel(backend="any", check_bounds=False, check_races=False)
def _sum_paths(
    scores: Array,
    label: Array,
    input_lengths: Array,
    label_lengths: Array,
    blank: int,
    betas: Array,
    alphas: Array,
    shares: Array,
    loss: Array,
) -> None:
    """`shares` gets the part of all paths that leaves each point by a blank, and the part that leaves by a token."""
    for item in prange(len(scores)):
        steps, tokens, own, beta = input_lengths[item], label_lengths[item], scores[item], betas[item]
        if not (0 < steps <= scores.shape[1] and 0 <= tokens <= label.shape[1]):
            raise ValueError(f"the lengths {steps} and {tokens} of sequence {item} do not fit the tensors")
        for u in range(tokens):
            if not 0 <= label[item, u] < scores.shape[3]:
                raise IndexError(f"label {label[item, u]} is out of range for {scores.shape[3]} classes")
        beta[steps, tokens] = 0.0
        for t in range(steps - 1, -1, -1):
            for u in range(tokens, -1, -1):
                by_token = beta[t, u + 1] + own[t, u, label[item, u]] if u < tokens else -math.inf
                beta[t, u] = log_add(beta[t + 1, u] + own[t, u, blank], by_token)
        loss[item] = -beta[0, 0]
        by_blank = alphas[item]  # the paths that have come down from the last step, as a share of all paths
        for u in range(tokens + 1):
            by_blank[u] = -math.inf if u else -beta[0, 0]
        for t in range(0 if beta[0, 0] == -math.inf else steps):
            by_token = -math.inf
            for u in range(tokens + 1):
                alpha = log_add(by_blank[u], by_token)
                by_blank[u] = alpha + own[t, u, blank]
                by_token = alpha + own[t, u, label[item, u]] if u < tokens else -math.inf
                shares[item, t, u, 0] = math.exp(by_blank[u] + beta[t + 1, u])
                shares[item, t, u, 1] = math.exp(by_token + beta[t, u + 1])


@infer_meta
def WarprnntGradInferMeta(input: Meta, label: Meta, shares: Meta, loss_grad: Meta, blank: int) -> Meta:
    lengths = Meta(input.shape[:1], "int64")
    loss, expected = WarprnntInferMeta(input, label, lengths, lengths, blank)
    check_like("loss_grad", loss_grad, loss)
    check_like("shares", shares, expected)
    return input


@lowering
def warprnnt_grad(
    ctx: Context,
    input: Buffer,
    label: Buffer,
    shares: Buffer,
    loss_grad: Buffer,
    blank: int,
    fastemit_lambda: Number,
    input_grad: Buffer,
) -> None:
    scales, label = ctx.contiguous(loss_grad, "float64"), ctx.contiguous(label, "int64")
    ctx.launch(_spread_shares, label, shares, scales, blank, fastemit_lambda, out=input_grad)


@kernel(backend="any", check_bounds=False, check_races=False)
def _spread_shares(label: Array, shares: Array, scales: Array, blank: int, fastemit_lambda: float, grad: Array) -> None:
    batch, steps, points, classes = grad.shape
    for row in prange(batch * steps * points):
        item, t, u = row // (steps * points), row // points % steps, row % points
        out = grad[item, t, u]
        for c in range(classes):
            out[c] = 0.0
        out[blank] = -scales[item] * shares[item, t, u, 0]
        if u < points - 1 and 0 <= label[item, u] < classes:  # padding may hold anything
            out[label[item, u]] -= scales[item] * (1 + fastemit_lambda) * shares[item, t, u, 1]
