"""Functions that give a view: other shapes, other orders of the axes, and broadcasts."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import SupportsIndex, TypeAlias, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from opsmith.arraywise.array import Array, Shape, Traced, TracedNumber, apply, as_array, as_size, map_nested, product
from opsmith.arraywise.errors import unsupported
from opsmith.arraywise.table import Section
from opsmith.generated import _C_ops
from opsmith.runtime.core import array_functions, meta

Axes: TypeAlias = int | Sequence[int]
implements = Section("Shapes and views")


def is_one_value(value: object) -> bool:
    return not isinstance(value, (list, tuple, range)) and not getattr(value, "ndim", 0)


def as_shape(shape: object) -> Shape:
    return (as_size(shape),) if is_one_value(shape) else tuple(map(as_size, cast(Iterable[object], shape)))


def one_axis(axis: SupportsIndex, ndim: int) -> int:
    return normalize_axis_index(operator.index(axis), ndim)


def many_axes(axis: Axes | None, ndim: int) -> tuple[int, ...]:
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(axis, ndim)


def is_known(*sizes: object) -> bool:
    return not any(isinstance(size, Traced) for size in sizes)


def is_same(a: Shape, b: Shape) -> bool:
    """Whether two shapes are sure to be equal. Asking unknown sizes would split the trace in two."""
    return len(a) == len(b) and all(m is n or (is_known(m, n) and m == n) for m, n in zip(a, b, strict=True))


def require_c_order(order: str, *allowed: str) -> None:
    if order not in ("C", *allowed):
        raise unsupported(f"order={order!r}")


def with_shape(x: Array, shape: Sequence[int]) -> Array:
    """`x` in a shape that has no -1, with no tie to its memory."""
    return x if is_same(x.shape, tuple(shape)) else apply(_C_ops.reshape, x, shape)


def _resolve(x: Array, shape: Shape) -> Shape:
    """Work out a -1, and check the count."""
    free = [at for at, size in enumerate(shape) if is_known(size) and size < 0]
    if len(free) > 1:
        raise ValueError("can only specify one unknown dimension")
    # Sizes that the two have in common cancel, so the rest may be known even if those are not.
    old, new = list(x.shape), []
    for size in (size for at, size in enumerate(shape) if at not in free):
        twins = [at for at, other in enumerate(old) if other is size and not is_known(size)]
        if twins:
            del old[twins[0]]
        else:
            new.append(size)
    have, given = product(old), product(new)
    if is_known(have, given) and ((not given or have % given) if free else have != given):
        raise ValueError(f"cannot reshape an array of shape {x.shape} into shape {shape}")
    return tuple(have // given if at in free else size for at, size in enumerate(shape))


@implements(np.reshape, effect="views")
def reshape(a: object, shape: object, order: str = "C", *, copy: bool | None = None) -> Array:
    x = as_array(a)
    if order == "F":
        return transpose(reshape(transpose(x), as_shape(shape)[::-1], copy=copy))
    require_c_order(order)
    new = _resolve(x, as_shape(shape))
    if copy:
        return Array(with_shape(x, new).term.laid_out(False))
    old_long, new_long = (tuple(n for n in sizes if not (is_known(n) and n == 1)) for sizes in (x.shape, new))
    is_certain = x.cell.is_dense or len(old_long) <= 1 or is_same(old_long, new_long)
    return x.viewed(lambda whole: with_shape(whole, new), _put_back, is_certain, keeps_order=True)


def _put_back(whole: Array, part: Array) -> Array:
    return with_shape(part, whole.shape)


@implements(np.ndarray.reshape, effect="views")
def _reshape_method(a: Array, *shape: object, order: str = "C", copy: bool | None = None) -> Array:
    return reshape(a, shape[0] if len(shape) == 1 else shape, order, copy=copy)


@implements(np.ravel, np.ndarray.ravel, effect="views")
def ravel(a: object, order: str = "C") -> Array:
    x = transpose(a) if order == "F" else as_array(a)
    require_c_order(order, "F")
    return x.viewed(lambda whole: with_shape(whole, [whole.size]), _put_back, x.cell.is_dense, keeps_order=True)


implements(np.ndarray.flatten)(ravel)


@implements(np.expand_dims, effect="views")
def expand_dims(a: object, axis: Axes) -> Array:
    x = as_array(a)
    ndim = x.ndim + (len(axis) if isinstance(axis, (list, tuple)) else 1)
    axes = sorted(many_axes(axis, ndim))
    return x.viewed(lambda whole: apply(_C_ops.unsqueeze, whole, axes) if axes else whole, _put_back, keeps_order=True)


@implements(np.squeeze, np.ndarray.squeeze, effect="views")
def squeeze(a: object, axis: Axes | None = None) -> Array:
    x = as_array(a)
    axes = [at for at, size in enumerate(x.shape) if size == 1] if axis is None else many_axes(axis, x.ndim)
    if any(x.sizes[at] not in (1, -1) for at in axes):
        raise ValueError(f"cannot squeeze out an axis whose size is not 1, of shape {x.shape}")
    return x.viewed(lambda whole: apply(_C_ops.squeeze, whole, axes) if axes else whole, _put_back, keeps_order=True)


def at_least(x: Array, ndim: int) -> Array:
    return expand_dims(x, tuple(range(ndim - x.ndim))) if x.ndim < ndim else x


def _one_or_all(arrays: Iterable[Array]) -> Array | tuple[Array, ...]:
    results = tuple(arrays)
    return results[0] if len(results) == 1 else results


@implements(np.atleast_1d, effect="views")
def _atleast_1d(*arys: object) -> Array | tuple[Array, ...]:
    return _one_or_all(at_least(as_array(x), 1) for x in arys)


@implements(np.atleast_2d, effect="views")
def _atleast_2d(*arys: object) -> Array | tuple[Array, ...]:
    return _one_or_all(at_least(as_array(x), 2) for x in arys)


def with_depth(x: Array) -> Array:
    return x if x.ndim > 2 else expand_dims(at_least(x, 2), 2)


@implements(np.atleast_3d, effect="views")
def _atleast_3d(*arys: object) -> Array | tuple[Array, ...]:
    return _one_or_all(with_depth(as_array(x)) for x in arys)


@implements(np.transpose, np.ndarray.T, effect="views")
def transpose(a: object, axes: Sequence[int] | None = None) -> Array:
    x = as_array(a)
    order = tuple(reversed(range(x.ndim))) if axes is None else many_axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise ValueError(f"axes {order} do not match an array with {x.ndim} axes")
    inverse = sorted(range(x.ndim), key=order.__getitem__)
    stays = order == tuple(range(x.ndim))

    def permute(whole: Array, perm: Sequence[int]) -> Array:
        return whole if stays else Array(apply(_C_ops.transpose, whole, perm).term.laid_out(True))

    return x.viewed(lambda whole: permute(whole, order), lambda _, part: permute(part, inverse), keeps_order=stays)


@implements(np.ndarray.transpose, effect="views")
def _transpose_method(a: Array, *axes: object) -> Array:
    given = axes[0] if len(axes) == 1 else axes or None
    return transpose(a, None if given is None else as_shape(given))


@implements(np.swapaxes, np.ndarray.swapaxes, effect="views")
def swapaxes(a: object, axis1: int, axis2: int) -> Array:
    x = as_array(a)
    first, second = one_axis(axis1, x.ndim), one_axis(axis2, x.ndim)
    return transpose(x, [{first: second, second: first}.get(axis, axis) for axis in range(x.ndim)])


@implements(np.matrix_transpose, np.linalg.matrix_transpose, np.ndarray.mT, effect="views")
def matrix_transpose(x: object) -> Array:
    if as_array(x).ndim < 2:
        raise ValueError("a matrix transpose needs at least 2 axes")
    return swapaxes(x, -1, -2)


@implements(np.moveaxis, effect="views")
def moveaxis(a: object, source: Axes, destination: Axes) -> Array:
    x = as_array(a)
    sources, destinations = many_axes(source, x.ndim), many_axes(destination, x.ndim)
    if len(sources) != len(destinations):
        raise ValueError("source and destination must have the same number of axes")
    moved, others = dict(zip(destinations, sources, strict=True)), (at for at in range(x.ndim) if at not in sources)
    return transpose(x, [moved[at] if at in moved else next(others) for at in range(x.ndim)])


@implements(np.rollaxis, effect="views")
def _rollaxis(a: object, axis: int, start: int = 0) -> Array:
    x = as_array(a)
    axis, start = one_axis(axis, x.ndim), one_axis(start + x.ndim if start < 0 else start, x.ndim + 1)
    return moveaxis(x, axis, start - 1 if axis < start else start)


def along(axis: int, item: object) -> tuple[object, ...]:
    """The index that applies `item` to one axis, counted from the front."""
    return (*[slice(None)] * axis, item, ...)


@implements(np.flip, effect="views")
def flip(m: object, axis: Axes | None = None) -> Array:
    x = as_array(m)
    axes = many_axes(axis, x.ndim)
    return x[tuple(slice(None, None, -1 if at in axes else None) for at in range(x.ndim))]


implements(np.flipud, effect="views")(lambda m: flip(m, 0))
implements(np.fliplr, effect="views")(lambda m: flip(m, 1))


@implements(np.rot90, effect="views")
def _rot90(m: object, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Array:
    x = as_array(m)
    first, second = many_axes(axes, x.ndim)
    for _ in range(k % 4):
        x = swapaxes(flip(x, second), first, second)
    return x


def expanded(x: Array, shape: Shape) -> Array:
    if is_same(x.shape, shape):
        return x
    if any(is_known(size) and size < 0 for size in shape):
        raise ValueError(f"a shape cannot hold a negative size, got {shape}")
    return apply(_C_ops.expand, x, shape)


@implements(np.broadcast_to, effect="views")
def broadcast_to(array: object, shape: object) -> Array:
    sizes = as_shape(shape)
    return as_array(array).viewed(lambda whole: expanded(whole, sizes), None)


@implements(np.broadcast_shapes)
def broadcast_shapes(*args: object) -> Shape:
    shapes = list(map(as_shape, args))
    meta.broadcast_shapes(*(tuple(size if is_known(size) else -1 for size in shape) for shape in shapes))
    result = []
    for axis in range(-max(map(len, shapes), default=0), 0):
        sizes = [shape[axis] for shape in shapes if len(shape) >= -axis]
        known, unknown = [n for n in sizes if is_known(n) and n != 1], [n for n in sizes if not is_known(n)]
        result.append((known or unknown or [1])[0])
    return tuple(result)


@implements(np.broadcast_arrays, effect="views")
def broadcast_arrays(*args: object) -> tuple[Array, ...]:
    arrays = list(map(as_array, args))
    shape = broadcast_shapes(*(x.shape for x in arrays))
    return tuple(x if is_same(x.shape, shape) else broadcast_to(x, shape) for x in arrays)


@implements(np.real, np.ndarray.real, effect="views")
def real(val: object) -> Array:
    x = as_array(val)
    if x.kind != "complex":
        return x
    return x.viewed(lambda z: apply(_C_ops.real, z), lambda z, part: apply(_C_ops.complex, part, imag(z)))


@implements(np.imag, np.ndarray.imag, effect="views")
def imag(val: object) -> Array:
    x = as_array(val)
    if x.kind != "complex":
        return Array(apply(_C_ops.imag, x).term, read_only="the imaginary part of a real array")
    return x.viewed(lambda z: apply(_C_ops.imag, z), lambda z, part: apply(_C_ops.complex, real(z), part))


@implements(np.ndarray.conj, np.ndarray.conjugate, effect="views")
def conjugate(val: object) -> Array:
    x = as_array(val)
    return apply(_C_ops.conj, x) if x.kind == "complex" else x


def detached(x: Array) -> Array:
    return apply(lambda tensor: tensor.detach(), x)


@Section("From opsmith.runtime")(array_functions.stop_gradient, effect="views")
def _stop_gradient(x: object) -> object:
    def stopped(value: object) -> object:
        if not isinstance(value, Array) or not value.is_inexact:
            return value
        if value.is_scalar:
            return Array(detached(value).term, is_scalar=True)
        return value.viewed(detached, lambda _, part: part, keeps_order=True)

    return map_nested(stopped, x)


implements(np.shape, np.ndarray.shape)(lambda a: as_array(a).shape)
implements(np.ndim, np.ndarray.ndim)(lambda a: as_array(a).ndim)
implements(np.ndarray.dtype)(lambda a: a.dtype)
implements(np.ndarray.itemsize)(lambda a: a.dtype.itemsize)
implements(np.ndarray.nbytes)(lambda a: a.dtype.itemsize * a.size)
implements(np.iscomplexobj)(lambda x: as_array(x).kind == "complex")
implements(np.isscalar)(lambda element: isinstance(element, TracedNumber) or getattr(element, "is_scalar", False))


@implements(np.size, np.ndarray.size)
def _size(a: object, axis: Axes | None = None) -> int:
    x = as_array(a)
    return product([x.shape[at] for at in many_axes(axis, x.ndim)])
