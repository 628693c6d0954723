"""Pooling layers. Each calls the function of the same name with the options that it was given."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

from opsmith.nn import functional as F
from opsmith.nn.argument_types import DataFormat, OutputSize, Padding, TensorOrTuple
from opsmith.nn.layer.layers import Layer
from opsmith.runtime.ops.argument_types import IntArray, Ints
from opsmith.runtime.tensor import Tensor

__all__ = [
    "AdaptiveAvgPool1D",
    "AdaptiveAvgPool2D",
    "AdaptiveAvgPool3D",
    "AdaptiveMaxPool1D",
    "AdaptiveMaxPool2D",
    "AdaptiveMaxPool3D",
    "AvgPool1D",
    "AvgPool2D",
    "AvgPool3D",
    "FractionalMaxPool2D",
    "FractionalMaxPool3D",
    "LPPool1D",
    "LPPool2D",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPool3D",
    "MaxUnPool1D",
    "MaxUnPool2D",
    "MaxUnPool3D",
]


class _Pooling(Layer):
    """Subclasses name their `_function`, and the `_format` that it takes by default."""

    _function: ClassVar[Callable[..., TensorOrTuple]]
    _format: ClassVar[DataFormat]


class _Windowed(_Pooling):
    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None,
        padding: Padding,
        ceil_mode: bool,
        data_format: DataFormat | None,
        name: str | None,
    ) -> None:
        super().__init__()
        self.ksize, self.stride, self.padding, self.ceil_mode = kernel_size, stride, padding, ceil_mode
        self.data_format, self.name = data_format or self._format, name

    @property
    def kernel_size(self) -> Ints:
        return self.ksize

    @property
    def _window(self) -> tuple[Ints, Ints | None, Padding]:
        return self.ksize, self.stride, self.padding

    def extra_repr(self) -> str:
        return f"kernel_size={self.ksize}, stride={self.stride}, padding={self.padding}"


class _Max(_Windowed):
    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: DataFormat | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, data_format, name)
        self.return_mask = return_mask

    def forward(self, x: Tensor) -> TensorOrTuple:
        return self._function(x, *self._window, self.return_mask, self.ceil_mode, self.data_format, self.name)


class MaxPool1D(_Windowed):
    """The maximum of each window: see `F.max_pool1d`."""

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, "NCL", name)
        self.return_mask = return_mask

    def forward(self, input: Tensor) -> TensorOrTuple:
        return F.max_pool1d(input, *self._window, self.return_mask, self.ceil_mode, self.name)


class MaxPool2D(_Max):
    """The maximum of each window: see `F.max_pool2d`."""

    _function, _format = staticmethod(F.max_pool2d), "NCHW"


class MaxPool3D(_Max):
    """The maximum of each window: see `F.max_pool3d`."""

    _function, _format = staticmethod(F.max_pool3d), "NCDHW"


class _Avg(_Windowed):
    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: DataFormat | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, data_format, name)
        self.exclusive, self.divisor = exclusive, divisor_override

    def forward(self, x: Tensor) -> Tensor:
        return self._function(
            x, *self._window, self.ceil_mode, self.exclusive, self.divisor, self.data_format, self.name
        )


class AvgPool1D(_Windowed):
    """The mean of each window: see `F.avg_pool1d`."""

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        exclusive: bool = True,
        ceil_mode: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, "NCL", name)
        self.exclusive = exclusive

    def forward(self, x: Tensor) -> Tensor:
        return F.avg_pool1d(x, *self._window, self.exclusive, self.ceil_mode, self.name)


class AvgPool2D(_Avg):
    """The mean of each window: see `F.avg_pool2d`."""

    _function, _format = staticmethod(F.avg_pool2d), "NCHW"


class AvgPool3D(_Avg):
    """The mean of each window: see `F.avg_pool3d`."""

    _function, _format = staticmethod(F.avg_pool3d), "NCDHW"


class _LP(_Windowed):
    def __init__(
        self,
        norm_type: float,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        data_format: DataFormat | None = None,
        name: str | None = None,
    ) -> None:
        stride = kernel_size if stride is None else stride
        super().__init__(kernel_size, stride, padding, ceil_mode, data_format, name)
        self.norm_type = float(norm_type)

    def forward(self, x: Tensor) -> Tensor:
        return self._function(x, self.norm_type, *self._window, self.ceil_mode, self.data_format, self.name)

    def extra_repr(self) -> str:
        return f"norm_type={self.norm_type}, {super().extra_repr()}"


class LPPool1D(_LP):
    """The norm of each window: see `F.lp_pool1d`."""

    _function, _format = staticmethod(F.lp_pool1d), "NCL"


class LPPool2D(_LP):
    """The norm of each window: see `F.lp_pool2d`."""

    _function, _format = staticmethod(F.lp_pool2d), "NCHW"


class _Unpool(_Windowed):
    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        data_format: DataFormat | None = None,
        output_size: IntArray | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, False, data_format, name)
        self.output_size = output_size

    def forward(self, x: Tensor, indices: Tensor, output_size: IntArray | None = None) -> Tensor:
        size = self.output_size if output_size is None else output_size
        return self._function(x, indices, *self._window, self.data_format, size, self.name)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}"


class MaxUnPool1D(_Unpool):
    """Puts maxima back in their places: see `F.max_unpool1d`."""

    _function, _format = staticmethod(F.max_unpool1d), "NCL"


class MaxUnPool2D(_Unpool):
    """Puts maxima back in their places: see `F.max_unpool2d`."""

    _function, _format = staticmethod(F.max_unpool2d), "NCHW"


class MaxUnPool3D(_Unpool):
    """Puts maxima back in their places: see `F.max_unpool3d`."""

    _function, _format = staticmethod(F.max_unpool3d), "NCDHW"


class _Adaptive(_Pooling):
    def __init__(self, output_size: OutputSize, name: str | None = None) -> None:
        super().__init__()
        self._output_size, self.name = output_size, name

    @property
    def output_size(self) -> OutputSize:
        return self._output_size

    @output_size.setter
    def output_size(self, size: OutputSize) -> None:
        self._output_size = size

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}"


class AdaptiveAvgPool1D(_Adaptive):
    """Averages down to `output_size`: see `F.adaptive_avg_pool1d`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool1d(input, self.output_size, self.name)


