"""The base of the loss layers that have a `reduction`."""

from __future__ import annotations

from typing import Any

from opsmith.nn.functional.loss import check_reduction
from opsmith.nn.layer.layers import Layer


class ReducedLoss(Layer):
    _other_reductions: tuple[str, ...] = ()

    def __init__(self, reduction: Any, name: str | None = None) -> None:
        super().__init__(name)
        check_reduction(reduction, type(self).__name__, *self._other_reductions)
        self.reduction = reduction
