"""Pooling layers. Each calls the function of the same name with the options that it was given."""

from __future__ import annotations

from opsmith.nn import functional as F
from opsmith.nn.argument_types import Format2D, OutputSize, Padding, TensorOrTuple
from opsmith.nn.layer.layers import Layer
from opsmith.runtime.ops.argument_types import Ints
from opsmith.runtime.tensor import Tensor

__all__ = ["AdaptiveAvgPool2D", "AdaptiveMaxPool2D", "AvgPool2D", "MaxPool2D"]


class _Windowed(Layer):
    def __init__(
        self, kernel_size: Ints, stride: Ints | None, padding: Padding, ceil_mode: bool, data_format: Format2D
    ) -> None:
        super().__init__()
        self.ksize, self.stride, self.padding = kernel_size, stride, padding
        self.ceil_mode, self.data_format = ceil_mode, data_format

    def extra_repr(self) -> str:
        return f"kernel_size={self.ksize}, stride={self.stride}, padding={self.padding}"


class MaxPool2D(_Windowed):
    """The maximum of each window: see `F.max_pool2d`."""

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: Format2D = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, data_format)
        self.return_mask, self.name = return_mask, name

    def forward(self, x: Tensor) -> TensorOrTuple:
        window = self.ksize, self.stride, self.padding
        return F.max_pool2d(x, *window, self.return_mask, self.ceil_mode, self.data_format, self.name)


class AvgPool2D(_Windowed):
    """The mean of each window: see `F.avg_pool2d`."""

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: Format2D = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, data_format)
        self.exclusive, self.divisor, self.name = exclusive, divisor_override, name

    def forward(self, x: Tensor) -> Tensor:
        window = self.ksize, self.stride, self.padding
        return F.avg_pool2d(x, *window, self.ceil_mode, self.exclusive, self.divisor, self.data_format, self.name)


class AdaptiveAvgPool2D(Layer):
    """Averages an image of any size down to `output_size`."""

    def __init__(self, output_size: OutputSize, data_format: Format2D = "NCHW", name: str | None = None) -> None:
        super().__init__()
        self.output_size, self.data_format, self.name = output_size, data_format, name

    def forward(self, x: Tensor) -> Tensor:
        return F.adaptive_avg_pool2d(x, self.output_size, self.data_format, self.name)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}"


class AdaptiveMaxPool2D(Layer):
    """Takes an image of any size down to `output_size` by maxima."""

    def __init__(self, output_size: OutputSize, return_mask: bool = False, name: str | None = None) -> None:
        super().__init__()
        self.output_size, self.return_mask, self.name = output_size, return_mask, name

    def forward(self, x: Tensor) -> TensorOrTuple:
        return F.adaptive_max_pool2d(x, self.output_size, self.return_mask, self.name)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}, return_mask={self.return_mask}"