class _AdaptiveAvg(_Adaptive):
    def __init__(self, output_size: OutputSize, data_format: DataFormat | None = None, name: str | None = None) -> None:
        super().__init__(output_size, name)
        self.data_format = data_format or self._format

    @property
    def _data_format(self) -> DataFormat:
        return self.data_format

    def forward(self, x: Tensor) -> Tensor:
        return self._function(x, self.output_size, self.data_format, self.name)


class AdaptiveAvgPool2D(_AdaptiveAvg):
    """Averages down to `output_size`: see `F.adaptive_avg_pool2d`."""

    _function, _format = staticmethod(F.adaptive_avg_pool2d), "NCHW"


class AdaptiveAvgPool3D(_AdaptiveAvg):
    """Averages down to `output_size`: see `F.adaptive_avg_pool3d`."""

    _function, _format = staticmethod(F.adaptive_avg_pool3d), "NCDHW"


class _AdaptiveMax(_Adaptive):
    def __init__(self, output_size: OutputSize, return_mask: bool = False, name: str | None = None) -> None:
        super().__init__(output_size, name)
        self.return_mask = return_mask

    def forward(self, x: Tensor) -> TensorOrTuple:
        return self._function(x, self.output_size, self.return_mask, self.name)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, return_mask={self.return_mask}"


class AdaptiveMaxPool1D(_AdaptiveMax):
    """Takes maxima down to `output_size`: see `F.adaptive_max_pool1d`."""

    _function = staticmethod(F.adaptive_max_pool1d)


class AdaptiveMaxPool2D(_AdaptiveMax):
    """Takes maxima down to `output_size`: see `F.adaptive_max_pool2d`."""

    _function = staticmethod(F.adaptive_max_pool2d)


class AdaptiveMaxPool3D(_AdaptiveMax):
    """Takes maxima down to `output_size`: see `F.adaptive_max_pool3d`."""

    _function = staticmethod(F.adaptive_max_pool3d)


class _Fractional(_AdaptiveMax):
    def __init__(
        self,
        output_size: OutputSize,
        kernel_size: Ints | None = None,
        random_u: float | None = None,
        return_mask: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(output_size, return_mask, name)
        self._kernel_size, self._random_u = kernel_size, random_u

    def forward(self, x: Tensor) -> TensorOrTuple:
        return self._function(x, self.output_size, self._kernel_size, self._random_u, self.return_mask, self.name)


class FractionalMaxPool2D(_Fractional):
    """The maxima of uneven windows: see `F.fractional_max_pool2d`."""

    _function = staticmethod(F.fractional_max_pool2d)


class FractionalMaxPool3D(_Fractional):
    """The maxima of uneven windows: see `F.fractional_max_pool3d`."""

    _function = staticmethod(F.fractional_max_pool3d)
