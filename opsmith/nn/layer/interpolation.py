"""Layers that resize their input."""

from __future__ import annotations

from opsmith.nn.argument_types import Format2D
from opsmith.nn.functional.interpolation import Mode, Scales, interpolate
from opsmith.nn.layer.layers import Layer
from opsmith.runtime.ops.argument_types import IntArray
from opsmith.runtime.tensor import Tensor

__all__ = ["Upsample", "UpsamplingBilinear2D", "UpsamplingNearest2D"]


class Upsample(Layer):
    """Resizes to `size` or by `scale_factor`: see `F.interpolate`."""

    def __init__(
        self,
        size: IntArray | None = None,
        scale_factor: Scales | None = None,
        mode: Mode = "nearest",
        align_corners: bool = False,
        align_mode: int = 0,
        data_format: str | None = None,
        recompute_scale_factor: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.size, self.scale_factor, self.recompute_scale_factor = size, scale_factor, recompute_scale_factor
        self.mode, self.align_corners, self.align_mode = mode, align_corners, align_mode
        self.data_format, self.name = data_format, name

    def forward(self, x: Tensor) -> Tensor:
        options = self.mode, self.align_corners, self.align_mode, self.data_format, self.recompute_scale_factor
        return interpolate(x, self.size, self.scale_factor, *options, name=self.name)

    def extra_repr(self) -> str:
        target = f"size={self.size}" if self.scale_factor is None else f"scale_factor={self.scale_factor}"
        return f"{target}{self._shown_mode()}, data_format={self.data_format}"

    def _shown_mode(self) -> str:
        return f", mode={self.mode}, align_corners={self.align_corners}, align_mode={self.align_mode}"


class _Upsampling2D(Upsample):
    _fixed: tuple[Mode, bool]

    def __init__(
        self,
        size: IntArray | None = None,
        scale_factor: Scales | None = None,
        data_format: Format2D = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(
            [size] * 2 if isinstance(size, int) else size, scale_factor, *self._fixed, 0, data_format, None, name
        )

    def _shown_mode(self) -> str:
        return ""


class UpsamplingNearest2D(_Upsampling2D):
    """`Upsample` for images, by the nearest pixel."""

    _fixed = "nearest", False


class UpsamplingBilinear2D(_Upsampling2D):
    """`Upsample` for images, bilinear and with the corners aligned."""

    _fixed = "bilinear", True
