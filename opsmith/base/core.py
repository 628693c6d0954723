"""What Paddle programs take from its compiled core."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from opsmith.device import cuda
from opsmith.device.vendors import (
    get_all_custom_device_type,
    is_compiled_with_cinn,
    is_compiled_with_custom_device,
    is_compiled_with_ipu,
    is_compiled_with_rocm,
    is_compiled_with_xpu,
)
from opsmith.runtime import dtypes
from opsmith.runtime.backend import CPUPlace, CUDAPlace, Place, as_place
from opsmith.runtime.ir.execution.scope import Scope
from opsmith.runtime.ops.argument_types import Array, PlaceLike
from opsmith.runtime.tensor import Tensor

__all__ = [
    "CPUPlace",
    "CUDAPlace",
    "DataType",
    "DenseTensor",
    "Place",
    "Scope",
    "VarDesc",
    "eager",
    "get_all_custom_device_type",
    "get_cuda_device_count",
    "get_low_precision_op_list",
    "is_bfloat16_supported",
    "is_compiled_with_cinn",
    "is_compiled_with_cuda",
    "is_compiled_with_custom_device",
    "is_compiled_with_ipu",
    "is_compiled_with_rocm",
    "is_compiled_with_xpu",
    "is_float16_supported",
    "supports_bfloat16",
]


class _OfDTypes(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, dtypes.DType)


class DataType(metaclass=_OfDTypes):
    """The dtypes, as Paddle's IR names them. Each is an instance."""

    BOOL, UINT8 = dtypes.bool_, dtypes.uint8
    INT8, INT16, INT32, INT64 = dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64
    BFLOAT16, FLOAT16, FLOAT32, FLOAT64 = dtypes.bfloat16, dtypes.float16, dtypes.float32, dtypes.float64
    COMPLEX64, COMPLEX128 = dtypes.complex64, dtypes.complex128


class VarDesc:
    class VarType:
        """The dtypes, as Paddle's older IR names them."""

        BOOL, UINT8 = dtypes.bool_, dtypes.uint8
        INT8, INT16, INT32, INT64 = dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64
        BF16, FP16, FP32, FP64 = dtypes.bfloat16, dtypes.float16, dtypes.float32, dtypes.float64
        COMPLEX64, COMPLEX128 = dtypes.complex64, dtypes.complex128
        DENSE_TENSOR, LOD_TENSOR, SELECTED_ROWS = "DENSE_TENSOR", "DENSE_TENSOR", "SELECTED_ROWS"  # of `Tensor.type`


class DenseTensor:
    """An array to feed to a program. Ops do not take one."""

    def __init__(self) -> None:
        self._array: Array = np.empty(0, np.float32)
        self._lengths: list[list[int]] = []

    def set(self, array: ArrayLike, place: PlaceLike) -> None:
        """Keep a copy on the host, from which an Executor takes it to its own place."""
        as_place(place)
        self._array = np.array(array)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def set_recursive_sequence_lengths(self, recursive_sequence_lengths: Sequence[Sequence[int]]) -> None:
        self._lengths = [list(level) for level in recursive_sequence_lengths]

    def recursive_sequence_lengths(self) -> list[list[int]]:
        return [list(level) for level in self._lengths]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype, copy=copy)


eager = SimpleNamespace(Tensor=Tensor)
get_cuda_device_count = cuda.device_count


def is_compiled_with_cuda() -> bool:
    """Whether there is a GPU to use, which is what Paddle's tests mean when they ask this."""
    return cuda.device_count() > 0


def is_float16_supported(place: PlaceLike | None = None) -> bool:
    """Both kinds of half precision work on every device."""
    as_place(place)
    return True


is_bfloat16_supported = supports_bfloat16 = is_float16_supported


def get_low_precision_op_list() -> dict[str, str]:
    """This thread's latest operator statistics: for each op, its calls as "float16,bfloat16,float32,other"."""
    from opsmith.amp.debugging.statistics import latest

    return {name: ",".join(map(str, counts)) for name, counts in latest.counts.rows.items()}
