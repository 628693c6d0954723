"""Making tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith.generated import _C_ops
from opsmith.runtime.backend import as_place
from opsmith.runtime.copying import copy_into, copy_of
from opsmith.runtime.dtypes import as_dtype, get_default_dtype
from opsmith.runtime.ir.builder import adopt, in_dynamic_mode
from opsmith.runtime.methods import method, named
from opsmith.runtime.tensor import Tensor, TensorBase, tensor_from_array

__all__ = ["assign", "full", "full_like", "is_tensor", "ones", "ones_like", "to_tensor", "zeros", "zeros_like"]


def to_tensor(data: Any, dtype: Any = None, place: Any = None, stop_gradient: bool = True) -> Any:
    """A new tensor holding a copy of `data`. Python floats get the default dtype, and Python ints int64."""
    backend = str(as_place(place))
    if isinstance(data, Tensor) and dtype is None:
        tensor = copy_of(data)
    elif isinstance(data, TensorBase) and not isinstance(data, Tensor):
        tensor = _C_ops.cast(data, dtype)
    else:
        tensor = tensor_from_array(_as_array(data, dtype), backend)
    if not in_dynamic_mode() and isinstance(tensor, Tensor):
        tensor = _C_ops.assign(adopt(tensor))  # each run starts from the constant, whatever writes to the result
    if not stop_gradient and tensor.dtype.kind != "float":
        raise TypeError(f"to_tensor: stop_gradient=False needs a floating-point dtype, got {tensor.dtype}")
    tensor.stop_gradient = stop_gradient
    return tensor


def _as_array(data: Any, dtype: Any) -> np.ndarray[Any, Any]:
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"to_tensor: data must be rectangular: {error}") from None
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise TypeError(f"to_tensor: data must hold real numbers or bools, got {type(data).__name__} of {array.dtype}")
    if dtype is None and array.dtype == np.float64 and not _has_own_dtype(data):
        dtype = get_default_dtype()
    if dtype is None:
        return array
    with np.errstate(over="ignore", invalid="ignore"):
        return array.astype(as_dtype(dtype).numpy, copy=False)


def _has_own_dtype(data: Any) -> bool:
    while isinstance(data, (list, tuple)) and data:
        data = data[0]
    return hasattr(data, "dtype")


def is_tensor(x: object) -> bool:
    return isinstance(x, TensorBase)


def full(shape: Any, fill_value: Any, dtype: Any = None, name: str | None = None) -> Any:
    """A tensor filled with one value. Without `dtype`, a bool gives bool and any other number the default dtype."""
    if dtype is None:
        dtype = "bool" if isinstance(fill_value, (bool, np.bool_)) else get_default_dtype()
    return named(_C_ops.full(shape, fill_value, dtype), name)


def zeros(shape: Any, dtype: Any = None, name: str | None = None) -> Any:
    return full(shape, 0.0, dtype, name)


def ones(shape: Any, dtype: Any = None, name: str | None = None) -> Any:
    return full(shape, 1.0, dtype, name)


def full_like(x: Any, fill_value: Any, dtype: Any = None, name: str | None = None) -> Any:
    return named(_C_ops.full_like(x, fill_value, dtype), name)


def zeros_like(x: Any, dtype: Any = None, name: str | None = None) -> Any:
    return full_like(x, 0.0, dtype, name)


def ones_like(x: Any, dtype: Any = None, name: str | None = None) -> Any:
    return full_like(x, 1.0, dtype, name)


def assign(x: Any) -> Any:
    """A copy of a tensor, an array or a list."""
    return _C_ops.assign(x) if isinstance(x, TensorBase) else to_tensor(x)


@method
def set_value(x: Any, value: Any) -> None:
    """Overwrite the elements with those of an array or tensor of the same shape and dtype, unseen by autograd."""
    if not isinstance(x, Tensor):
        raise TypeError("set_value: a program's value has no elements; set the variable in its scope")
    source = (
        value
        if isinstance(value, Tensor)
        else tensor_from_array(_as_array(value, None if hasattr(value, "dtype") else x.dtype))
    )
    if source.meta != x.meta:
        raise ValueError(f"set_value: the value must be {x.meta}, got {source.meta}")
    copy_into(x, source)
