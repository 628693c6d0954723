# NumPy's stubs give most results no type.
# mypy: no-warn-return-any
"""Losses against labels from 0 to 1, and the smoothing of such labels."""

from __future__ import annotations

import math

import numpy as np

from opsmith.kernels.meta import Array, check_shape
from opsmith.runtime import (
    FLOATS,
    arraywise,
    elementwise,
)


@elementwise
def log_loss(input: float, label: float, epsilon: float) -> float:
    return -label * math.log(input + epsilon) - (1 - label) * math.log(1 - input + epsilon)


@elementwise
def hinge_loss(logits: float, labels: float) -> float:
    margin = logits * (2 * labels - 1)
    return 0.0 if margin >= 1 else 1 - margin


@arraywise(dtypes=FLOATS)
def sigmoid_cross_entropy_with_logits(
    x: Array, label: Array, pos_weight: Array | None, normalize: bool, ignore_index: int
) -> Array:
    check_shape("label", label, *x.shape)
    positive = label if pos_weight is None else label * np.broadcast_to(pos_weight, x.shape)
    is_kept = label != ignore_index
    losses = np.where(is_kept, positive * np.logaddexp(0, -x) + (1 - label) * np.logaddexp(0, x), 0)
    return losses / np.maximum(is_kept.sum(), 1).astype(x.dtype) if normalize else losses


@arraywise(dtypes=FLOATS)
def kldiv_loss(x: Array, label: Array, reduction: str, log_target: bool) -> Array:
    check_shape("label", label, *x.shape)
    losses = np.exp(label) * (label - x) if log_target else np.where(label <= 0, 0, label * (np.log(label) - x))
    if reduction == "batchmean":
        return np.atleast_1d(losses).mean(0).sum()
    return losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()


@arraywise(dtypes=FLOATS)
def label_smooth(label: Array, prior_dist: Array | None, epsilon: float) -> Array:
    if label.ndim == 0 or (prior_dist is not None and prior_dist.size != label.shape[-1]):
        raise ValueError("label needs a last axis of classes, and prior_dist an element for each")
    prior = 1 / max(label.shape[-1], 1) if prior_dist is None else prior_dist.ravel()
    return (1 - epsilon) * label + epsilon * prior
