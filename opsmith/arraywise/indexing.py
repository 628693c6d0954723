"""Reading and writing by index.

Integers, slices, None and Ellipsis select a view. Arrays and lists are then applied to that view together.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import cast

import numpy as np

from opsmith.arraywise.array import Array, Traced, TracedNumber, apply, as_array, as_size, map_nested
from opsmith.arraywise.dispatch import from_numpy, writable
from opsmith.arraywise.promotion import converted
from opsmith.arraywise.shapes import (
    expand_dims,
    expanded,
    is_known,
    is_same,
    one_axis,
    ravel,
    squeeze,
    transpose,
)
from opsmith.arraywise.table import Section
from opsmith.arraywise.terms import Source, Term
from opsmith.arraywise.ufuncs import choose
from opsmith.generated import _C_ops
from opsmith.runtime.core.meta import shapes_agree

implements = Section("Indexing")
_END = (1 << 63) - 1  # a slice's bound that lies beyond any axis


@dataclass
class _Index:
    pattern: str = ""  # and `numbers`, as the op `subscript` takes them
    numbers: list[int] = field(default_factory=list)
    arrays: list[Array] = field(default_factory=list)
    axes: list[int] = field(default_factory=list)  # of the view, which the arrays address
    stand_apart: bool = False  # then the arrays' axes come first in the result

    def view_of(self, x: Array) -> Array:
        if not self.pattern.strip(":"):
            view = x.viewed(lambda whole: whole, lambda _, part: part, keeps_order=True)
        else:
            view = x.viewed(self.get, self.put, keeps_order=not self.pattern.strip(":n"))
        if self.stand_apart:
            return transpose(view, self.axes + [axis for axis in range(view.ndim) if axis not in self.axes])
        return view

    def get(self, whole: Array) -> Array:
        return apply(_C_ops.subscript, whole, self.pattern, self.numbers)

    def put(self, whole: Array, part: Array) -> Array:
        return apply(_C_ops.subscript_put, whole, part, self.pattern, self.numbers)

    @property
    def first_axis(self) -> int:
        return 0 if self.stand_apart else self.axes[0]


def _parse(x: Array, index: object) -> _Index:
    items = [as_index(item) for item in (index if isinstance(index, tuple) else (index,))]
    if sum(item is ... for item in items) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    used = sum(map(_axes_taken, items))
    if used > x.ndim:
        raise IndexError(f"too many indices for array: array is {x.ndim}-dimensional, but {used} were indexed")
    parsed = _Index()
    for item in items:
        if item is ...:
            parsed.pattern += ":" * (x.ndim - used)
        elif item is None:
            parsed.pattern += "n"
        elif isinstance(item, slice):
            _add_slice(parsed, item)
        elif isinstance(item, Array):
            _add_array(parsed, item, x)
        else:
            parsed.pattern += "i"
            parsed.numbers.append(cast(int, item))
    # Beside an array, an integer counts as one too.
    places = [at for at, item in enumerate(items) if isinstance(item, (int, Traced))]
    parsed.stand_apart = bool(parsed.arrays) and places[-1] - places[0] >= len(places)
    return parsed


def as_index(item: object) -> object:
    if item is None or item is ... or isinstance(item, slice):
        return item
    if isinstance(item, TracedNumber) and item.python_type is int:
        # As an op's attribute, a scan's counter would have each turn planned anew.
        return as_array(item) if item.term.source is Source.DATA else as_size(item)
    if isinstance(item, (int, np.integer)) and not isinstance(item, bool):
        return int(item)
    if isinstance(item, Array) and item.is_scalar and item.kind == "int" and item.term.source is Source.CONSTANT:
        return int(item)
    if isinstance(item, np.ndarray) and item.dtype.kind == "u":
        item = item.astype(np.int64)
    array = as_array(np.zeros(0, np.int64) if isinstance(item, (list, tuple)) and not item else item)
    if array.is_inexact:
        raise IndexError("only integers, slices, ..., None and arrays of integers or bools are valid indices")
    return array


def _axes_taken(item: object) -> int:
    if isinstance(item, Array) and item.kind == "bool":
        return item.ndim
    return 0 if item is None or item is ... else 1


def _add_slice(parsed: _Index, item: slice) -> None:
    def bound(value: object, default: int) -> int:
        size = default if value is None else as_size(value)
        return max(-_END, min(size, _END)) if is_known(size) else size

    step = 1 if item.step is None else item.step.__index__()
    if item.start is None and item.stop is None and step == 1:
        parsed.pattern += ":"
    else:
        parsed.pattern += "s"
        parsed.numbers += bound(item.start, 0 if step > 0 else -1), bound(item.stop, _END if step > 0 else -_END), step


def _add_array(parsed: _Index, item: Array, x: Array) -> None:
    first = len(parsed.pattern) - parsed.pattern.count("i")
    arrays, is_mask = [item], item.kind == "bool"
    if is_mask and not item.ndim:
        arrays = [expand_dims(item, 0)]
        parsed.pattern += "n"
    else:
        start = len(parsed.pattern) - parsed.pattern.count("n")
        if is_mask and not shapes_agree(item.sizes, covered := x.sizes[start : start + item.ndim]):
            raise IndexError(f"a mask of shape {item.sizes} does not match axes of sizes {covered}")
        parsed.pattern += ":" * _axes_taken(item)
    parsed.axes += range(first, first + max(_axes_taken(item), 1))
    parsed.arrays += arrays


def _positions(arrays: list[Array]) -> list[Array]:
    """A constant mask selects a known number of elements."""
    is_fixed = [x.kind == "bool" and x.term.evaluate is not None for x in arrays]
    return [part for x, fixed in zip(arrays, is_fixed, strict=True) for part in (nonzero(x) if fixed else [x])]


@implements(np.ndarray.__getitem__, effect="views")
def _get_item(x: Array, index: object) -> object:
    parsed = _parse(x, index)
    items = index if isinstance(index, tuple) else (index,)
    has_ellipsis = any(item is ... for item in items)
    is_element = parsed.pattern == "i" * x.ndim and not has_ellipsis
    if is_element and x.term.source is Source.CONSTANT and is_known(*parsed.numbers):
        return Array(Term.constant(np.asarray(x.known("indexing")[tuple(parsed.numbers)])), is_scalar=True)
    view = parsed.view_of(x)
    if not parsed.arrays:
        return Array(view.term, is_scalar=True) if is_element else view
    if _is_one_from_each_row(view, parsed.arrays):  # a form that can run by blocks of rows
        return Array(take_along_axis(view, parsed.arrays[1][:, None], 1)[:, 0].term)
    try:
        result = apply(_C_ops.index_get, view, _positions(parsed.arrays), parsed.first_axis)
    except ValueError as error:
        raise IndexError(f"the index arrays do not broadcast together: {error}") from None
    if result.ndim and len(parsed.arrays) == sum(isinstance(item, TracedNumber) for item in items):
        return _view_by_counters(view, parsed, result)
    is_permuted = result.term.is_permuted or (parsed.first_axis > 0 and result.ndim > 1)
    return Array(result.term.laid_out(is_permuted), is_scalar=not result.ndim and not has_ellipsis)


def _view_by_counters(x: Array, parsed: _Index, elements: Array) -> Array:
    """To NumPy these indices are plain integers, which give a view."""
    arrays, axis = parsed.arrays, parsed.first_axis
    return x.viewed(
        lambda whole: apply(_C_ops.index_get, whole, arrays, axis),
        lambda whole, part: apply(_C_ops.index_put, whole, arrays, part, False, axis),
        elements=elements,
    )


def _is_one_from_each_row(x: Array, arrays: list[Array]) -> bool:
    """`x[np.arange(len(x)), labels]`."""
    if x.ndim != 2 or len(arrays) != 2 or not arrays[0].term.counts_up or arrays[1].kind != "int":
        return False
    return is_same(arrays[0].shape, x.shape[:1]) and is_same(arrays[1].shape, x.shape[:1])


def view_at(x: Array, index: object, elements: Array) -> Array:
    """`x[index]` for a basic index, when an op has given its elements already."""
    parsed = _parse(x, index)
    return x.viewed(parsed.get, parsed.put, elements=elements)


def _trimmed(value: Array, ndim: int) -> Array:
    """A value that is assigned may have extra leading axes of size 1."""
    return squeeze(value, range(value.ndim - ndim)) if value.ndim > ndim else value


def put(x: object, index: object, given: object, accumulate: bool) -> None:
    target = writable(x)
    parsed = _parse(target, index)
    view, value = parsed.view_of(target), converted(given, target.dtype)
    if not parsed.arrays:
        value = _trimmed(value, view.ndim)
        view.cell.write(expanded(view + value if accumulate else value, view.shape).term)
        return
    first, after = parsed.arrays[0], view.ndim - parsed.first_axis - len(parsed.axes)
    if len(parsed.arrays) == 1 and first.kind == "bool" and value.ndim <= after and not accumulate:
        # This needs no count of the selected elements.
        mask = expand_dims(first, tuple(range(first.ndim, first.ndim + after)))
        view.cell.write(choose(mask, expanded(value, view.shape), view).term)
        return
    selected = max(1 if array.kind == "bool" else array.ndim for array in parsed.arrays)
    value = _trimmed(value, parsed.first_axis + selected + after)
    view.cell.write(apply(_C_ops.index_put, view, _positions(parsed.arrays), value, accumulate, parsed.first_axis).term)


@implements(np.ndarray.__setitem__, effect="writes")
def _set_item(x: Array, index: object, value: object) -> None:
    put(x, index, value, accumulate=False)


def _integers(indices: object) -> Array:
    array = as_array(as_index(indices))
    if array.kind != "int":
        raise IndexError(f"indices must be integers, not {array.dtype}")
    return array


def line_indices(x: Array, indices: object, axis: int) -> tuple[Array, int]:
    positions = _integers(indices)
    if positions.ndim != x.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    return positions, one_axis(axis, x.ndim)


@implements(np.take_along_axis)
def take_along_axis(arr: object, indices: object, axis: int | None = -1) -> Array:
    x = ravel(arr) if axis is None else as_array(arr)
    return apply(_C_ops.take_along_axis, x, *line_indices(x, indices, axis or 0))


@implements(np.nonzero, np.ndarray.nonzero)
def nonzero(a: object) -> tuple[Array, ...]:
    x = as_array(a)
    if not x.ndim:
        raise ValueError("nonzero needs an array with at least one axis")
    if x.term.evaluate is not None:
        return cast(tuple[Array, ...], map_nested(from_numpy, np.nonzero(x.known("nonzero"))))
    coordinates = apply(_C_ops.nonzero, x)
    return tuple(coordinates[:, axis] for axis in range(x.ndim))
