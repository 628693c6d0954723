"""Layers for the losses of sequences."""

from __future__ import annotations

from opsmith.nn.argument_types import Reduction
from opsmith.nn.functional.loss import check_reduction
from opsmith.nn.functional.sequence_losses import ctc_loss, rnnt_loss
from opsmith.nn.layer.layers import Layer
from opsmith.runtime.tensor import Tensor

__all__ = ["CTCLoss", "RNNTLoss"]


class CTCLoss(Layer):
    """`ctc_loss`."""

    def __init__(self, blank: int = 0, reduction: Reduction = "mean", zero_infinity: bool = False) -> None:
        super().__init__()
        check_reduction(reduction, "CTCLoss")
        self.blank, self.reduction, self.zero_infinity = blank, reduction, zero_infinity

    def forward(
        self,
        log_probs: Tensor,
        labels: Tensor,
        input_lengths: Tensor,
        label_lengths: Tensor,
        norm_by_times: bool = False,
    ) -> Tensor:
        options = self.blank, self.reduction, norm_by_times, self.zero_infinity
        return ctc_loss(log_probs, labels, input_lengths, label_lengths, *options)


class RNNTLoss(Layer):
    """`rnnt_loss`."""

    def __init__(
        self, blank: int = 0, fastemit_lambda: float = 0.001, reduction: Reduction = "mean", name: str | None = None
    ) -> None:
        super().__init__()
        check_reduction(reduction, "RNNTLoss")
        self.blank, self.fastemit_lambda, self.reduction, self.name = blank, fastemit_lambda, reduction, name

    def forward(self, input: Tensor, label: Tensor, input_lengths: Tensor, label_lengths: Tensor) -> Tensor:
        options = self.blank, self.fastemit_lambda, self.reduction, self.name
        return rnnt_loss(input, label, input_lengths, label_lengths, *options)
