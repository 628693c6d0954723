"""Connectionist temporal classification (Graves et al., 2006).

A label of n tokens has 2n + 1 *states*: its tokens, with a blank before, between and after them. The sums over paths
are kept as logarithms in float64. Scaled probabilities would be faster, but underflow on long or confident inputs.
"""

from __future__ import annotations

import math

from opsmith.kernels.meta import Array
from opsmith.kernels.normalization.softmax import log_softmax
from opsmith.kernels.sequences.padded import check_lengths, check_like, check_tokens, lengths_of
from opsmith.runtime import Buffer, Context, Meta, infer_meta, kernel, lowering, prange

_MARGIN = 2  # impossible states on each side of a row, so that every state has two neighbours
_VECTOR = 8  # rows are computed in whole vectors. No path comes back from the states that this adds.
_NEGLIGIBLE = -600.0  # exponentials stop here, short of the subnormal numbers, which are slow
_CELL_WORK = 12  # the cost of a state in one step, in elements touched


@infer_meta
def WarpctcInferMeta(
    logits: Meta, label: Meta, logits_length: Meta | None, labels_length: Meta | None, blank: int
) -> tuple[Meta, Meta, Meta]:
    if logits.ndim != 3:
        raise ValueError("logits must be [steps, batch, classes]")
    steps, batch, classes = logits.shape
    check_tokens("label", label, batch)
    check_lengths("logits_length", logits_length, batch)
    check_lengths("labels_length", labels_length, batch)
    if blank < 0 or 0 <= classes <= blank:
        raise ValueError(f"blank must be one of the classes, got {blank}")
    width = -1 if label.shape[1] == -1 else _width(label.shape[1])
    alphas = Meta((batch, -1 if steps == -1 else steps + 1, width), "float64")
    return Meta((batch, 1), logits.dtype), Meta(logits.shape, logits.dtype.compute), alphas


@lowering
def warpctc(
    ctx: Context,
    logits: Buffer,
    label: Buffer,
    logits_length: Buffer | None,
    labels_length: Buffer | None,
    blank: int,
    loss: Buffer,
    log_probs: Buffer,
    alphas: Buffer,
) -> None:
    log_softmax(ctx, ctx.contiguous(logits, log_probs.dtype), 2, log_probs)
    states = _states(ctx, log_probs, label, logits_length, labels_length, blank)
    ctx.fill(alphas, -math.inf)
    totals = ctx.scratch(loss.shape[:1], "float64")
    ctx.launch(_sum_prefixes, log_probs, *states, out=(alphas, totals), work=_CELL_WORK * alphas.size)
    ctx.copy(totals[:, None], loss)


@infer_meta
def WarpctcGradInferMeta(
    logits: Meta,
    label: Meta,
    logits_length: Meta | None,
    labels_length: Meta | None,
    log_probs: Meta,
    alphas: Meta,
    loss_grad: Meta,
    blank: int,
) -> Meta:
    given = {"loss_grad": loss_grad, "log_probs": log_probs, "alphas": alphas}
    for name, meta in zip(given, WarpctcInferMeta(logits, label, logits_length, labels_length, blank), strict=True):
        check_like(name, given[name], meta)
    return logits


@lowering
def warpctc_grad(
    ctx: Context,
    logits: Buffer,
    label: Buffer,
    logits_length: Buffer | None,
    labels_length: Buffer | None,
    log_probs: Buffer,
    alphas: Buffer,
    loss_grad: Buffer,
    blank: int,
    norm_by_times: bool,
    logits_grad: Buffer,
) -> None:
    """The gradient is each class's probability, less the share of the paths that pass through it."""
    batch, _, width = alphas.shape
    states = _states(ctx, log_probs, label, logits_length, labels_length, blank)
    grad = ctx.scratch(log_probs.shape, log_probs.dtype) if logits.dtype.is_half else logits_grad
    scales = ctx.contiguous(loss_grad, "float64").reshape(batch)
    outputs, work = (ctx.scratch((batch, 3, width), "float64"), grad), _CELL_WORK * alphas.size + 2 * grad.size
    ctx.launch(_sum_suffixes, log_probs, *states, alphas, scales, norm_by_times, out=outputs, work=work)
    ctx.copy(grad, logits_grad)


def _states(
    ctx: Context, log_probs: Buffer, label: Buffer, steps: Buffer | None, tokens: Buffer | None, blank: int
) -> tuple[Buffer, Buffer, Buffer]:
    (most_steps, batch, classes), most_tokens = log_probs.shape, label.shape[1]
    shape = batch, _width(most_tokens)
    states = ctx.scratch((batch, 2), "int64"), ctx.scratch(shape, "int64"), ctx.scratch(shape, "float64")
    lengths = lengths_of(ctx, steps, batch, most_steps), lengths_of(ctx, tokens, batch, most_tokens)
    ctx.launch(_list_states, ctx.contiguous(label, "int64"), *lengths, most_steps, classes, blank, out=states)
    return states


