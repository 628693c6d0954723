"""Losses that sum over all the ways to align a label with a sequence."""

from __future__ import annotations

import math

from opsmith import _C_ops
from opsmith.nn.argument_types import Reduction
from opsmith.nn.functional.loss import check_reduction
from opsmith.runtime.eager.methods import named
from opsmith.runtime.tensor import Tensor

__all__ = ["ctc_loss", "rnnt_loss"]


def ctc_loss(
    log_probs: Tensor,
    labels: Tensor,
    input_lengths: Tensor,
    label_lengths: Tensor,
    blank: int = 0,
    reduction: Reduction = "mean",
    norm_by_times: bool = False,
    zero_infinity: bool = False,
) -> Tensor:
    """Connectionist temporal classification (Graves et al., 2006), for padded labels of [batch, tokens].

    `log_probs` is [steps, batch, classes], and goes through a softmax, so it may hold logits. "mean" first divides each
    loss by its label's length. A label that needs more steps than it has gives 0. One that only has no chance gives
    infinity, or 0 with `zero_infinity`. Neither has a gradient. `norm_by_times` divides a gradient by its steps.
    """
    check_reduction(reduction, "ctc_loss")
    losses = _C_ops.squeeze(_C_ops.warpctc(log_probs, labels, input_lengths, label_lengths, blank, norm_by_times), [1])
    if zero_infinity:
        losses = _C_ops.where(losses == math.inf, _C_ops.full_like(losses, 0), losses)
    if reduction == "mean":
        return _C_ops.mean(losses / label_lengths.reshape([-1]).clip(1).astype(losses.dtype))
    return _C_ops.sum(losses) if reduction == "sum" else losses


def rnnt_loss(
    input: Tensor,
    label: Tensor,
    input_lengths: Tensor,
    label_lengths: Tensor,
    blank: int = 0,
    fastemit_lambda: float = 0.001,
    reduction: Reduction = "mean",
    name: str | None = None,
) -> Tensor:
    """The loss of a transducer (Graves, 2012), for padded labels of [batch, tokens].

    `input` holds log-probabilities, as [batch, steps, tokens + 1, classes]. FastEmit (Yu et al., 2021) multiplies the
    gradient of the label's tokens by `1 + fastemit_lambda`.
    """
    check_reduction(reduction, "rnnt_loss")
    losses = _C_ops.warprnnt(input, label, input_lengths, label_lengths, blank, fastemit_lambda)
    if reduction != "none":
        losses = _C_ops.sum(losses) if reduction == "sum" else _C_ops.mean(losses)
    return named(losses, name)
