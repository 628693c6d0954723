"""What is known about a tensor without looking at its elements."""

from __future__ import annotations

import abc
import math
import operator
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from opsmith.runtime.dtypes import DType, as_dtype

Shape = tuple[int, ...]
MAX_RANK = 32
MAX_BYTES = 1 << 56


class _Unknown(int):
    pass


# What infer_meta sees of an attribute that a program computes: -1, like an unknown size, but told apart by `is`.
UNKNOWN: int = _Unknown(-1)


class SymbolicSize(abc.ABC):  # noqa: B024
    """The types registered here are another framework's stand-ins for an int, which `int()` would pin to one value."""


def _as_size(size: Any) -> Any:
    return size if size.__class__ is int or isinstance(size, SymbolicSize) else operator.index(size)


@dataclass(frozen=True, slots=True, init=False)
class Meta:
    """A shape and a dtype. A size of -1 is unknown."""

    shape: Shape
    dtype: DType

    def __init__(self, shape: Iterable[int], dtype: object) -> None:
        sizes = tuple(map(_as_size, shape))
        for size in sizes:  # `min` would tie symbolic sizes to one order
            if size < -1:
                raise ValueError(f"a size cannot be negative, got shape {list(sizes)}")
        if len(sizes) > MAX_RANK:
            raise ValueError(f"a tensor has at most {MAX_RANK} axes, got {len(sizes)}")
        object.__setattr__(self, "shape", sizes)
        object.__setattr__(self, "dtype", dtype if isinstance(dtype, DType) else as_dtype(dtype))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements, or -1 if that is unknown."""
        return element_count(self.shape)

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


class Layout:
    """A Meta with strides (in elements) and a back end.

    Equal layouts are one object, so that the dispatcher's cache keys hash and compare by identity.
    """

    __slots__ = ("__weakref__", "backend", "dtype", "is_contiguous", "meta", "shape", "size", "strides")
    _interned: ClassVar[weakref.WeakValueDictionary[object, Layout]] = weakref.WeakValueDictionary()

    def __init__(self, shape: Shape, dtype: DType, strides: Shape, backend: str) -> None:
        self.meta = Meta(shape, dtype)
        self.shape, self.dtype, self.strides, self.backend = shape, dtype, strides, backend
        self.size = math.prod(shape)
        self.is_contiguous = strides == dense_strides(shape)

    @classmethod
    def of(cls, shape: Shape, dtype: DType, strides: Shape | None = None, backend: str = "cpu") -> Layout:
        if strides is not None and is_dense(shape, strides):
            strides = None
        key = (shape, dtype, strides, backend)
        found = cls._interned.get(key)
        if found is None:
            found = cls._interned.setdefault(key, cls(shape, dtype, strides or dense_strides(shape), backend))
        return found


def element_count(shape: Iterable[int]) -> int:
    sizes = tuple(shape)
    return -1 if -1 in sizes and 0 not in sizes else math.prod(sizes)


def dense_strides(shape: Shape) -> Shape:
    strides, step = [], 1
    for size in reversed(shape):
        strides.append(step)
        step *= size
    return tuple(reversed(strides))


def is_dense(shape: Shape, strides: Shape) -> bool:
    dense = dense_strides(shape)
    return (
        strides == dense or 0 in shape or all(n == 1 or a == b for n, a, b in zip(shape, strides, dense, strict=True))
    )


def has_overlap(shape: Shape, strides: Shape) -> bool:
    """Whether two elements share a place, as in a broadcast or in sliding windows."""
    axes, reach = sorted((abs(stride), size) for size, stride in zip(shape, strides, strict=True) if size != 1), 0
    for stride, size in axes if 0 not in shape else ():
        if stride <= reach:  # it may step into a gap that the shorter steps leave
            return stride == 0 or _count_places(axes) < math.prod(shape)
        reach += stride * (size - 1)
    return False


def _count_places(axes: list[tuple[int, int]]) -> int:
    """Counted exactly, unless there is not even room for every element."""
    room = 1 + sum(stride * (size - 1) for stride, size in axes)
    if room < math.prod(size for _, size in axes):
        return room
    return np.unique(sum(np.ix_(*(np.arange(size) * stride for stride, size in axes)))).size


def sizes_agree(a: int, b: int) -> bool:
    return a == b or a == -1 or b == -1


def shapes_agree(a: Shape, b: Shape) -> bool:
    return a == b or (len(a) == len(b) and all(map(sizes_agree, a, b)))


def broadcast_shapes(*shapes: Shape) -> Shape:
    """The shape that all of these broadcast to, by NumPy's rules."""
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if result[axis] in (1, -1) and size != 1:
                result[axis] = size
            elif size not in (1, -1, result[axis]):
                raise ValueError(f"shapes {' and '.join(str(list(s)) for s in shapes)} do not broadcast")
    return tuple(result)


def normalize_axis(axis: int, ndim: int, name: str = "axis") -> int:
    """`axis` counted from the front. A 0-d tensor has the axes 0 and -1, as in Paddle."""
    if axis is UNKNOWN:
        raise ValueError(f"{name} must be known when the program is built")
    count = max(ndim, 1)
    if not -count <= axis < count:
        raise ValueError(f"{name} {axis} is out of range for a tensor with {ndim} axes")
    return axis % count


def normalize_axes(axes: Iterable[int], ndim: int, name: str = "axis") -> Shape:
    given = list(axes)
    result = tuple(normalize_axis(axis, ndim, name) for axis in given)
    if len(set(result)) != len(result):
        raise ValueError(f"{name} {given} names an axis twice")
    return result