@kernel(backend="any", check_races=False)
def _list_states(
    label: Array,
    steps: Array,
    tokens: Array,
    most_steps: int,
    class_count: int,
    blank: int,
    sizes: Array,
    classes: Array,
    jumps: Array,
) -> None:
    """Each state's class, and in `jumps` the logarithm of whether a path may come to it over a blank.

    `sizes` has the numbers of steps and states. A label that needs more steps than there are counts as empty.
    """
    for item in prange(len(label)):
        if not (0 <= steps[item] <= most_steps and 0 <= tokens[item] <= label.shape[1]):
            raise ValueError(f"the lengths {steps[item]} and {tokens[item]} of sequence {item} do not fit the tensors")
        for state in range(classes.shape[1]):
            classes[item, state], jumps[item, state] = blank, -math.inf
        needed = tokens[item]
        for at in range(tokens[item]):
            token = label[item, at]
            if not 0 <= token < class_count:
                raise IndexError(f"label {token} is out of range for {class_count} classes")
            classes[item, _MARGIN + 2 * at + 1] = token
            if at > 0 and token == label[item, at - 1]:
                needed += 1
            else:
                jumps[item, _MARGIN + 2 * at + 1] = 0.0
        fits = needed <= steps[item]
        sizes[item, 0], sizes[item, 1] = steps[item] if fits else 0, 2 * tokens[item] + 1 if fits else 1


def _in_vectors(count: int) -> int:
    return (count + _VECTOR - 1) // _VECTOR * _VECTOR


def _width(tokens: int) -> int:
    return _in_vectors(2 * tokens + 1) + 2 * _MARGIN


def _merge_paths(stayed: Array, moved: Array, jumped: Array, jumps: Array, count: int, out: Array) -> None:
    """The logarithm of the sum of three rows. The loop has no call and no branch, so that it vectorises."""
    for s in range(_in_vectors(count)):
        high, low, third = max(stayed[s], moved[s]), min(stayed[s], moved[s]), jumped[s] + jumps[s]
        peak, middle = max(high, third), min(high, third)
        base = max(peak, -1e300)
        rest = math.exp(max(low - base, _NEGLIGIBLE)) + math.exp(max(middle - base, _NEGLIGIBLE))
        out[s] = peak + math.log(1 + rest)


def log_add(a: float, b: float) -> float:
    return a if a == b == -math.inf else max(a, b) + math.log1p(math.exp(-abs(a - b)))


def _log_likelihood(last: Array, count: int) -> float:
    return log_add(last[_MARGIN + count - 1], last[_MARGIN + count - 2])


@kernel(backend="any", check_bounds=False, check_races=False)
def _sum_prefixes(log_probs: Array, sizes: Array, classes: Array, jumps: Array, alphas: Array, loss: Array) -> None:
    """`alphas[item, t]` sums the paths of t steps that end in each state. It arrives full of -inf."""
    for item in prange(len(sizes)):
        steps, count, own_classes, own_jumps = (
            sizes[item, 0],
            sizes[item, 1],
            classes[item, _MARGIN:],
            jumps[item, _MARGIN:],
        )
        alphas[item, 0, _MARGIN] = 0.0
        for t in range(steps):
            before, after, scores = alphas[item, t], alphas[item, t + 1, _MARGIN:], log_probs[t, item]
            _merge_paths(before[2:], before[1:], before, own_jumps, count, after)
            for s in range(count):
                after[s] += scores[own_classes[s]]
        loss[item] = 0.0 - _log_likelihood(alphas[item, steps], count)


@kernel(backend="any", check_bounds=False, check_races=False)
def _sum_suffixes(
    log_probs: Array,
    sizes: Array,
    classes: Array,
    jumps: Array,
    alphas: Array,
    scales: Array,
    norm_by_times: bool,
    rows: Array,
    grad: Array,
) -> None:
    """`betas` sums the paths that go on from each state to the end, as a share of all paths."""
    for item in prange(len(sizes)):
        steps, count, own_classes, own_jumps = (
            sizes[item, 0],
            sizes[item, 1],
            classes[item, _MARGIN:],
            jumps[item, _MARGIN:],
        )
        betas, onward, shares = rows[item, 0], rows[item, 1], rows[item, 2]
        total = _log_likelihood(alphas[item, steps], count)
        scale = scales[item] / max(steps, 1) if norm_by_times else scales[item]
        steps = 0 if total == -math.inf else steps
        for s in range(len(betas)):
            betas[s], onward[s] = -total if count - 2 <= s < count else -math.inf, -math.inf
        for t in range(steps, len(grad)):
            for c in range(grad.shape[2]):
                grad[t, item, c] = 0.0
        for t in range(steps - 1, -1, -1):
            prefixes, scores, out = alphas[item, t + 1, _MARGIN:], log_probs[t, item], grad[t, item]
            for c in range(len(out)):
                out[c] = scale * math.exp(scores[c])
            for s in range(_in_vectors(count)):
                log_share = prefixes[s] + betas[s]
                share = scale * math.exp(max(log_share, _NEGLIGIBLE))
                shares[s] = 0.0 if log_share < _NEGLIGIBLE else share
            on_blanks = 0.0
            for s in range(0, count, 2):
                on_blanks += shares[s]
            out[own_classes[0]] -= on_blanks
            for s in range(1, count, 2):
                out[own_classes[s]] -= shares[s]
            for s in range(count):
                onward[s] = betas[s] + scores[own_classes[s]]
            _merge_paths(onward, onward[1:], onward[2:], own_jumps[2:], count, betas)
