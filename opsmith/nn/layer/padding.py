"""Padding layers."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import ClassVar, TypeAlias

from opsmith.nn.argument_types import DataFormat, PadMode
from opsmith.nn.functional.common import pad
from opsmith.nn.layer.layers import Layer
from opsmith.runtime.tensor import Tensor

__all__ = [
    "CircularPad1D",
    "CircularPad2D",
    "CircularPad3D",
    "ConstantPad1D",
    "ConstantPad2D",
    "ConstantPad3D",
    "Pad1D",
    "Pad2D",
    "Pad3D",
    "ReflectionPad1D",
    "ReflectionPad2D",
    "ReflectionPad3D",
    "ReplicationPad1D",
    "ReplicationPad2D",
    "ReplicationPad3D",
    "ZeroPad1D",
    "ZeroPad2D",
    "ZeroPad3D",
]


Widths: TypeAlias = int | Sequence[int | Tensor] | Tensor


class _Pad(Layer):
    _channels_first: ClassVar[DataFormat]

    def __init__(
        self,
        padding: Widths,
        mode: PadMode = "constant",
        value: float = 0.0,
        data_format: DataFormat | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        widths = 2 * (len(self._channels_first) - 2)
        self.padding = [padding] * widths if isinstance(padding, (int, Integral)) else padding
        if len(self.padding) > widths:
            raise ValueError(f"{type(self).__name__}: padding must be one width or {widths}, got {padding}")
        self.mode, self.value, self.data_format = mode, value, data_format or self._channels_first

    def forward(self, x: Tensor) -> Tensor:
        return pad(x, self.padding, self.mode, self.value, self.data_format)

    def extra_repr(self) -> str:
        return f"padding={self.padding}, mode={self.mode}, value={self.value}, data_format={self.data_format}"


class _Constant(_Pad):
    def __init__(
        self, padding: Widths, value: float, data_format: DataFormat | None = None, name: str | None = None
    ) -> None:
        super().__init__(padding, "constant", value, data_format, name)


class _OneMode(_Pad):
    _only_mode: ClassVar[PadMode]

    def __init__(self, padding: Widths, data_format: DataFormat | None = None, name: str | None = None) -> None:
        super().__init__(padding, self._only_mode, 0.0, data_format, name)


class Pad1D(_Pad):
    """Pads sequences, by one width or by [left, right]."""

    _channels_first = "NCL"


class ConstantPad1D(_Constant, Pad1D):
    """`Pad1D` with `value`."""


class ZeroPad1D(_OneMode, Pad1D):
    """`Pad1D` with zeros."""

    _only_mode = "constant"


class ReflectionPad1D(_OneMode, Pad1D):
    """`Pad1D` by mirroring at the edges."""

    _only_mode = "reflect"


class ReplicationPad1D(_OneMode, Pad1D):
    """`Pad1D` by repeating the edges."""

    _only_mode = "replicate"


class CircularPad1D(_OneMode, Pad1D):
    """`Pad1D` by wrapping round."""

    _only_mode = "circular"


class Pad2D(_Pad):
    """Pads images, by one width or by [left, right, top, bottom]."""

    _channels_first = "NCHW"


class ConstantPad2D(_Constant, Pad2D):
    """`Pad2D` with `value`."""


class ZeroPad2D(_OneMode, Pad2D):
    """`Pad2D` with zeros."""

    _only_mode = "constant"


class ReflectionPad2D(_OneMode, Pad2D):
    """`Pad2D` by mirroring at the edges."""

    _only_mode = "reflect"


class ReplicationPad2D(_OneMode, Pad2D):
    """`Pad2D` by repeating the edges."""

    _only_mode = "replicate"


class CircularPad2D(_OneMode, Pad2D):
    """`Pad2D` by wrapping round."""

    _only_mode = "circular"


class Pad3D(_Pad):
    """Pads volumes, by one width or by [left, right, top, bottom, front, back]."""

    _channels_first = "NCDHW"


class ConstantPad3D(_Constant, Pad3D):
    """`Pad3D` with `value`."""


class ZeroPad3D(_OneMode, Pad3D):
    """`Pad3D` with zeros."""

    _only_mode = "constant"


class ReflectionPad3D(_OneMode, Pad3D):
    """`Pad3D` by mirroring at the edges."""

    _only_mode = "reflect"


class ReplicationPad3D(_OneMode, Pad3D):
    """`Pad3D` by repeating the edges."""

    _only_mode = "replicate"


class CircularPad3D(_OneMode, Pad3D):
    """`Pad3D` by wrapping round."""

    _only_mode = "circular"
