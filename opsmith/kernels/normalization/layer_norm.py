"""layer_norm, and rms_norm, which is the same without the mean and the bias."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opsmith.kernels.normalization.bodies import SHORT_ROW, Floats, centered, is_small, mean_and_variance
from opsmith.kernels.reduction.moments import moments, require_epsilon, require_floats, standardize_rule, vector_or
from opsmith.kernels.reduction.reduce import reduce, require_like
from opsmith.kernels.simd.vectors import LANES, fold, load, neutral, store, widen
from opsmith.runtime import (
    Buffer,
    Context,
    Meta,
    arraywise,
    composite,
    infer_meta,
    kernel,
    lowering,
    normalize_axis,
    prange,
)
from opsmith.runtime.core.meta import element_count

_BLOCK = 1024  # short rows go through each stage this many elements at a time, so that their latencies overlap
_RUN = 64  # rows whose weight gradients are added in the input's type


@infer_meta
def LayerNormInferMeta(
    x: Meta, scale: Meta | None, bias: Meta | None, epsilon: float, begin_norm_axis: int
) -> tuple[Meta, Meta, Meta]:
    require_epsilon(epsilon)
    begin = normalize_axis(begin_norm_axis, x.ndim, "begin_norm_axis")
    require_floats([x.shape[begin:], (element_count(x.shape[begin:]),)], scale=scale, bias=bias)
    return x, Meta(x.shape[:begin], "float64"), Meta(x.shape[:begin], "float64")


@infer_meta
def RmsNormInferMeta(x: Meta, scale: Meta | None, epsilon: float, begin_norm_axis: int) -> tuple[Meta, Meta]:
    return LayerNormInferMeta(x, scale, None, epsilon, begin_norm_axis)[:2]


@lowering
def layer_norm(
    ctx: Context,
    x: Buffer,
    scale: Buffer | None,
    bias: Buffer | None,
    epsilon: float,
    out: Buffer,
    mean: Buffer | None,
    inverse_std: Buffer,
) -> None:
    inverse_std = inverse_std.reshape(inverse_std.size)
    if mean is not None:
        mean = mean.reshape(mean.size)
    if not x.size:
        if mean is not None:
            ctx.fill(mean, math.nan)
        ctx.fill(inverse_std, math.nan)
        return
    shape, real = (inverse_std.size, x.size // inverse_std.size), x.dtype.compute
    x, outputs = ctx.reshape(x, shape), (out.reshape(*shape), mean, inverse_std)
    scale = vector_or(ctx, scale, 1, shape[1], real)
    if mean is not None:  # rms_norm has neither a mean nor a bias
        bias = vector_or(ctx, bias, 0, shape[1], real)
    if ctx.backend == "cpu" and (shape[1] < SHORT_ROW or is_small(ctx, x)):
        ctx.launch(_rows, x, scale, bias, epsilon, out=outputs)
    else:
        ctx.call(_normalized, x, scale, bias, epsilon, out=outputs)


@arraywise
def _normalized(x: Floats, scale: Floats, bias: Floats | None, epsilon: float) -> tuple[Floats, Floats | None, Floats]:
    if bias is None:
        wide = x.astype(np.float64)
        inverse = 1 / np.sqrt((wide * wide).mean(1, keepdims=True) + epsilon)
        return x * (scale * inverse.astype(x.dtype)), None, inverse[:, 0]
    mean, variance = mean_and_variance(x, x[:, 0], lambda terms: terms.mean(1), lambda column: column[:, None])
    inverse = 1 / np.sqrt(variance + epsilon)
    return centered(x, mean[:, None]) * (scale * inverse[:, None].astype(x.dtype)) + bias, mean, inverse


@lowering
def rms_norm(ctx: Context, x: Buffer, scale: Buffer | None, epsilon: float, out: Buffer, inverse_rms: Buffer) -> None:
    layer_norm(ctx, x, scale, None, epsilon, out, None, inverse_rms)


@kernel(check_bounds=False, check_races=False)
def _rows(x: Any, scale: Any, bias: Any, epsilon: float, out: Any, mean: Any, inverse_std: Any) -> None:
    (rows, length), real = x.shape, x.dtype.type
    block = max(_BLOCK // length, 1)
    for first in prange(0, rows, block):
        inverses = inverse_std[first : first + block]
        for row in range(len(inverses)):
            at = (first + row) * length
            if mean is None:
                squares = neutral("sum", x)
                for i in range(0, length, LANES):
                    wide = widen(load(x, at + i, length - i, 0))
                    squares = squares + wide * wide
                inverses[row] = fold("sum", squares) * (1 / length)
            else:
                mean[first + row], inverses[row] = moments(x, at, 1, _BLOCK, length)
        for row in range(len(inverses)):
            inverses[row] = 1 / math.sqrt(inverses[row] + epsilon)
        # A store may spill into the block's next row, which is written later: masked stores can be slow.
        end = (first + len(inverses)) * length
        for row in range(len(inverses)):
            at, inverse = (first + row) * length, real(inverses[row])
            if mean is not None:
                high = real(mean[first + row])
                low = real(mean[first + row] - high)
            for i in range(0, length, LANES):
                left = end - at - i
                values, factor = load(x, at + i, left, 0), load(scale, i, length - i, 0) * inverse
                if mean is None:
                    store(out, at + i, left, values * factor)
                else:
                    store(out, at + i, left, ((values - high) - low) * factor + load(bias, i, length - i, 0))


@infer_meta
def LayerNormGradInferMeta(
    x: Meta, scale: Meta | None, bias: Meta | None, mean: Meta, inverse_std: Meta, out_grad: Meta, begin_norm_axis: int
) -> tuple[Meta, Meta | None, Meta | None]:
    _, statistic, _ = LayerNormInferMeta(x, scale, bias, 0, begin_norm_axis)
    require_like("out_grad", out_grad, x)
    for given in (mean, inverse_std):
        require_like("a saved statistic", given, statistic)
    return x, scale, bias


@infer_meta
def RmsNormGradInferMeta(
    x: Meta, scale: Meta | None, inverse_rms: Meta, out_grad: Meta, begin_norm_axis: int
) -> tuple[Meta, Meta | None]:
    return LayerNormGradInferMeta(x, scale, None, inverse_rms, inverse_rms, out_grad, begin_norm_axis)[:2]


@lowering
def layer_norm_grad(
    ctx: Context,
    x: Buffer,
    scale: Buffer | None,
    mean: Buffer | None,
    inverse_std: Buffer,
    out_grad: Buffer,
    x_grad: Buffer | None,
    scale_grad: Buffer | None,
    bias_grad: Buffer | None,
) -> None:
    if not x.size:
        for grad in (scale_grad, bias_grad):
            if grad is not None:
                ctx.fill(grad, 0)
        return
    rows, length = shape = inverse_std.size, x.size // inverse_std.size
    real, run = x.dtype.compute, min(max(rows // 8, 1), _RUN)
    if mean is not None:
        mean = ctx.contiguous(mean).reshape(mean.size)
    if x_grad is not None:
        x_grad = x_grad.reshape(*shape)
    statistics = mean, ctx.contiguous(inverse_std).reshape(rows)
    inputs = ctx.reshape(x, shape), vector_or(ctx, scale, 1, length, real), *statistics, ctx.reshape(out_grad, shape)
    if ctx.backend != "cpu":  # whose kernel is faster, as it adds up runs of rows before it widens them
        weight_grads = (None if grad is None else grad.reshape(length) for grad in (scale_grad, bias_grad))
        ctx.call(_gradients, *inputs, out=(x_grad, *weight_grads))
        return
    # Whole vectors, since a processor cannot pass a masked store on to the next row's load.
    partials = ctx.scratch((2, -(-rows // run), -(-length // LANES) * LANES), real)
    ctx.launch(_rows_grad, *inputs, run, out=(ctx.scratch(shape, real) if x_grad is None else x_grad, partials))
    for index, result in ctx.each(enumerate((scale_grad, bias_grad))):
        if result is not None:
            reduce(ctx, "sum", partials[index, :, :length], [0], out=result)


@arraywise
def _gradients(
    x: Floats, scale: Floats, mean: Floats | None, inverse_std: Floats, out_grad: Floats
) -> tuple[Floats, Floats, Floats]:
    inverse, scaled = inverse_std[:, None].astype(x.dtype), out_grad * scale
    standard = (x if mean is None else centered(x, mean[:, None])) * inverse
    along = standard * (scaled * standard).mean(1, keepdims=True)
    if mean is not None:
        scaled = scaled - scaled.mean(1, keepdims=True)
    return (scaled - along) * inverse, (out_grad * standard).sum(0), out_grad.sum(0)


@lowering
def rms_norm_grad(
    ctx: Context,
    x: Buffer,
    scale: Buffer | None,
    inverse_rms: Buffer,
    out_grad: Buffer,
    x_grad: Buffer | None,
    scale_grad: Buffer | None,
) -> None:
    layer_norm_grad(ctx, x, scale, None, inverse_rms, out_grad, x_grad, scale_grad, None)


@kernel(check_bounds=False, check_races=False)
def _rows_grad(
    x: Any, scale: Any, mean: Any, inverse_std: Any, out_grad: Any, run: int, x_grad: Any, partials: Any
) -> None:
    (rows, length), real = x.shape, x.dtype.type
    for piece in prange(partials.shape[1]):
        scale_grad, bias_grad = partials[0, piece], partials[1, piece]
        for i in range(len(scale_grad)):
            scale_grad[i] = bias_grad[i] = 0
        stop = min(piece * run + run, rows)
        for row in range(piece * run, stop):
            at, inverse, center = row * length, real(inverse_std[row]), 0.0 if mean is None else mean[row]
            high, low = real(center), real(center - real(center))
            totals = products = neutral("sum", x)
            for i in range(0, length, LANES):
                left = length - i
                standard = ((load(x, at + i, left, high) - high) - low) * inverse
                grad = load(out_grad, at + i, left, 0)
                store(scale_grad, i, LANES, load(scale_grad, i, LANES, 0) + grad * standard)
                scaled = grad * load(scale, i, left, 0)
                products = products + widen(scaled * standard)
                if mean is not None:
                    store(bias_grad, i, LANES, load(bias_grad, i, LANES, 0) + grad)
                    totals = totals + widen(scaled)
            level, slope = fold("sum", totals) * (1 / length), fold("sum", products) * (1 / length)
            for i in range(0, length, LANES):
                left = length - i
                standard = ((load(x, at + i, left, high) - high) - low) * inverse
                scaled = load(out_grad, at + i, left, 0) * load(scale, i, left, 0)
                store(x_grad, at + i, stop * length - at - i, (scaled - level - standard * slope) * inverse)


@composite("layer_norm_grad")
def layer_norm_grad_rule(ops: Any, x: Any, scale: Any, bias: Any, out_grad: Any, epsilon: float, begin: int) -> Any:
    return _grad_rule(ops, x, scale, bias, out_grad, epsilon, begin, center=True)


@composite("rms_norm_grad")
def rms_norm_grad_rule(ops: Any, x: Any, scale: Any, out_grad: Any, epsilon: float, begin: int) -> Any:
    return _grad_rule(ops, x, scale, None, out_grad, epsilon, begin, center=False)[:2]


def _grad_rule(
    ops: Any, x: Any, scale: Any, bias: Any, out_grad: Any, epsilon: float, begin: int, *, center: bool
) -> Any:
    begin = normalize_axis(begin, x.ndim, "begin_norm_axis")

    def over_rows(value: Any) -> Any:
        return ops.sum(value, list(range(begin))) if begin else value

    row = None if scale is None else ops.reshape_as(scale, over_rows(x))
    x_grad, *terms = standardize_rule(ops, x, row, out_grad, tuple(range(begin, x.ndim)), epsilon, center=center)
    pairs = zip((scale, bias), terms, strict=True)
    return x_grad, *(None if weight is None else ops.reshape_as(over_rows(term), weight) for weight, term in pairs)
