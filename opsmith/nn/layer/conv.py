"""Convolution layers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal

from opsmith.nn import functional as F
from opsmith.nn.argument_types import DataFormat, Format1D, Format2D, Padding
from opsmith.nn.functional.windows import per_axis, read_padding, require_format
from opsmith.nn.initializer import Normal
from opsmith.nn.layer.layers import Layer
from opsmith.nn.parameter import ParamAttrLike
from opsmith.runtime.ops.argument_types import DTypeLike, Ints, PlaceLike
from opsmith.runtime.tensor import Tensor

__all__ = ["Conv1D", "Conv2D", "Conv2DTranspose"]

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _Convolution(Layer):
    _formats: tuple[DataFormat, DataFormat] = "NCHW", "NHWC"

    def _configure(
        self,
        sizes: tuple[int, int, Ints],
        stride: Ints,
        padding: Padding,
        dilation: Ints,
        groups: int,
        data_format: DataFormat,
    ) -> None:
        self._in_channels, self._out_channels, kernel_size = sizes
        require_format(data_format, self._formats)
        self._data_format = data_format
        axes = len(data_format) - 2
        self._kernel_size = per_axis("kernel_size", kernel_size, axes)
        self._stride, self._dilation = per_axis("stride", stride, axes), per_axis("dilation", dilation, axes)
        self._padding, self._groups = padding, groups
        read_padding(padding, data_format)
        for name in ("kernel_size", "stride", "dilation"):
            if min(values := getattr(self, f"_{name}")) < 1:
                raise ValueError(f"{type(self).__name__}: {name} must be positive, got {list(values)}")
        if groups < 1 or any(count < 1 or count % groups for count in sizes[:2]):
            raise ValueError(
                f"{type(self).__name__}: in_channels and out_channels must be positive multiples of groups, "
                f"got {self._in_channels}, {self._out_channels} and {groups}"
            )

    def extra_repr(self) -> str:
        shown = [f"{self._in_channels}, {self._out_channels}, kernel_size={list(self._kernel_size)}"]
        if max(self._stride) > 1:
            shown.append(f"stride={list(self._stride)}")
        if self._padding != 0:
            shown.append(f"padding={self._padding}")
        if max(self._dilation) > 1:
            shown.append(f"dilation={list(self._dilation)}")
        if self._groups > 1:
            shown.append(f"groups={self._groups}")
        return ", ".join([*shown, f"data_format={self._data_format}"])


class _Forward(_Convolution):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Padding = 0,
        dilation: Ints = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: Literal["zeros", "reflect", "replicate", "circular"] = "zeros",
        device: PlaceLike | None = None,
        dtype: DTypeLike | None = None,
        weight_attr: ParamAttrLike | None = None,
        bias_attr: ParamAttrLike | None = None,
        data_format: Format1D | Format2D | None = None,
    ) -> None:
        super().__init__(dtype=dtype)
        sizes = in_channels, out_channels, kernel_size
        self._configure(sizes, stride, padding, dilation, groups, data_format or self._formats[0])
        if padding_mode not in _PADDING_MODES:
            raise ValueError(f"padding_mode must be one of {_PADDING_MODES}, got {padding_mode!r}")
        if padding_mode != "zeros" and isinstance(padding, str):
            raise NotImplementedError(f"padding_mode={padding_mode!r} needs padding as sizes, got {padding!r}")
        self._padding_mode = padding_mode
        normal = Normal(0.0, math.sqrt(2 / (in_channels * math.prod(self._kernel_size))))
        shape = [out_channels, in_channels // groups, *self._kernel_size]
        self.weight = self.create_parameter(shape, weight_attr, default_initializer=normal, device=device)
        self.bias = self.create_parameter([out_channels], bias_attr if bias else False, is_bias=True, device=device)

    def _apply_with(self, convolve: Callable[..., Tensor], x: Tensor) -> Tensor:
        padding = self._padding
        if self._padding_mode != "zeros":
            sides, _ = read_padding(padding, self._data_format)
            padding = 0
            x = F.pad(x, [*sides[2:], *sides[:2]], self._padding_mode, data_format=self._data_format)
        return convolve(
            x, self.weight, self.bias, self._stride, padding, self._dilation, self._groups, self._data_format
        )


class Conv1D(_Forward):
    """`F.conv1d` with its own weight and bias. See `Conv2D`; `data_format` is "NCL" by default."""

    _formats = "NCL", "NLC"

    def forward(self, x: Tensor) -> Tensor:
        return self._apply_with(F.conv1d, x)


class Conv2D(_Forward):
    """`F.conv2d` with its own weight and bias. `data_format` is "NCHW" by default.

    The weight starts normal, with variance 2 / (in_channels * the filter's area). `padding_mode` is "zeros",
    "reflect", "replicate" or "circular". `bias=False` or `bias_attr=False` leaves the bias out.
    """

    def forward(self, x: Tensor) -> Tensor:
        return self._apply_with(F.conv2d, x)


class Conv2DTranspose(_Convolution):
    """`F.conv2d_transpose` with its own weight and bias. An `output_size` in a call overrides `output_padding`."""

    _data_format: Format2D

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Padding = 0,
        output_padding: Ints = 0,
        dilation: Ints = 1,
        groups: int = 1,
        weight_attr: ParamAttrLike | None = None,
        bias_attr: ParamAttrLike | None = None,
        data_format: Format2D = "NCHW",
    ) -> None:
        super().__init__("conv2d_transpose")
        self._configure((in_channels, out_channels, kernel_size), stride, padding, dilation, groups, data_format)
        self._output_padding = per_axis("output_padding", output_padding)
        self.weight = self.create_parameter([in_channels, out_channels // groups, *self._kernel_size], weight_attr)
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)

    def forward(self, x: Tensor, output_size: Ints | None = None) -> Tensor:
        extra = self._output_padding if output_size is None else 0
        window = self._stride, self._padding, extra, self._dilation, self._groups
        return F.conv2d_transpose(x, self.weight, self.bias, *window, output_size, self._data_format)
