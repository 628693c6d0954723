"""Negative log likelihoods, and their kin for detection, segmentation and metric learning."""

from __future__ import annotations

import math

from opsmith import _C_ops, tensor
from opsmith.nn.argument_types import Reduction
from opsmith.nn.functional.loss import NO_LABEL, check_same_shape, composed_loss
from opsmith.runtime.core.meta import shapes_agree
from opsmith.runtime.tensor import Tensor
from opsmith.tensor.reduction import cast_if

__all__ = ["dice_loss", "gaussian_nll_loss", "npair_loss", "poisson_nll_loss", "sigmoid_focal_loss"]

_HALF_LOG_TAU = math.log(math.tau) / 2
_LEAST_MISS = 1e-30  # below a gamma of 1, the slope at zero would be infinite


def poisson_nll_loss(
    input: Tensor,
    label: Tensor,
    log_input: bool = True,
    full: bool = False,
    epsilon: float = 1e-08,
    reduction: Reduction = "mean",
    name: str | None = None,
) -> Tensor:
    """`exp(input) - label * input`, or without `log_input`, `input - label * log(input + epsilon)`.

    `full` adds Stirling's approximation of `log(label!)` where the label exceeds 1.
    """
    check_same_shape("poisson_nll_loss", input=input, label=label)
    if not epsilon > 0:
        raise ValueError(f"poisson_nll_loss: epsilon must be positive, got {epsilon}")

    def losses(input: Tensor, label: Tensor) -> Tensor:
        terms: Tensor = input.exp() - label * input if log_input else input - label * (input + epsilon).log()
        if full:
            count = cast_if(label, terms.dtype).clip(1)
            terms = terms + tensor.where(label > 1, (count + 0.5) * count.log() - count + _HALF_LOG_TAU, 0.0)
        return terms

    return composed_loss("poisson_nll_loss", losses, reduction, name, input, label)


def gaussian_nll_loss(
    input: Tensor,
    label: Tensor,
    variance: Tensor,
    full: bool = False,
    epsilon: float = 1e-06,
    reduction: Reduction = "mean",
    name: str | None = None,
) -> Tensor:
    """`(log(variance) + (input - label) ** 2 / variance) / 2`, plus `log(2 * pi) / 2` with `full`.

    The last axis of variance may be 1 or missing. One below `epsilon` counts as that, and still gets a gradient.
    """
    if variance.ndim == input.ndim - 1:
        variance = variance.unsqueeze(-1)
    if not any(shapes_agree(tuple(variance.shape), shape) for shape in (tuple(input.shape), (*input.shape[:-1], 1))):
        raise ValueError(f"gaussian_nll_loss: a variance of shape {variance.shape} does not fit input {input.shape}")
    if any(x.dtype.kind != "float" for x in (input, label, variance)):
        raise ValueError("gaussian_nll_loss: input, label and variance must hold floats")
    if isinstance(variance, Tensor) and (variance < 0).any():
        raise ValueError("gaussian_nll_loss: a variance cannot be negative")

    def losses(input: Tensor, label: Tensor, variance: Tensor) -> Tensor:
        variance = _C_ops.where(variance < epsilon, variance - variance.detach() + epsilon, variance)
        return _C_ops.scale(variance.log() + _C_ops.squared_error(input, label) / variance, 0.5, full * _HALF_LOG_TAU)

    return composed_loss("gaussian_nll_loss", losses, reduction, name, input, label, variance)


def sigmoid_focal_loss(
    logit: Tensor,
    label: Tensor,
    normalizer: Tensor | None = None,
    alpha: float = 0.25,
    gamma: float = 2.0,
    reduction: Reduction = "sum",
    name: str | None = None,
) -> Tensor:
    """`binary_cross_entropy_with_logits`, times the chance of a miss to the power `gamma` (Lin et al., 2017).

    Positive labels count by `alpha` and negative ones by `1 - alpha`, and all are divided by `normalizer`.
    """
    if normalizer is not None and normalizer.ndim > 1:
        raise ValueError(f"sigmoid_focal_loss: normalizer must have at most one axis, got shape {normalizer.shape}")

    def losses(logit: Tensor, label: Tensor, normalizer: Tensor | None) -> Tensor:
        miss = label * _C_ops.sigmoid(-logit) + (1 - label) * _C_ops.sigmoid(logit)
        shares = (label * (2 * alpha - 1) + (1 - alpha)) * (miss if gamma >= 1 else miss.clip(_LEAST_MISS)) ** gamma
        terms: Tensor = _C_ops.bce_with_logits(logit, label, None) * shares
        return terms if normalizer is None else terms / normalizer

    return composed_loss("sigmoid_focal_loss", losses, reduction, name, logit, label, normalizer)


def dice_loss(input: Tensor, label: Tensor, epsilon: float = 1e-05, name: str | None = None) -> Tensor:
    """The mean over samples of 1 less the Dice coefficient of probabilities, [..., classes], and labels, [..., 1]."""
    if input.ndim < 2 or not shapes_agree(tuple(label.shape), (*input.shape[:-1], 1)):
        raise ValueError(f"dice_loss: a label of shape {label.shape} does not fit an input of {input.shape}")

    def losses(input: Tensor) -> Tensor:
        axes, hits = list(range(1, input.ndim)), -_C_ops.nll_loss(input, label, None, NO_LABEL, "none", -1)
        dice: Tensor = 2 * hits.sum(axes) / (input.sum(axes) + _C_ops.full_like(hits, 1).sum(axes) + epsilon)
        return 1 - dice

    return composed_loss("dice_loss", losses, "mean", name, input)


def npair_loss(anchor: Tensor, positive: Tensor, labels: Tensor, l2_reg: float = 0.002) -> Tensor:
    """The cross entropy of finding, among the rows of positive, those with each anchor's label (Sohn, 2016).

    It adds `l2_reg / 4` times the mean squared norm of each input's rows.
    """
    check_same_shape("npair_loss", anchor=anchor, positive=positive)
    if anchor.ndim != 2 or 0 in anchor.shape:
        raise ValueError(f"npair_loss: anchor must be a matrix that is not empty, got shape {anchor.shape}")

    def losses(anchor: Tensor, positive: Tensor) -> Tensor:
        column = labels.flatten().unsqueeze(1)
        is_alike = (column == labels.flatten()).astype(anchor.dtype)
        scores = _C_ops.log_softmax(_C_ops.matmul(anchor, positive, False, True))
        entropies: Tensor = -(is_alike * scores).sum(1) / is_alike.sum(1)
        return entropies + (anchor * anchor + positive * positive).sum(1) * (l2_reg / 4)

    return composed_loss("npair_loss", losses, "mean", None, anchor, positive)
