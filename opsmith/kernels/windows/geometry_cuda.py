"""The index arithmetic that convolution and pooling share on a GPU. An `axis` is the fields of a `WindowAxis`."""

from __future__ import annotations

Axis = tuple[int, int, int, int, int, int]


def unravel(at: int, shape: tuple[int, ...]) -> tuple[int, int, int, int]:
    """The indices of an element of a contiguous array with four axes."""
    line = at // shape[3]
    plane = line // shape[2]
    first = plane // shape[1]
    return first, plane - first * shape[1], line - plane * shape[2], at - line * shape[3]


def place_under(axis: Axis, window: int, tap: int) -> int:
    """Where in the image this tap of this window lies, or -1 if on the padding."""
    size, _, stride, dilation, before, _ = axis
    place = window * stride + tap * dilation - before
    return place if 0 <= place < size else -1


def window_over(axis: Axis, place: int, tap: int, count: int) -> int:
    """Which of `count` windows has this tap on this place, or -1 if none."""
    _, _, stride, dilation, before, _ = axis
    start = place + before - tap * dilation
    window = start if stride == 1 else start // stride
    return window if 0 <= window < count and window * stride == start else -1
