"""Loss layers."""

from __future__ import annotations

from typing import Any

from opsmith.nn import functional as F
from opsmith.nn.layer import Layer

__all__ = ["CrossEntropyLoss"]


class CrossEntropyLoss(Layer):
    """See `functional.cross_entropy`."""

    def __init__(
        self, weight: Any = None, ignore_index: int = -100, reduction: str = "mean", *, name: str | None = None
    ) -> None:
        super().__init__(name)
        self.weight, self.ignore_index, self.reduction = weight, ignore_index, reduction

    def forward(self, input: Any, label: Any) -> Any:
        return F.cross_entropy(input, label, self.weight, self.ignore_index, self.reduction)
