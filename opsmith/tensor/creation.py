"""Making tensors."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from opsmith.generated import _C_ops
from opsmith.generated.methods import clone as clone
from opsmith.generated.methods import shape as shape
from opsmith.runtime.backend import as_place, misplaced
from opsmith.runtime.core.mode import casting, handled_by, in_dynamic_mode, no_grad
from opsmith.runtime.dtypes import as_dtype, get_default_dtype
from opsmith.runtime.eager.methods import method, named
from opsmith.runtime.eager.placement import copy_to_device, move_in_place, place_of
from opsmith.runtime.ir.builder import adopt, default_main_program
from opsmith.runtime.ops.argument_types import DTypeLike, IntArray, PlaceLike, Scalar, TensorData
from opsmith.runtime.planning.copying import converted, copy_into
from opsmith.runtime.tensor import Tensor, TensorBase, tensor_from_array

__all__ = [
    "arange",
    "assign",
    "empty",
    "eye",
    "full",
    "full_like",
    "is_tensor",
    "linspace",
    "ones",
    "range",
    "to_tensor",
    "tril_indices",
    "triu_indices",
    "zeros",
]


def to_tensor(
    data: TensorData, dtype: DTypeLike | None = None, place: PlaceLike | None = None, stop_gradient: bool = True
) -> Tensor:
    """A new tensor holding a copy of `data`. Python floats get the default dtype, and Python ints int64.

    Without `place`, the copy of a tensor stays on its device, and anything else goes to the default one.
    """
    backend = data._layout.backend if place is None and isinstance(data, Tensor) else str(as_place(place))
    if place is not None and not in_dynamic_mode():
        default_main_program()._bind_to(backend, "the result of to_tensor")
    if isinstance(data, Tensor) and (dtype is None or backend == data._layout.backend != "cpu"):
        tensor = copy_to_device(data, backend)
        tensor = converted(data, as_dtype(dtype or data.dtype)) if tensor is data else tensor
    elif isinstance(data, TensorBase) and not isinstance(data, Tensor):
        tensor = _C_ops.cast(data.detach(), dtype)
    else:
        tensor = tensor_from_array(_as_array(data, dtype), backend if in_dynamic_mode() else "cpu")
    if not in_dynamic_mode() and isinstance(tensor, Tensor):
        tensor._follows = True
        tensor = _C_ops.assign(adopt(tensor))  # each run starts from the constant, whatever writes to the result
    tensor.stop_gradient = stop_gradient
    return tensor


def _as_array(data: TensorData, dtype: DTypeLike | None) -> np.ndarray[Any, Any]:
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"to_tensor: data must be rectangular: {error}") from None
    if array.dtype.kind not in "biufc" and array.dtype.name != "bfloat16":
        raise TypeError(f"to_tensor: data must hold numbers or bools, got {type(data).__name__} of {array.dtype}")
    if dtype is None and not _has_own_dtype(data):
        defaults = {"f": get_default_dtype(), "c": get_default_dtype().complex}
        dtype = defaults.get(array.dtype.kind, "int64" if array.dtype == np.int32 else None)
    if dtype is None or array.dtype == as_dtype(dtype).numpy:
        return array
    if array.dtype.kind == "c" and as_dtype(dtype).kind in ("int", "float"):
        array = array.real  # as a cast does
    with np.errstate(over="ignore", invalid="ignore"):
        return array.astype(as_dtype(dtype).numpy, copy=False)


def _has_own_dtype(data: TensorData) -> bool:
    """As in Paddle, a list of tensors keeps their dtype, and a list of NumPy's values does not."""
    first = data
    while isinstance(first, (list, tuple)) and first:
        first = first[0]
    return hasattr(data, "dtype") or isinstance(first, Tensor)


def is_tensor(x: object) -> bool:
    return isinstance(x, TensorBase)


def full(
    shape: IntArray, fill_value: Scalar | complex | str, dtype: DTypeLike | None = None, name: str | None = None
) -> Tensor:
    """A tensor filled with one value. Without `dtype`, a bool gives bool and any other number the default dtype."""
    if isinstance(fill_value, str):
        fill_value = _spelled(fill_value)
    if dtype is None:
        dtype = "bool" if isinstance(fill_value, (bool, np.bool_)) else get_default_dtype()
        if isinstance(fill_value, (complex, np.complexfloating)):
            dtype = "complex128"  # as in Paddle
    return named(_C_ops.full(shape, fill_value, dtype), name)  # type: ignore[arg-type]


