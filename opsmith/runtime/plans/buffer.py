"""The stand-ins for tensors and numbers that a lowering plans with."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from opsmith.runtime.core.meta import Meta, Shape, dense_strides, has_overlap, is_dense
from opsmith.runtime.dtypes import DType, Kind, as_dtype

if TYPE_CHECKING:
    from opsmith.runtime.planning.kept import KeptCopy


@dataclass(eq=False, slots=True)
class Slot:
    """Memory or a number whose address or value is filled in when the plan runs.

    It is a parameter of the plan, or `nbytes` that the plan allocates, or the memory of the tensor `fixed`.
    """

    nbytes: int | None = None
    fixed: Any = None
    is_constant: bool = False  # `fixed` keeps the contents that it has now
    is_steady: bool = False  # `fixed` changes only between runs, so copies of it may be kept
    has_one_reader: bool = False  # a hint, for a lowering that could compute its input by itself
    kept: KeptCopy | None = None  # what fills `fixed`, if it is such a copy


@dataclass(frozen=True, slots=True)
class Number:
    """An attribute whose value is passed on each call. To look at one while planning, give it to infer_meta."""

    slot: Slot
    kind: Kind

    def __bool__(self) -> bool:
        raise TypeError("this attribute is not known while planning; list it in infer_meta.param")


@dataclass(frozen=True, slots=True)
class Buffer:
    """A strided window on a slot. `strides` count elements, and `offset` counts bytes."""

    slot: Slot
    shape: Shape
    dtype: DType
    strides: Shape
    offset: int = 0

    def __hash__(self) -> int:
        return hash((self.slot, self.offset))  # the sizes may be traced

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def meta(self) -> Meta:
        return Meta(self.shape, self.dtype)

    @property
    def is_contiguous(self) -> bool:
        return is_dense(self.shape, self.strides)

    def overlaps(self, other: Buffer) -> bool:
        """Whether the two have a byte in common."""
        return self.slot is other.slot and np.shares_memory(self._outline(), other._outline())

    @property
    def overlaps_itself(self) -> bool:
        """Whether two elements share memory, as in a broadcast."""
        return has_overlap(self.shape, self.strides)

    def _outline(self) -> np.ndarray[Any, Any]:
        """An array of this layout at a made-up address, which must never be read."""
        size = self.dtype.itemsize
        layout = {"shape": self.shape, "strides": tuple(size * stride for stride in self.strides)}
        interface = {"version": 3, "typestr": f"|V{size}", "data": ((1 << 62) + self.offset, True), **layout}
        return np.asarray(SimpleNamespace(__array_interface__=interface))

    def as_strided(self, shape: Iterable[int], strides: Iterable[int], offset: int = 0) -> Buffer:
        """Any window on the same memory, starting `offset` elements on. Nothing checks its bounds."""
        start = self.offset + offset * self.dtype.itemsize
        return Buffer(self.slot, tuple(shape), self.dtype, tuple(strides), start)

    def transpose(self, *axes: int) -> Buffer:
        return self.as_strided((self.shape[a] for a in axes), (self.strides[a] for a in axes))

    def swapaxes(self, a: int, b: int) -> Buffer:
        axes = list(range(self.ndim))
        axes[a], axes[b] = axes[b], axes[a]
        return self.transpose(*axes)

    def broadcast_to(self, shape: Iterable[int]) -> Buffer:
        shape = tuple(shape)
        if shape == self.shape:
            return self
        extra = len(shape) - self.ndim
        sizes, strides = (1,) * extra + self.shape, (0,) * extra + self.strides
        if extra < 0 or any(old not in (1, new) for old, new in zip(sizes, shape, strict=True)):
            raise ValueError(f"shape {list(self.shape)} does not broadcast to {list(shape)}")
        return self.as_strided(shape, (0 if n == 1 else s for n, s in zip(sizes, strides, strict=True)))

    def try_reshape(self, shape: Iterable[int]) -> Buffer | None:
        """The same elements in another shape, or None if the strides rule that out."""
        shape = tuple(shape)
        if math.prod(shape) != self.size:
            raise ValueError(f"cannot reshape {list(self.shape)} to {list(shape)}")
        if self.is_contiguous:
            return self.as_strided(shape, dense_strides(shape))
        old = [(n, stride) for n, stride in zip(self.shape, self.strides, strict=True) if n != 1]
        strides, left, step = [], 1, 1  # `left` elements remain of an evenly spaced run
        for size in reversed(shape):
            while left % size:
                n, stride = old.pop()
                if left == 1:
                    step = stride
                elif stride != step * left:
                    return None
                left *= n
            strides.append(step)
            left, step = left // size, step * size
        return self.as_strided(shape, reversed(strides))

    def reshape(self, *shape: int) -> Buffer:
        """Like `try_reshape`, where that is sure to work. `Context.reshape` copies if it must."""
        result = self.try_reshape(shape)
        if result is None:
            raise ValueError(f"reshaping strides {list(self.strides)} to {list(shape)} needs a copy")
        return result

    def __getitem__(self, index: Any) -> Buffer:
        """Basic indexing, as in NumPy: integers, slices, None and one Ellipsis."""
        items = list(index) if isinstance(index, tuple) else [index]
        spare = self.ndim - sum(item is not None and item is not ... for item in items)
        if spare < 0:
            raise IndexError(f"too many indices for a tensor with {self.ndim} axes")
        at = items.index(...) if ... in items else len(items)
        items[at : at + 1] = [slice(None)] * spare
        shape, strides, offset, axis = [], [], 0, 0
        for item in items:
            if item is None:
                shape.append(1)
                strides.append(0)
                continue
            size, stride = self.shape[axis], self.strides[axis]
            if isinstance(item, slice):
                start, count, step = _picked(item, size)
                shape.append(count)
                strides.append(stride * step if step != 1 and count > 1 else stride)
                offset += stride * start if count else 0
            elif -size <= item < size:
                offset += stride * (item % size)
            else:
                raise IndexError(f"index {item} is out of range for axis {axis} of size {size}")
            axis += 1
        return self.as_strided(shape, strides, offset)

    def leading_dimension(self) -> tuple[bool, int] | None:
        """As BLAS sees the last two axes: whether they lie column by column, and the step between lines."""
        (rows, columns), (down, across) = self.shape[-2:], self.strides[-2:]
        if (across == 1 or columns == 1) and (rows == 1 or down >= columns):
            return False, columns if rows == 1 else down
        if (down == 1 or rows == 1) and (columns == 1 or across >= rows):
            return True, rows if columns == 1 else across
        return None

    def bits(self) -> Buffer:
        """The same memory as integers, so that one kernel moves elements of any dtype of a width."""
        dtype = as_dtype(f"int{8 * self.dtype.itemsize}")
        return Buffer(self.slot, self.shape, dtype, self.strides, self.offset)

    def pairs(self) -> Buffer:
        """Complex memory as real numbers, with a last axis for the real and the imaginary part."""
        if not self.dtype.is_complex:
            raise TypeError(f"only a complex buffer has parts, got {self.meta}")
        strides = (*(2 * stride for stride in self.strides), 1)
        return Buffer(self.slot, (*self.shape, 2), self.dtype.real, strides, self.offset)

    @property
    def real(self) -> Buffer:
        return self.pairs()[..., 0]

    @property
    def imag(self) -> Buffer:
        return self.pairs()[..., 1]

    def pointer(self) -> Pointer:
        return Pointer(self)


def _picked(item: slice, size: int) -> tuple[int, int, int]:
    """The start, length and step of `range(size)[item]`, in arithmetic that leaves a traced size free."""
    start, stop, step = [
        x if x is None or x.__class__ is int else operator.index(x) for x in (item.start, item.stop, item.step)
    ]
    step = 1 if step is None else step
    if step == 0:
        raise ValueError("a slice's step cannot be zero")
    low, high = (0, size) if step > 0 else (-1, size - 1)
    first, last = (low, high) if step > 0 else (high, low)
    if start is not None:
        first = max(start + size, low) if start < 0 else min(start, high)
    if stop is not None:
        last = max(stop + size, low) if stop < 0 else min(stop, high)
    return first, max(-((first - last) // step), 0), step


@dataclass(frozen=True, slots=True)
class Pointer:
    """Passes a buffer to a kernel as it lies: a typed pointer to its first element (uint16 for halves)."""

    buffer: Buffer


def merged_axes(buffers: Sequence[Buffer]) -> list[tuple[int, list[int]]]:
    """The fewest axes that cover buffers of one shape, each as its size and its stride in every buffer.

    They come outermost first, as the last buffer lies in memory. Axes of size 1 are left out.
    """
    axes = [(size, [x.strides[axis] for x in buffers]) for axis, size in enumerate(buffers[0].shape) if size != 1]
    axes.sort(key=lambda axis: -abs(axis[1][-1]))
    merged: list[tuple[int, list[int]]] = []
    for size, strides in axes:
        if merged and merged[-1][1] == [size * stride for stride in strides]:
            size *= merged.pop()[0]
        merged.append((size, strides))
    return merged
