"""DLPack capsules to and from arrays, and regions of a GPU's memory.

NumPy makes and frees the capsules, so no Python code runs in a deleter. It refuses bfloat16, which therefore
passes through it as uint16, with the type code in the capsule changed on the way. No array ever points at a GPU's
memory, since printing one would end the process: NumPy sees a stand-in of one element in the host's.
"""

from __future__ import annotations

import ctypes
from typing import Any, NamedTuple

import numpy as np

from opsmith.runtime.core.meta import Shape, dense_strides
from opsmith.runtime.dtypes import bfloat16
from opsmith.runtime.tensor import Tensor
from opsmith.tensor.sharing import Array, writable

CPU, CUDA = (1, 0), (2, 0)  # kDLCPU and kDLCUDA, each with its number
_UINT, _BFLOAT = 1, 4
READ_ONLY, IS_COPIED = 1, 2  # the flags of a capsule
_STAND_IN = np.zeros(2, np.uint64)  # room for one element of any dtype

_is_valid = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_IsValid", ctypes.pythonapi))
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Description(ctypes.Structure):
    """A DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    """A DLManagedTensorVersioned."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Description),
    )


class _Holder:
    """NumPy takes a capsule only from an object that offers one."""

    def __init__(self, capsule: object) -> None:
        self.capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self.capsule


class Region(NamedTuple):
    """Another library's array on a GPU. `stand_in` keeps it alive, and has its dtype and its right to write."""

    address: int
    shape: Shape
    strides: Shape  # in elements
    stand_in: Array


def pack(array: Array, **options: Any) -> Any:
    is_bfloat16 = array.dtype.name == bfloat16.name
    capsule = (array.view(np.uint16) if is_bfloat16 else array).__dlpack__(**options)
    if is_bfloat16:
        _describe(capsule)[0].code = _BFLOAT
    return capsule


def pack_from_gpu(tensor: Tensor, loan: object, max_version: tuple[int, int] | None) -> object:
    """A capsule on the tensor's memory, which keeps `loan` alive."""
    stand_in = np.ndarray(tensor.shape, tensor.dtype.numpy, _STAND_IN, strides=(0,) * tensor.ndim)
    capsule = pack(writable(stand_in, loan), max_version=max_version, copy=False)
    description = _describe(capsule)[0]
    description.data, description.byte_offset = tensor._address, 0
    description.device_type, description.device_id = CUDA
    if description.strides:  # NumPy may leave them out for one element or none
        for axis, stride in enumerate(tensor._layout.strides):
            description.strides[axis] = stride
    return capsule


def set_flag(capsule: object, flag: int) -> None:
    """Capsules from before DLPack 1.0 have no flags."""
    if _is_valid(capsule, b"dltensor_versioned"):
        _Versioned.from_address(_pointer(capsule, b"dltensor_versioned")).flags |= flag


def device_of(capsule: object) -> tuple[int, int]:
    description = _describe(capsule)[0]
    return description.device_type, description.device_id


def unpack(capsule: object) -> Array:
    """Consume a capsule of the host's memory. The array is read-only only if the producer says so."""
    description, read_only = _describe(capsule)
    code = description.code
    is_bfloat16 = (code, description.bits) == (_BFLOAT, 16)
    if is_bfloat16:
        description.code = _UINT
    try:
        array = np.from_dlpack(_Holder(capsule))
    except (BufferError, RuntimeError) as error:
        if _is_unused(capsule):
            description.code = code
        raise BufferError(
            f"from_dlpack: only real numbers and bools in host or CUDA memory can be taken: {error}"
        ) from None
    if is_bfloat16:
        array = array.view(bfloat16.numpy)
    # NumPy also calls read-only whatever comes from before DLPack 1.0, which had no such flag.
    return array if read_only or array.flags.writeable or not array.size else writable(array)


def unpack_from_gpu(capsule: object) -> Region:
    """Consume a capsule of a GPU's memory."""
    description = _describe(capsule)[0]
    original = _Description.from_buffer_copy(description)
    shape = tuple(original.shape[axis] for axis in range(original.ndim))
    strides = tuple(original.strides[: original.ndim]) if original.strides else dense_strides(shape)
    description.data, description.byte_offset, description.ndim = _STAND_IN.ctypes.data, 0, 0
    description.device_type = CPU[0]
    stand_in = None
    try:
        stand_in = unpack(capsule)
    finally:
        if stand_in is not None or _is_unused(capsule):  # the producer's deleter may read it
            ctypes.pointer(description)[0] = original
    return Region((original.data or 0) + original.byte_offset, shape, strides, stand_in)


def _is_unused(capsule: object) -> bool:
    return bool(_is_valid(capsule, b"dltensor") or _is_valid(capsule, b"dltensor_versioned"))


def _describe(capsule: object) -> tuple[_Description, bool]:
    if _is_valid(capsule, b"dltensor"):
        return _Description.from_address(_pointer(capsule, b"dltensor")), False
    if _is_valid(capsule, b"dltensor_versioned"):
        managed = _Versioned.from_address(_pointer(capsule, b"dltensor_versioned"))
        if managed.major != 1:
            raise BufferError(f"from_dlpack: DLPack {managed.major}.{managed.minor} is newer than the 1.x read here")
        return managed.tensor, bool(managed.flags & READ_ONLY)
    if type(capsule).__name__ == "PyCapsule":
        raise ValueError("from_dlpack: this capsule holds no DLPack tensor; one can be consumed only once")
    raise TypeError(f"from_dlpack: expected an object with __dlpack__, or a capsule, got {type(capsule).__name__}")
