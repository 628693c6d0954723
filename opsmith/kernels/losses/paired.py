"""Losses that compare a prediction with its target element by element."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from opsmith.kernels.reduction.mapped import Mapped, reduce_mapped
from opsmith.runtime import (
    Buffer,
    Context,
    Meta,
    broadcast_shapes,
    elementwise,
    infer_meta,
    kernel,
    lowering,
    shapes_agree,
)


@infer_meta
def PairedLossInferMeta(input: Meta, label: Meta) -> Meta:
    """Broadcasting a label of shape [n] against [n, 1] is a classic mistake, so these losses refuse to."""
    if not shapes_agree(input.shape, label.shape):
        raise ValueError("input and label must have the same shape")
    return input


@infer_meta
def BceWithLogitsInferMeta(logit: Meta, label: Meta, pos_weight: Meta | None) -> Meta:
    if pos_weight and not shapes_agree(broadcast_shapes(logit.shape, pos_weight.shape), logit.shape):
        raise ValueError("pos_weight must broadcast to the shape of logit")
    return PairedLossInferMeta(logit, label)


@elementwise
def squared_error(input: float, label: float) -> float:
    difference = input - label
    return difference * difference


@elementwise
def huber_loss(input: float, label: float, delta: float) -> float:
    difference = input - label
    size = abs(difference)
    return 0.5 * difference * difference if size <= delta else delta * (size - 0.5 * delta)


def _bounded_log(log: float) -> float:
    return -100.0 if log < -100.0 else log


@elementwise
def _bce(input: float, label: float) -> float:
    return (label - 1.0) * _bounded_log(math.log1p(-input)) - label * _bounded_log(math.log(input))


@elementwise
def _is_outside(input: float) -> float:
    return 1.0 if input < 0 or input > 1 else 0.0


@kernel(backend="any", check_bounds=False)
def _require_none(outside: NDArray[np.int64]) -> None:
    if outside[0]:
        raise ValueError(f"input must hold probabilities, but {outside[0]} of its elements are outside [0, 1]")


@lowering
def bce_loss(ctx: Context, input: Buffer, label: Buffer, out: Buffer) -> None:
    outside = ctx.scratch([1], "int64")
    reduce_mapped(ctx, "sum", input, range(input.ndim), Mapped(input.dtype.compute, _is_outside), out=outside)
    ctx.launch(_require_none, outside, out=())
    ctx.map(_bce, input, label, out=out)


@elementwise
def bce_loss_grad(input: float, label: float, out_grad: float) -> tuple[float, float]:
    spread = input * (1.0 - input)
    by_input = (input - label) / (1e-12 if spread < 1e-12 else spread)
    return out_grad * by_input, out_grad * (_bounded_log(math.log1p(-input)) - _bounded_log(math.log(input)))


@elementwise
def bce_with_logits(logit: float, label: float, pos_weight: float | None) -> float:
    # Each side of zero is a smooth formula of its own, so the derivatives are right at zero too.
    tail = math.log1p(math.exp(-logit if logit > 0 else logit))
    if_negative = tail + logit if logit > 0 else tail
    if_positive = tail if logit > 0 else tail - logit
    if pos_weight is not None:
        if_positive = if_positive * pos_weight
    return (1.0 - label) * if_negative + label * if_positive


@elementwise
def kl_terms(input: float, label: float, log_target: bool) -> float:
    if log_target:
        return 0.0 if label == -math.inf else math.exp(label) * (label - input)
    return 0.0 if label <= 0 else label * (math.log(label) - input)


@elementwise
def cross_entropy_terms(input: float, label: float, log_input: bool) -> float:
    if log_input:
        return 0.0 if label == 0 and input == -math.inf else -label * input
    return 0.0 if label == 0 and input == 0 else -label * math.log(input)
