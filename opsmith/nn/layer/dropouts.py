"""Dropout of whole volumes, and dropout that keeps the mean and the variance."""

from __future__ import annotations

from opsmith.nn.argument_types import Format3D
from opsmith.nn.functional.dropouts import alpha_dropout, dropout3d, feature_alpha_dropout
from opsmith.nn.layer.layers import Layer
from opsmith.runtime.tensor import Tensor

__all__ = ["AlphaDropout", "Dropout3D", "FeatureAlphaDropout"]


class _WithChance(Layer):
    def __init__(self, p: float = 0.5, name: str | None = None) -> None:
        super().__init__(name)
        self.p = p

    def extra_repr(self) -> str:
        return f"p={self.p}"


class AlphaDropout(_WithChance):
    """See `functional.alpha_dropout`."""

    def forward(self, input: Tensor) -> Tensor:
        return alpha_dropout(input, self.p, self.training)


class FeatureAlphaDropout(_WithChance):
    """See `functional.feature_alpha_dropout`."""

    def forward(self, input: Tensor) -> Tensor:
        return feature_alpha_dropout(input, self.p, self.training)


class Dropout3D(_WithChance):
    """Zeroes whole channels of a batch of volumes, each with probability p, while training."""

    def __init__(self, p: float = 0.5, data_format: Format3D = "NCDHW", name: str | None = None) -> None:
        super().__init__(p, name)
        self.data_format = data_format

    def forward(self, input: Tensor) -> Tensor:
        return dropout3d(input, self.p, self.training, self.data_format)
