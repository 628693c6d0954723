"""Convolution layers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import ClassVar, Literal

from opsmith.nn import functional as F
from opsmith.nn.argument_types import DataFormat, Format1D, Padding
from opsmith.nn.functional.windows import per_axis, read_padding, require_format
from opsmith.nn.initializer import Normal
from opsmith.nn.layer.layers import Layer
from opsmith.nn.parameter import ParamAttrLike
from opsmith.runtime.ops.argument_types import DTypeLike, IntArray, Ints, PlaceLike
from opsmith.runtime.tensor import Tensor

__all__ = ["Conv1D", "Conv1DTranspose", "Conv2D", "Conv2DTranspose", "Conv3D", "Conv3DTranspose"]

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _Convolution(Layer):
    _formats: tuple[DataFormat, DataFormat] = "NCHW", "NHWC"
    _function: ClassVar[Callable[..., Tensor]]
    _padding_mode: Literal["zeros", "reflect", "replicate", "circular"] = "zeros"
    output_padding: Ints = 0
    _updated_padding = Layer._alias("_padding")  # the one that Paddle's layers compute with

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
        self._channel_dim, self._kernel_size = data_format.index("C"), list(per_axis("kernel_size", kernel_size, axes))
        self._stride, self._dilation = (
            list(per_axis("stride", stride, axes)),
            list(per_axis("dilation", dilation, axes)),
        )
        self._padding, self._groups = padding, groups
        read_padding(padding, data_format)
        for name in ("kernel_size", "stride", "dilation"):
            if min(values := getattr(self, f"_{name}")) < 1:
                raise ValueError(f"{type(self).__name__}: {name} must be positive, got {values}")
        if groups < 1 or any(count < 1 or count % groups for count in sizes[:2]):
            raise ValueError(
                f"{type(self).__name__}: in_channels and out_channels must be positive multiples of groups, "
                f"got {self._in_channels}, {self._out_channels} and {groups}"
            )

    def extra_repr(self) -> str:
        shown = [f"{self._in_channels}, {self._out_channels}, kernel_size={self._kernel_size}"]
        if max(self._stride) > 1:
            shown.append(f"stride={self._stride}")
        if self._padding != 0:
            shown.append(f"padding={self._padding}")
        if self._padding_mode != "zeros":
            shown.append(f"padding_mode={self._padding_mode}")
        if self.output_padding != 0:
            shown.append(f"output_padding={self.output_padding}")
        if max(self._dilation) > 1:
            shown.append(f"dilation={self._dilation}")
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
        data_format: DataFormat | None = None,
    ) -> None:
        super().__init__(dtype=dtype)
        sizes = in_channels, out_channels, kernel_size
        self._configure(sizes, stride, padding, dilation, groups, data_format or self._formats[0])
        if padding_mode not in _PADDING_MODES:
            raise ValueError(f"padding_mode must be one of {_PADDING_MODES}, got {padding_mode!r}")
        if padding_mode != "zeros" and isinstance(padding, str):
            raise NotImplementedError(f"padding_mode={padding_mode!r} needs padding as sizes, got {padding!r}")
        self._padding_mode, self._param_attr, self._bias_attr = padding_mode, weight_attr, bias_attr if bias else False
        normal = Normal(0.0, math.sqrt(2 / (in_channels * math.prod(self._kernel_size))))
        shape = [out_channels, in_channels // groups, *self._kernel_size]
        self.weight = self.create_parameter(shape, weight_attr, default_initializer=normal, device=device)
        self.bias = self.create_parameter([out_channels], self._bias_attr, is_bias=True, device=device)

    def forward(self, x: Tensor) -> Tensor:
        padding = self._padding
        if self._padding_mode != "zeros":
            sides, _ = read_padding(padding, self._data_format)
            padding = 0
            widths = [width for at in range(len(sides) - 2, -1, -2) for width in sides[at : at + 2]]
            x = F.pad(x, widths, self._padding_mode, data_format=self._data_format)
        return self._function(
            x, self.weight, self.bias, self._stride, padding, self._dilation, self._groups, self._data_format
        )


class Conv1D(_Forward):
    """`F.conv1d` with its own weight and bias. See `Conv2D`; `data_format` is "NCL" by default."""

    _formats = "NCL", "NLC"
    _function = staticmethod(F.conv1d)


class Conv2D(_Forward):
    """`F.conv2d` with its own weight and bias. `data_format` is "NCHW" by default.

    The weight starts normal, with variance 2 / (in_channels * the filter's area). `padding_mode` is "zeros",
    "reflect", "replicate" or "circular". `bias=False` or `bias_attr=False` leaves the bias out.
    """

    _function = staticmethod(F.conv2d)


class Conv3D(_Forward):
    """`F.conv3d` with its own weight and bias. See `Conv2D`; `data_format` is "NCDHW" by default."""

    _formats = "NCDHW", "NDHWC"
    _function = staticmethod(F.conv3d)


class _Transposed(_Convolution):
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
        data_format: DataFormat | None = None,
    ) -> None:
        super().__init__(f"conv{len(self._formats[0]) - 2}d_transpose")
        sizes = in_channels, out_channels, kernel_size
        self._configure(sizes, stride, padding, dilation, groups, data_format or self._formats[0])
        per_axis("output_padding", output_padding, len(self._stride))
        self.output_padding, self._param_attr, self._bias_attr = output_padding, weight_attr, bias_attr
        self.weight = self.create_parameter([in_channels, out_channels // groups, *self._kernel_size], weight_attr)
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)

    def forward(self, x: Tensor, output_size: IntArray | None = None) -> Tensor:
        window = self._stride, self._padding, self.output_padding if output_size is None else 0
        options = {"dilation": self._dilation, "groups": self._groups, "data_format": self._data_format}
        return self._function(x, self.weight, self.bias, *window, output_size=output_size, **options)


class Conv1DTranspose(_Transposed):
    """`F.conv1d_transpose` with its own weight and bias. Here `groups` comes before `dilation`."""

    _formats = "NCL", "NLC"
    _function = staticmethod(F.conv1d_transpose)

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Padding = 0,
        output_padding: Ints = 0,
        groups: int = 1,
        dilation: Ints = 1,
        weight_attr: ParamAttrLike | None = None,
        bias_attr: ParamAttrLike | None = None,
        data_format: Format1D = "NCL",
    ) -> None:
        window = kernel_size, stride, padding, output_padding, dilation
        super().__init__(in_channels, out_channels, *window, groups, weight_attr, bias_attr, data_format)


class Conv2DTranspose(_Transposed):
    """`F.conv2d_transpose` with its own weight and bias. An `output_size` in a call overrides `output_padding`."""

    _function = staticmethod(F.conv2d_transpose)


class Conv3DTranspose(_Transposed):
    """`F.conv3d_transpose` with its own weight and bias. See `Conv2DTranspose`."""

    _formats = "NCDHW", "NDHWC"
    _function = staticmethod(F.conv3d_transpose)
