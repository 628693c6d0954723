"""The arithmetic of a window that slides over an image, which convolution and pooling share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from opsmith.runtime import Buffer, Meta
from opsmith.runtime.core.meta import Shape

_ALGORITHMS = ("EXPLICIT", "SAME", "VALID")


class WindowAxis(NamedTuple):
    """How a window of `taps` elements moves along one axis of `size`. Either may be -1, for unknown."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    def count(self, ceil_mode: bool = False) -> int:
        """The number of windows. `ceil_mode` adds one that overhangs the end, if it starts on the image."""
        if -1 in (self.size, self.taps):
            return -1
        padded = self.before + self.size + self.after
        count = (padded - self.span) // self.stride + 1
        if ceil_mode and (padded - self.span) % self.stride and count * self.stride < self.before + self.size:
            count += 1
        if count < 1:
            raise ValueError(f"a window that spans {self.span} does not fit in a size of {padded}, padding included")
        return count


def slides(
    sizes: Shape, taps: Shape, strides: Shape, paddings: Shape, algorithm: str, dilations: Shape = (1, 1)
) -> tuple[WindowAxis, WindowAxis]:
    """Check a window's attributes. `paddings` is [height, width] or [top, bottom, left, right]."""
    require_pair("strides", strides)
    require_pair("dilations", dilations)
    if algorithm not in _ALGORITHMS:
        raise ValueError(f"padding_algorithm must be one of {_ALGORITHMS}, got {algorithm!r}")
    if len(paddings) not in (2, 4) or min(paddings) < 0:
        raise ValueError(f"paddings must be two or four sizes, none negative, got {list(paddings)}")
    sides = paddings if len(paddings) == 4 else (paddings[0], paddings[0], paddings[1], paddings[1])

    def along(axis: int) -> WindowAxis:
        bare = WindowAxis(sizes[axis], taps[axis], strides[axis], dilations[axis], 0, 0)
        if algorithm == "SAME":
            total = max((bare.size - 1) // bare.stride * bare.stride + bare.span - bare.size, 0)
            return bare._replace(before=total // 2, after=total - total // 2)
        return bare if algorithm == "VALID" else bare._replace(before=sides[2 * axis], after=sides[2 * axis + 1])

    return along(0), along(1)


def require_pair(name: str, values: Sequence[int], least: int = 1) -> None:
    if len(values) != 2 or min(values) < least:
        raise ValueError(f"{name} must be two numbers of at least {least}, got {list(values)}")


def image_shape(x: Meta | Buffer, data_format: str) -> Shape:
    """The batch size, channels, height and width."""
    if data_format not in ("NCHW", "NHWC"):
        raise ValueError(f"data_format must be 'NCHW' or 'NHWC', got {data_format!r}")
    if x.ndim != 4:
        raise ValueError(f"a batch of images has four axes ({data_format}), got shape {list(x.shape)}")
    return tuple(x.shape[data_format.index(axis)] for axis in "NCHW")


def image_meta(shape: Shape, dtype: object, data_format: str) -> Meta:
    """The inverse of `image_shape`."""
    return Meta((shape["NCHW".index(axis)] for axis in data_format), dtype)


def channels_first(x: Buffer, data_format: str) -> Buffer:
    return x.transpose(*map(data_format.index, "NCHW"))
