"""The margin and likelihood losses as layers. Each holds the options of the function that it names."""

from __future__ import annotations

from opsmith.nn import functional as F
from opsmith.nn.argument_types import Reduction
from opsmith.nn.functional.margin_losses import Distance
from opsmith.nn.layer.reduced_loss import ReducedLoss
from opsmith.runtime.tensor import Tensor

__all__ = [
    "CosineEmbeddingLoss",
    "GaussianNLLLoss",
    "HingeEmbeddingLoss",
    "MarginRankingLoss",
    "MultiLabelMarginLoss",
    "MultiLabelSoftMarginLoss",
    "MultiMarginLoss",
    "PoissonNLLLoss",
    "SoftMarginLoss",
    "TripletMarginLoss",
    "TripletMarginWithDistanceLoss",
]


class CosineEmbeddingLoss(ReducedLoss):
    """See `functional.cosine_embedding_loss`."""

    def __init__(self, margin: float = 0, reduction: Reduction = "mean", name: str | None = None) -> None:
        super().__init__(reduction, name)
        if not -1 <= margin <= 1:
            raise ValueError(f"CosineEmbeddingLoss: margin must be from -1 to 1, got {margin}")
        self.margin = margin

    def forward(self, input1: Tensor, input2: Tensor, label: Tensor) -> Tensor:
        return F.cosine_embedding_loss(input1, input2, label, self.margin, self.reduction)


class GaussianNLLLoss(ReducedLoss):
    """See `functional.gaussian_nll_loss`."""

    def __init__(
        self, full: bool = False, epsilon: float = 1e-06, reduction: Reduction = "mean", name: str | None = None
    ) -> None:
        super().__init__(reduction, name)
        self.full, self.epsilon = full, epsilon

    def forward(self, input: Tensor, label: Tensor, variance: Tensor) -> Tensor:
        return F.gaussian_nll_loss(input, label, variance, self.full, self.epsilon, self.reduction)


class HingeEmbeddingLoss(ReducedLoss):
    """See `functional.hinge_embedding_loss`."""

    def __init__(self, margin: float = 1.0, reduction: Reduction = "mean", name: str | None = None) -> None:
        super().__init__(reduction, name)
        self.margin = margin

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.hinge_embedding_loss(input, label, self.margin, self.reduction)


class MarginRankingLoss(ReducedLoss):
    """See `functional.margin_ranking_loss`."""

    def __init__(self, margin: float = 0.0, reduction: Reduction = "mean", name: str | None = None) -> None:
        super().__init__(reduction, name)
        self.margin = margin

    def forward(self, input: Tensor, other: Tensor, label: Tensor) -> Tensor:
        return F.margin_ranking_loss(input, other, label, self.margin, self.reduction)


class MultiLabelMarginLoss(ReducedLoss):
    """See `functional.multi_label_margin_loss`."""

    def __init__(self, reduction: Reduction = "mean", name: str | None = None) -> None:
        super().__init__(reduction, name)

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.multi_label_margin_loss(input, label, self.reduction)


class MultiLabelSoftMarginLoss(ReducedLoss):
    """See `functional.multi_label_soft_margin_loss`."""

    def __init__(self, weight: Tensor | None = None, reduction: Reduction = "mean", name: str | None = None) -> None:
        super().__init__(reduction, name)
        self.weight = weight

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.multi_label_soft_margin_loss(input, label, self.weight, self.reduction)


class MultiMarginLoss(ReducedLoss):
    """See `functional.multi_margin_loss`."""

    def __init__(
        self,
        p: int = 1,
        margin: float = 1.0,
        weight: Tensor | None = None,
        reduction: Reduction = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(reduction, name)
        self.p, self.margin, self.weight = p, margin, weight

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.multi_margin_loss(input, label, self.p, self.margin, self.weight, self.reduction)


class PoissonNLLLoss(ReducedLoss):
    """See `functional.poisson_nll_loss`."""

    def __init__(
        self,
        log_input: bool = True,
        full: bool = False,
        epsilon: float = 1e-08,
        reduction: Reduction = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(reduction, name)
        if not epsilon > 0:
            raise ValueError(f"PoissonNLLLoss: epsilon must be positive, got {epsilon}")
        self.log_input, self.full, self.epsilon = log_input, full, epsilon

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.poisson_nll_loss(input, label, self.log_input, self.full, self.epsilon, self.reduction)


class SoftMarginLoss(ReducedLoss):
    """See `functional.soft_margin_loss`."""

    def __init__(self, reduction: Reduction = "mean", name: str | None = None) -> None:
        super().__init__(reduction, name)

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.soft_margin_loss(input, label, self.reduction)


class TripletMarginLoss(ReducedLoss):
    """See `functional.triplet_margin_loss`."""

    def __init__(
        self,
        margin: float = 1.0,
        p: float = 2.0,
        epsilon: float = 1e-06,
        swap: bool = False,
        reduction: Reduction = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(reduction, name)
        self.margin, self.p, self.epsilon, self.swap = margin, p, epsilon, swap

    def forward(self, input: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        options = self.margin, self.p, self.epsilon, self.swap, self.reduction
        return F.triplet_margin_loss(input, positive, negative, *options)


class TripletMarginWithDistanceLoss(ReducedLoss):
    """See `functional.triplet_margin_with_distance_loss`."""

    def __init__(
        self,
        distance_function: Distance | None = None,
        margin: float = 1.0,
        swap: bool = False,
        reduction: Reduction = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(reduction, name)
        self.distance_function, self.margin, self.swap = distance_function, margin, swap

    def forward(self, input: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        options = self.distance_function, self.margin, self.swap, self.reduction
        return F.triplet_margin_with_distance_loss(input, positive, negative, *options)
