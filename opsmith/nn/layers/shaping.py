"""Padding and flattening."""

from __future__ import annotations

from numbers import Integral
from typing import Any, ClassVar

from opsmith import _C_ops
from opsmith.nn.functional.shaping import pad
from opsmith.nn.layer import Layer

__all__ = ["Flatten", "Pad1D", "Pad2D", "Pad3D"]


class Flatten(Layer):
    """Merges the axes from `start_axis` to `stop_axis` into one."""

    def __init__(self, start_axis: int = 1, stop_axis: int = -1) -> None:
        super().__init__()
        self.start_axis, self.stop_axis = start_axis, stop_axis

    def forward(self, input: Any) -> Any:
        return _C_ops.flatten(input, self.start_axis, self.stop_axis)

    def extra_repr(self) -> str:
        return f"start_axis={self.start_axis}, stop_axis={self.stop_axis}"


class _Pad(Layer):
    _channels_first: ClassVar[str]

    def __init__(
        self,
        padding: Any,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        widths = 2 * (len(self._channels_first) - 2)
        self.padding = [padding] * widths if isinstance(padding, Integral) else padding
        if len(self.padding) > widths:
            raise ValueError(f"{type(self).__name__}: padding must be one width or {widths}, got {padding}")
        self.mode, self.value, self.data_format = mode, value, data_format or self._channels_first

    def forward(self, x: Any) -> Any:
        return pad(x, self.padding, self.mode, self.value, self.data_format)

    def extra_repr(self) -> str:
        return f"padding={self.padding}, mode={self.mode}, value={self.value}, data_format={self.data_format}"


class Pad1D(_Pad):
    """Pads sequences, by one width or by [left, right]."""

    _channels_first = "NCL"


class Pad2D(_Pad):
    """Pads images, by one width or by [left, right, top, bottom]."""

    _channels_first = "NCHW"


class Pad3D(_Pad):
    """Pads volumes, by one width or by [left, right, top, bottom, front, back]."""

    _channels_first = "NCDHW"
