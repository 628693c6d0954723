"""Other views of a tensor's memory, and pointing a tensor at other memory."""

from __future__ import annotations

import math
from collections.abc import Sequence

from opsmith.generated import _C_ops
from opsmith.runtime import normalize_axis
from opsmith.runtime.autograd.aliasing import base_of, window_on
from opsmith.runtime.core.meta import Layout, dense_strides
from opsmith.runtime.dtypes import as_dtype
from opsmith.runtime.eager.inplace import byte_span, replace_with
from opsmith.runtime.eager.methods import method, named
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.ops.argument_types import DTypeLike, IntArray
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.tensor.manipulation import rank_of, requiring, size_along

__all__ = ["as_strided", "cast_", "narrow", "ravel", "t_", "unflatten", "view", "view_as"]


def _memory_of(caller: str, x: Tensor) -> Tensor:
    """A vector on x's storage from its start, and no further than x, or the tensor that it is a view of, reaches."""
    if not isinstance(x, Tensor):
        if isinstance(maker := getattr(x, "op", None), SpecOp) and maker.definition.has_views:
            raise ValueError(f"{caller}: the memory behind a view is not known in a program; clone() it first")
        return x
    spans = [byte_span(tensor) for tensor in (x, base_of(x)) if tensor.size]
    if not spans:
        return x
    start, end = min(x._storage.address, *(low for low, _ in spans)), max(high for _, high in spans)
    start += (x._address - start) % x.dtype.itemsize
    return window_on(x, Layout.of(((end - start) // x.dtype.itemsize,), x.dtype, None, x._layout.backend), start)


@method
def as_strided(
    x: Tensor, shape: Sequence[int], stride: Sequence[int], offset: int = 0, name: str | None = None
) -> Tensor:
    """The view of this shape that starts `offset` bytes into x's storage, with strides that count elements."""
    return named(_C_ops.as_strided(_memory_of("as_strided", x), shape, stride, offset), name)


@method
def view(x: Tensor, shape_or_dtype: Sequence[int] | DTypeLike, name: str | None = None) -> Tensor:
    """The same memory in another shape, or read as another dtype, through which no gradient flows."""
    if isinstance(shape_or_dtype, (list, tuple)):
        return named(_C_ops.view_shape(x, shape_or_dtype), name)
    dtype = as_dtype(shape_or_dtype)
    if isinstance(x, Tensor) and x.size and x.data_ptr() % dtype.real.itemsize:
        raise ValueError(f"view: x must start at a whole element of {dtype}; clone() it first")
    rank_of("view", x)
    return named(x if dtype is x.dtype else _C_ops.view_dtype(x.detach(), dtype), name)


@method
def view_as(x: Tensor, other: Tensor, name: str | None = None) -> Tensor:
    """The same memory in the shape of `other`."""
    return named(_C_ops.view_shape(x, other.shape) if isinstance(x, Tensor) else _C_ops.reshape_as(x, other), name)


@method
def ravel(input: Tensor) -> Tensor:
    """The elements as a vector, which is a view where it can be."""
    return _C_ops.flatten(input)


@method
def narrow(input: Tensor, dim: int, start: int | Tensor, length: int) -> Tensor:
    """The view of `length` slices along `dim`, from `start` on."""
    if not -rank_of("narrow", input) <= dim < input.ndim:
        raise IndexError(f"narrow: dim {dim} is out of range for shape {input.shape}")
    size, start = size_along(input, dim), start.__index__() if isinstance(start, Tensor) else start
    first = "its start" if isinstance(start, TensorBase) else start
    extent = f"axis {dim}" if isinstance(size, TensorBase) else f"a size of {size}"
    fits = ((start >= 0) & (start + length <= size)) | ((start < 0) & (start + length <= 0) & (start + size >= 0))
    message = f"narrow: {length} slices from {first} on do not lie within {extent}"
    input = requiring(input, length >= 0 and fits, message)
    before = (slice(None),) * (dim % input.ndim)
    return input[*before, start:][*before, :length]


@method
def unflatten(x: Tensor, axis: int, shape: IntArray, name: str | None = None) -> Tensor:
    """x with one axis reshaped into several, of which one may have the size -1."""
    axis = normalize_axis(axis, rank_of("unflatten", x), "unflatten: axis")
    if not isinstance(shape, (list, tuple, TensorBase)):
        raise TypeError(f"unflatten: shape must be a list or a Tensor, got {type(shape).__name__}")
    sizes = [size_along(x, at) for at in range(x.ndim)]
    return named(_C_ops.reshape(x, [*sizes[:axis], *shape, *sizes[axis + 1 :]]), name)


@method
def t_(input: Tensor, name: str | None = None) -> Tensor:
    """Transpose a matrix in place. A vector or a number stays as it is."""
    if rank_of("t_", input) > 2:
        raise ValueError(f"t_: input must have at most 2 axes, got shape {input.shape}; use transpose_")
    return named(_C_ops.transpose_(input, [1, 0]) if input.ndim == 2 else input, name)


@method
def cast_(x: Tensor, dtype: DTypeLike) -> Tensor:
    """Give x another dtype. It moves to new memory, so its views keep the old elements."""
    rank_of("cast_", x)
    return x if as_dtype(dtype) is x.dtype else replace_with("cast_", x, lambda old: _C_ops.cast(old, dtype))


@method
def detach_(x: Tensor) -> Tensor:
    """Cut x off from its history."""
    x.stop_gradient = True
    if isinstance(x, Tensor):
        x._edge = None
    return x


@method
def set_(
    x: Tensor,
    source: Tensor | None = None,
    shape: Sequence[int] | None = None,
    stride: Sequence[int] | None = None,
    offset: int = 0,
    name: str | None = None,
) -> Tensor:
    """Point x at the memory of `source`: as that lies, or as in `as_strided`. With no source, x becomes empty."""
    if source is None:
        source, shape, stride = _C_ops.zeros([0], x.dtype, x.place), None, None
    if not isinstance(source, Tensor):
        raise ValueError(f"set_: source must be an eager Tensor, got {type(source).__name__}")
    memory = _memory_of("set_", source)
    if shape is None and stride is None and not offset:
        offset = source.data_ptr() - memory.data_ptr()
    if stride is None:
        stride = source.strides if shape is None else dense_strides(tuple(shape))
    return named(_C_ops.set_(x, memory, source.shape if shape is None else shape, stride, offset), name)


@method
def resize_(x: Tensor, shape: Sequence[int], fill_zero: bool = False, name: str | None = None) -> Tensor:
    """Give x a shape of any size, keeping its first elements. New ones are zeros, whatever `fill_zero` says."""
    if not isinstance(shape, (list, tuple)):
        raise ValueError(f"resize_: shape must be a list or a tuple, got {type(shape).__name__}")
    flat, growth = _C_ops.flatten(x.detach()), math.prod(shape) - x.size
    source = _C_ops.pad(flat, [0, growth], 0) if growth > 0 else flat.contiguous()
    return named(_C_ops.set_(x, source, shape, dense_strides(tuple(shape))), name)
