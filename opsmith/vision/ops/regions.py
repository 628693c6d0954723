"""Pooling over regions of interest.

`boxes` is [boxes, 4], and `boxes_num` says how many of them belong to each image. `spatial_scale` takes them to the
pixels of `x`. The result is [boxes, channels, *output_size].
"""

from __future__ import annotations

from opsmith.generated import _C_ops
from opsmith.nn.functional.windows import per_axis
from opsmith.nn.layer.layers import Layer
from opsmith.runtime.eager.methods import named
from opsmith.runtime.ops.argument_types import Ints
from opsmith.runtime.tensor import Tensor


def roi_align(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: Ints,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = True,
    name: str | None = None,
) -> Tensor:
    """Cut each box into bins, and average a grid of bilinear samples in each.

    The grid has `sampling_ratio` samples a side, or by default about one for each pixel. With `aligned`, the centre of
    a pixel is at half a unit.
    """
    height, width = per_axis("output_size", output_size, 2)
    return named(_C_ops.roi_align(x, boxes, boxes_num, height, width, spatial_scale, sampling_ratio, aligned), name)


def roi_pool(
    x: Tensor, boxes: Tensor, boxes_num: Tensor, output_size: Ints, spatial_scale: float = 1.0, name: str | None = None
) -> Tensor:
    """Round each box to whole pixels, cut it into bins, and take the maximum of each."""
    height, width = per_axis("output_size", output_size, 2)
    return named(_C_ops.roi_pool(x, boxes, boxes_num, height, width, spatial_scale), name)


def psroi_pool(
    x: Tensor, boxes: Tensor, boxes_num: Tensor, output_size: Ints, spatial_scale: float = 1.0, name: str | None = None
) -> Tensor:
    """Cut each box into bins, and average each over channels of its own. So the bins divide the number of channels."""
    height, width = per_axis("output_size", output_size, 2)
    if x.ndim != 4 or min(height, width) < 1:
        raise ValueError(
            f"psroi_pool: x needs four axes and output_size must be positive, got {x.shape}, {output_size}"
        )
    channels = x.shape[1] // (height * width)
    return named(_C_ops.psroi_pool(x, boxes, boxes_num, height, width, channels, spatial_scale), name)


class _RegionPool(Layer):
    def __init__(self, output_size: Ints, spatial_scale: float = 1.0) -> None:
        super().__init__()
        self._output_size, self._spatial_scale = output_size, spatial_scale

    def extra_repr(self) -> str:
        return f"output_size={self._output_size}, spatial_scale={self._spatial_scale}"


class RoIAlign(_RegionPool):
    """`roi_align` as a layer."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor, aligned: bool = True) -> Tensor:
        return roi_align(x, boxes, boxes_num, self._output_size, self._spatial_scale, aligned=aligned)


class RoIPool(_RegionPool):
    """`roi_pool` as a layer."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor) -> Tensor:
        return roi_pool(x, boxes, boxes_num, self._output_size, self._spatial_scale)


class PSRoIPool(_RegionPool):
    """`psroi_pool` as a layer."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor) -> Tensor:
        return psroi_pool(x, boxes, boxes_num, self._output_size, self._spatial_scale)
