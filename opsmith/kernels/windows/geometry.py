"""The arithmetic of a window that slides over an image or a volume, which convolution and pooling share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from opsmith.runtime import Buffer, Meta
from opsmith.runtime.core.meta import Shape

_ALGORITHMS = ("EXPLICIT", "SAME", "VALID")
_COUNTS = {2: "two", 3: "three", 4: "four", 5: "five", 6: "six"}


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
    sizes: Shape, taps: Shape, strides: Shape, paddings: Shape, algorithm: str, dilations: Shape | None = None
) -> tuple[WindowAxis, ...]:
    """Check a window's attributes. `paddings` has a size for each axis, or one before and one after each."""
    axes = len(sizes)
    dilations = (1,) * axes if dilations is None else dilations
    require_per_axis("strides", strides, axes)
    require_per_axis("dilations", dilations, axes)
    if algorithm not in _ALGORITHMS:
        raise ValueError(f"padding_algorithm must be one of {_ALGORITHMS}, got {algorithm!r}")
    if len(paddings) not in (axes, 2 * axes) or min(paddings) < 0:
        counts = f"{_COUNTS[axes]} or {_COUNTS[2 * axes]}"
        raise ValueError(f"paddings must be {counts} sizes, none negative, got {list(paddings)}")
    befores, afters = (paddings, paddings) if len(paddings) == axes else (paddings[::2], paddings[1::2])

    def along(axis: int) -> WindowAxis:
        bare = WindowAxis(sizes[axis], taps[axis], strides[axis], dilations[axis], 0, 0)
        if algorithm == "SAME":
            total = max((bare.size - 1) // bare.stride * bare.stride + bare.span - bare.size, 0)
            return bare._replace(before=total // 2, after=total - total // 2)
        return bare if algorithm == "VALID" else bare._replace(before=befores[axis], after=afters[axis])

    return tuple(map(along, range(axes)))


def require_per_axis(name: str, values: Sequence[int], axes: int, least: int = 1) -> None:
    if len(values) != axes or min(values) < least:
        raise ValueError(f"{name} must be {_COUNTS[axes]} numbers of at least {least}, got {list(values)}")


def require_batch(x: Meta, per_axis: Sequence[int], data_format: str) -> None:
    """Images, or volumes if the attribute `per_axis` has three numbers. For those, "NCHW" and "NHWC" serve too."""
    is_volume = len(per_axis) == 3
    formats = ("NCDHW", "NDHWC") if is_volume else ("NCHW", "NHWC")
    if data_format not in (*formats, "NCHW", "NHWC"):
        raise ValueError(f"data_format must be {formats[0]!r} or {formats[1]!r}, got {data_format!r}")
    if x.ndim != len(formats[0]):
        kind = "volumes has five" if is_volume else "images has four"
        raise ValueError(f"a batch of {kind} axes ({data_format}), got shape {list(x.shape)}")


def channel_axis(ndim: int, data_format: str) -> int:
    return ndim - 1 if data_format.endswith("C") else 1


def _channels_first_order(ndim: int, data_format: str) -> Shape:
    channels = channel_axis(ndim, data_format)
    return 0, channels, *(axis for axis in range(1, ndim) if axis != channels)


def image_shape(x: Meta | Buffer, data_format: str) -> Shape:
    """The batch size, the channels, and then the spatial sizes."""
    return tuple(x.shape[axis] for axis in _channels_first_order(x.ndim, data_format))


def image_meta(shape: Shape, dtype: object, data_format: str) -> Meta:
    """The inverse of `image_shape`."""
    order = _channels_first_order(len(shape), data_format)
    return Meta((shape[order.index(axis)] for axis in range(len(shape))), dtype)


def channels_first(x: Buffer, data_format: str) -> Buffer:
    return x.transpose(*_channels_first_order(x.ndim, data_format))
