"""Dropout."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opsmith.nn.functional.noise import dropout, dropout2d
from opsmith.nn.layer import Layer

__all__ = ["Dropout", "Dropout2D"]


class Dropout(Layer):
    """Zeroes each element with probability p while training. `functional.dropout` describes the options."""

    def __init__(
        self,
        p: float = 0.5,
        inplace: bool = False,
        axis: int | Sequence[int] | None = None,
        mode: str = "upscale_in_train",
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.p, self.inplace, self.axis, self.mode = p, inplace, axis, mode

    def forward(self, input: Any) -> Any:
        return dropout(input, self.p, self.axis, self.training, self.inplace, self.mode)

    def extra_repr(self) -> str:
        return f"p={self.p}, inplace={self.inplace}, axis={self.axis}, mode={self.mode!r}"


class Dropout2D(Layer):
    """Zeroes whole channels of a batch of images, each with probability p, while training."""

    def __init__(self, p: float = 0.5, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(name)
        self.p, self.data_format = p, data_format

    def forward(self, input: Any) -> Any:
        return dropout2d(input, self.p, self.training, self.data_format)

    def extra_repr(self) -> str:
        return f"p={self.p}, data_format={self.data_format!r}"
