"""`x[index]` and `x[index] = value`.

Integers, slices, None and Ellipsis select a view. Lists, arrays and tensors are then applied to that view together.
"""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from opsmith.generated import _C_ops
from opsmith.runtime import DType
from opsmith.runtime.eager.methods import as_operand
from opsmith.runtime.eager.placement import place_of, tensor_on_device_of
from opsmith.runtime.eager.row_views import leading_rows
from opsmith.runtime.ops.argument_types import Index, TensorData
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.tensor.creation import to_tensor

_END = (1 << 63) - 1  # a slice's bound that lies beyond any axis


def __getitem__(x: Tensor, index: Index) -> Tensor:
    """Index as NumPy does. Integers (0-d tensors too), slices, None and Ellipsis give a view, and the rest a copy."""
    view, tensors, axis = _resolve(x, index)
    return _C_ops.index_get(view, tensors, axis) if tensors else view


def __setitem__(x: Tensor, index: Index, value: TensorData) -> None:
    """Write a number, or anything that broadcasts, into `x[index]`. Of repeated indices the last wins."""
    view, tensors, axis = _resolve(x, index)
    value = as_values(value, x)
    rank = view.ndim
    if tensors:
        rank += max(1 if _is_mask(t) else t.ndim for t in tensors) - sum(map(_axes_taken, tensors))
    if value.ndim > rank and set(value.shape[: value.ndim - rank]) == {1}:
        value = _C_ops.squeeze(value, range(value.ndim - rank))
    if not tensors:
        _C_ops.overwrite_(view, value)
    elif not value.ndim and len(tensors) == 1 and _is_mask(tensors[0]) and tensors[0].shape == view.shape:
        _C_ops.masked_fill_(view, tensors[0], value)  # this needs no count of the selected elements
    else:
        _C_ops.index_put_(view, tensors, value, False, axis)


def as_values(value: TensorData, x: Tensor) -> Tensor:
    """`value` as a tensor of the dtype of `x`, into which it is about to be written."""
    if not isinstance(x, TensorBase):
        return value  # the op says what is wrong
    if isinstance(value, (numbers.Complex, np.generic)):
        if isinstance(value, (complex, np.complexfloating)) and not x.dtype.is_complex:
            raise TypeError(f"the complex number {value} cannot be written into a tensor of {x.dtype}")
        value = as_operand(_whole(value, x.dtype) if x.dtype.kind == "int" else value, x.dtype, x)
    elif not isinstance(value, TensorBase):
        value = to_tensor(value, x.dtype, place_of(x))
    return value if value.dtype is x.dtype else _C_ops.cast(value, x.dtype)


def _whole(number: Any, dtype: DType) -> int:
    limits = np.iinfo(dtype.numpy)
    if not limits.min <= int(number) <= limits.max:
        raise OverflowError(f"the number {number} does not fit in {dtype}")
    return int(number)


def _resolve(x: Tensor, index: Any) -> tuple[Any, list[Any], int]:
    """The view that the basic items select, then the index tensors and the first of the axes that they address."""
    if (rows := leading_rows(x, index)) is not None:
        return rows, [], 0
    bounds: list[Any] = []
    pattern, tensors, places = "", [], []
    for item in index if index.__class__ is tuple else (index,):
        if item.__class__ is slice:
            start, stop, step = item.start, item.stop, item.step
            if start is None and stop is None and step is None:
                pattern += ":"
                continue
            step = 1 if step is None else _bound(step).__index__()
            start = (0 if step > 0 else -1) if start is None else _bound(start)
            bounds += start, (_END if step > 0 else -_END) if stop is None else _bound(stop), step
            pattern += "s"
        elif item is None or item is ...:
            pattern += "n" if item is None else "."
        elif item.__class__ is int or isinstance(item, np.integer):
            if not -_END < int(item) < _END:
                raise IndexError(f"subscript: index {item} is out of range for any axis of shape {x.shape}")
            bounds.append(item)
            pattern += "i"
        elif isinstance(item, TensorBase) and not item.ndim and item.dtype.kind == "int":
            bounds.append(item)
            pattern += "i"
        else:
            tensors.append(_as_index(item, x))
            places.append(len(pattern))
            pattern += ":" * _axes_taken(tensors[-1])
    if not tensors:
        return _C_ops.subscript(x, pattern, bounds), tensors, 0

    view = _C_ops.subscript(x, pattern, bounds) if pattern.strip(":") else x
    elided = view.ndim - (len(pattern) - pattern.count("i"))  # what an ellipsis adds to its own one place
    starts = [at - pattern.count("i", 0, at) + elided * pattern.count(".", 0, at) for at in places]
    axes = [start + i for start, tensor in zip(starts, tensors, strict=True) for i in range(_axes_taken(tensor))]
    stops = [start + _axes_taken(tensor) for start, tensor in zip(starts, tensors, strict=True)]
    if starts[1:] == stops[:-1] or stops[-1] > view.ndim:
        return view, tensors, starts[0]
    # Tensors that stand apart put their axes first.
    return _C_ops.transpose(view, axes + [axis for axis in range(view.ndim) if axis not in axes]), tensors, 0


def _bound(value: Any) -> Any:
    if value.__class__ is int:
        return value if -_END < value < _END else _END if value > 0 else -_END
    if isinstance(value, np.integer):
        return _bound(int(value))
    if isinstance(value, TensorBase) and value.dtype.kind == "int" and value.size == 1:
        return _C_ops.reshape(value, ())
    raise TypeError(f"a slice takes integers, None or tensors of one integer, got {value!r}")


def _as_index(item: object, x: Tensor) -> TensorBase:
    if isinstance(item, TensorBase):
        return item
    if isinstance(item, (list, tuple)) and item and all(isinstance(part, TensorBase) for part in item):
        return _C_ops.stack(item)
    array = np.asarray(item)
    if array.dtype.kind in "iu" or (not array.size and not isinstance(item, np.ndarray)):
        return tensor_on_device_of((np.minimum(array, _END) if array.dtype == np.uint64 else array).astype(np.int64), x)
    if array.dtype.kind == "b":
        return tensor_on_device_of(array, x)
    raise IndexError(f"an index takes integers, bools, slices, None, ... and lists or tensors of them, got {item!r}")


def _is_mask(index: TensorBase) -> bool:
    return index.dtype.kind == "bool"


def _axes_taken(index: TensorBase) -> int:
    return index.ndim if _is_mask(index) else 1