def zeros(shape: IntArray, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    return full(shape, 0.0, dtype, name)


def ones(shape: IntArray, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    return full(shape, 1.0, dtype, name)


def full_like(
    x: Tensor, fill_value: Scalar | complex | str, dtype: DTypeLike | None = None, name: str | None = None
) -> Tensor:
    if isinstance(fill_value, str):
        fill_value = _spelled(fill_value)
    return named(_C_ops.full_like(x, fill_value, dtype), name)  # type: ignore[arg-type]


def _spelled(number: str) -> int | float:
    """A fill value may be text, such as "-inf"."""
    return int(number) if number.lstrip("+-").isdecimal() else float(number)


def fill_constant(
    shape: IntArray,
    dtype: DTypeLike,
    value: Scalar | complex | str,
    force_cpu: bool = False,
    out: Tensor | None = None,
    place: PlaceLike | None = None,
    name: str | None = None,
) -> Tensor:
    """`full`, under its former name and order."""
    result = full(shape, value, dtype, name)
    if force_cpu or place is not None:
        result = result.to("cpu" if force_cpu else place)
    return result if out is None else assign(result, out)


def empty(shape: IntArray, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """A tensor that is meant to be overwritten. It holds zeros, so that a run never depends on old memory."""
    return zeros(shape, dtype, name)


def arange(
    start: Scalar = 0,
    end: Scalar | None = None,
    step: Scalar = 1,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """The numbers from `start` in steps of `step`, stopping short of `end`. A lone argument is `end`.

    Without `dtype`, integers give int64, and a float among them gives the default dtype.
    """
    if end is None:
        start, end = 0, start
    if dtype is None:
        dtype = get_default_dtype() if any(map(_is_floating, (start, end, step))) else "int64"
    return named(_C_ops.arange(start, end, step, dtype), name)


def _is_floating(value: Scalar) -> bool:
    return value.is_floating_point() if isinstance(value, TensorBase) else isinstance(value, (float, np.floating))


def linspace(
    start: Scalar, stop: Scalar, num: int | Tensor, dtype: DTypeLike | None = None, name: str | None = None
) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`, both included."""
    return named(_C_ops.linspace(start, stop, num, dtype or get_default_dtype()), name)


def eye(
    num_rows: int | Tensor,
    num_columns: int | Tensor | None = None,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """A matrix with ones on its diagonal and zeros elsewhere. It is square by default."""
    columns = num_rows if num_columns is None else num_columns
    return named(_C_ops.eye(num_rows, columns, dtype or get_default_dtype()), name)


def assign(x: TensorData, output: Tensor | None = None) -> Tensor:
    """A copy of a tensor, an array or a list. It is written into `output` if that is given.

    An eager `output` of another shape takes the shape and dtype of x, on new memory. As in Paddle, Python floats give
    float64 here, and a lone number gives shape [1].
    """
    source = (
        x if isinstance(x, TensorBase) else to_tensor(np.array(x, ndmin=int(np.isscalar(x))), place=place_of(output))
    )
    if output is not None:
        is_parameter = isinstance(output, Tensor) and output.is_leaf and not output.stop_gradient
        with no_grad() if is_parameter else contextlib.nullcontext():  # it is being set, and stays a leaf
            if not (isinstance(output, Tensor) and in_dynamic_mode()) or source.shape == output.shape:
                return _C_ops.assign_out_(source, output)
            copy = _C_ops.assign(source)
        output._replace_data(copy)
        if not is_parameter:
            output._edge, output._tracked = copy._edge, copy._tracked
        return output
    return _C_ops.assign(x) if source is x else source


def create_tensor(dtype: DTypeLike, name: str | None = None, persistable: bool = False) -> Tensor:
    """A tensor that has no elements until it is given to `assign` as the output."""
    tensor = named(_C_ops.full([0], 0, dtype), name)
    tensor.persistable = persistable
    return tensor


@method
def fill_(x: Tensor, value: Scalar | complex) -> Tensor:
    """Set every element to `value`."""
    return _C_ops.fill_(x, value)  # type: ignore[arg-type]


@method
def zero_(x: Tensor) -> Tensor:
    return _C_ops.fill_(x, 0)


@method
def set_value(x: Tensor, value: TensorData) -> None:
    """Overwrite the elements with those of an array or tensor of the same shape and dtype, unseen by autograd."""
    if not isinstance(x, Tensor):
        raise TypeError("set_value: a program's value has no elements; set the variable in its scope")
    source = (
        value
        if isinstance(value, TensorBase)
        else tensor_from_array(_as_array(value, None if hasattr(value, "dtype") else x.dtype), x._layout.backend)
    )
    if source.meta != x.meta:
        raise ValueError(f"set_value: the value must be {x.meta}, got {source.meta}")
    if isinstance(source, Tensor):
        if source._layout.backend != x._layout.backend:
            raise misplaced("set_value: the value", source._layout.backend, "the tensor", x._layout.backend)
        load_into(x, source)
    else:  # a program computes it
        with no_grad():
            assign(source, x)


def load_into(target: Tensor, source: Tensor) -> None:
    """Overwrite a tensor, and give its master weight the full precision of a float32 source.

    Where the master rounds to the new value it stays, so a model and its optimizer can be loaded in either order.
    """
    source = copy_to_device(source, target._layout.backend)
    copy_into(target, source)
    master = target._master and target._master()
    if master is not None and master.shape == target.shape:
        move_in_place(master, target._layout.backend)
        with no_grad(), casting(None), handled_by(None):
            is_current = _C_ops.equal(_C_ops.cast(master, target.dtype), target)
            copy_into(master, _C_ops.where(is_current, master, _C_ops.cast(source, master.dtype)))


def range(
    start: Scalar = 0,
    end: Scalar | None = None,
    step: Scalar = 1,
    dtype: DTypeLike | None = None,
    *,
    name: str | None = None,
) -> Tensor:
    """`arange` that includes `end` if a step lands on it, in the default dtype unless another is given."""
    if end is None:
        start, end = 0, start
    if not isinstance(step, TensorBase) and step == 0:
        raise ValueError("range: step cannot be zero")
    start, end, step = (x.astype("float64") if isinstance(x, TensorBase) else float(x) for x in (start, end, step))
    count = ((end - start) / step + 1e-9) // 1  # the slack lets range(0, 0.3, 0.1) reach 0.3
    return named(_C_ops.arange(start, start + step * (count + 0.5), step, dtype or get_default_dtype()), name)


def tril_indices(row: int, col: int | None, offset: int = 0, dtype: DTypeLike = "int64") -> Tensor:
    """The rows, and under them the columns, of a matrix's elements on and below a diagonal."""
    return _C_ops.tril_indices(row, row if col is None else col, offset, dtype)


def triu_indices(row: int, col: int | None = None, offset: int = 0, dtype: DTypeLike = "int64") -> Tensor:
    """The rows, and under them the columns, of a matrix's elements on and above a diagonal."""
    return _C_ops.triu_indices(row, row if col is None else col, offset, dtype)
