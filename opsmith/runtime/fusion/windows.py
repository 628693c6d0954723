"""Buffers seen as rows: a shape that all launches of a kernel share, and then one axis of columns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from opsmith.runtime.plans.buffer import Buffer


def breaks(buffers: Sequence[Buffer]) -> set[int]:
    """For buffers of one shape: the count of rows above each axis that one of them cannot merge with the one before."""
    found, count, previous = set(), 1, None
    for axis, size in enumerate(buffers[0].shape):
        if size != 1:
            if previous is not None and any(x.strides[previous] != size * x.strides[axis] for x in buffers):
                found.add(count)
            count, previous = count * size, axis
    return found


def as_rows(buffer: Buffer, rows: tuple[int, ...], length: int) -> Buffer:
    """One that does not vary along its columns has only one."""
    window = buffer.reshape(*rows, length)
    if length == 1 or window.strides[-1] == 0:
        return window.as_strided((*rows, 1), (*window.strides[:-1], 0))
    return window


def row_extent(windows: Iterable[Buffer]) -> tuple[int, int]:
    """The bytes between which their first rows lie."""
    ends = []
    for x in windows:
        last = x.offset + (x.shape[-1] - 1) * x.strides[-1] * x.dtype.itemsize
        ends += [min(x.offset, last), max(x.offset, last) + x.dtype.itemsize]
    return min(ends), max(ends)


def are_apart(a: Buffer, b: Buffer) -> bool:
    """Whether one ends before the other begins."""
    (a_low, a_high), (b_low, b_high) = _extent(a), _extent(b)
    return a_high <= b_low or b_high <= a_low


def keep_to_their_rows(windows: Sequence[Buffer]) -> bool:
    """Whether no row of one shares memory with another row of any."""
    strides = {tuple(stride * x.dtype.itemsize for stride in x.strides[:-1]) for x in windows}
    if len(strides) > 1:
        return False
    low, high = row_extent(windows)
    extent = high - low
    for stride, size in sorted(zip(map(abs, strides.pop()), windows[0].shape, strict=False)):
        if stride < extent:
            return False
        extent += stride * (size - 1)
    return True


def meet(a: Buffer, b: Buffer) -> bool:
    """Whether two windows on one slot, which are apart or keep to their rows, may share an element."""
    if a == b:
        return True
    (a_low, a_high), (b_low, b_high) = row_extent([a]), row_extent([b])
    if a_high <= b_low or b_high <= a_low or are_apart(a, b):
        return False
    step = abs(a.strides[-1])
    are_alike = a.dtype is b.dtype and step == abs(b.strides[-1]) > 1
    return not (are_alike and (a.offset - b.offset) // a.dtype.itemsize % step)


def _extent(x: Buffer) -> tuple[int, int]:
    reaches = [(size - 1) * stride * x.dtype.itemsize for size, stride in zip(x.shape, x.strides, strict=True)]
    low, high = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    return x.offset + low, x.offset + high + x.dtype.itemsize
