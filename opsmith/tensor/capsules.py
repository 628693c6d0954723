"""DLPack capsules to and from arrays.

NumPy makes and frees the capsules, so no Python code runs in a deleter. It refuses bfloat16, which therefore
passes through it as uint16, with the type code in the capsule changed on the way. A GPU's memory passes as the
host's in the same manner, in an array that nothing reads.
"""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from opsmith.runtime.dtypes import bfloat16
from opsmith.tensor.sharing import Array, writable

CPU, CUDA = (1, 0), (2, 0)  # kDLCPU and kDLCUDA, each with its number
_UINT, _BFLOAT = 1, 4
_READ_ONLY = 1

_is_valid = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_IsValid", ctypes.pythonapi))
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Description(ctypes.Structure):
    """The start of a DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
    )


class _Versioned(ctypes.Structure):
    """The start of a DLManagedTensorVersioned."""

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


def pack(array: Array, device: tuple[int, int], **options: Any) -> Any:
    is_bfloat16 = array.dtype.name == bfloat16.name
    capsule = (array.view(np.uint16) if is_bfloat16 else array).__dlpack__(**options)
    description = _describe(capsule)[0]
    description.device_type, description.device_id = device
    if is_bfloat16:
        description.code = _BFLOAT
    return capsule


def mark_read_only(capsule: object) -> None:
    """Capsules from before DLPack 1.0 have no such flag."""
    if _is_valid(capsule, b"dltensor_versioned"):
        _Versioned.from_address(_pointer(capsule, b"dltensor_versioned")).flags |= _READ_ONLY


def device_of(capsule: object) -> tuple[int, int]:
    description = _describe(capsule)[0]
    return description.device_type, description.device_id


def unpack(capsule: object) -> Array:
    """Consume a capsule. The array is read-only only if the producer says so."""
    description, read_only = _describe(capsule)
    code, bits, device_type = description.code, description.bits, description.device_type
    if device_type == CUDA[0]:
        description.device_type = CPU[0]
    is_bfloat16 = (code, bits) == (_BFLOAT, 16)
    if is_bfloat16:
        description.code = _UINT
    try:
        array = np.from_dlpack(_Holder(capsule))
    except (BufferError, RuntimeError) as error:
        if _is_valid(capsule, b"dltensor") or _is_valid(capsule, b"dltensor_versioned"):
            description.code, description.device_type = code, device_type
        raise BufferError(
            f"from_dlpack: only real numbers and bools in host or CUDA memory can be taken: {error}"
        ) from None
    description.device_type = device_type  # for the producer's deleter
    if is_bfloat16:
        array = array.view(bfloat16.numpy)
    # NumPy also calls read-only whatever comes from before DLPack 1.0, which had no such flag.
    return array if read_only or array.flags.writeable or not array.size else writable(array)


def _describe(capsule: object) -> tuple[_Description, bool]:
    if _is_valid(capsule, b"dltensor"):
        return _Description.from_address(_pointer(capsule, b"dltensor")), False
    if _is_valid(capsule, b"dltensor_versioned"):
        managed = _Versioned.from_address(_pointer(capsule, b"dltensor_versioned"))
        if managed.major != 1:
            raise BufferError(f"from_dlpack: DLPack {managed.major}.{managed.minor} is newer than the 1.x read here")
        return managed.tensor, bool(managed.flags & _READ_ONLY)
    if type(capsule).__name__ == "PyCapsule":
        raise ValueError("from_dlpack: this capsule holds no DLPack tensor; one can be consumed only once")
    raise TypeError(f"from_dlpack: expected an object with __dlpack__, or a capsule, got {type(capsule).__name__}")
