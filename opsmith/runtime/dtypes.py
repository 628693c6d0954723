"""Element types, and how two of them combine."""

from __future__ import annotations

from typing import Any, Literal

import ml_dtypes
import numpy as np

Kind = Literal["bool", "int", "float"]
_BY_NAME: dict[str, DType] = {}


class DType(str):
    """An element type. It equals its name, so `x.dtype == "float32"` holds."""

    name: str
    kind: Kind
    numpy: np.dtype[Any]
    itemsize: int

    def __new__(cls, name: str, kind: Kind, scalar_type: type) -> DType:
        self = super().__new__(cls, name)
        self.name, self.kind = name, kind
        self.numpy = np.dtype(scalar_type)
        self.itemsize = self.numpy.itemsize
        _BY_NAME[name] = self
        return self

    @property
    def is_half(self) -> bool:
        return self.kind == "float" and self.itemsize == 2

    @property
    def compute(self) -> DType:
        """The type that kernels see: half precision is for storage only."""
        return float32 if self.is_half else self

    def __repr__(self) -> str:
        return f"opsmith.{self.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)


bool_ = DType("bool", "bool", np.bool_)
uint8 = DType("uint8", "int", np.uint8)
int8 = DType("int8", "int", np.int8)
int16 = DType("int16", "int", np.int16)
int32 = DType("int32", "int", np.int32)
int64 = DType("int64", "int", np.int64)
float16 = DType("float16", "float", np.float16)
bfloat16 = DType("bfloat16", "float", ml_dtypes.bfloat16)
float32 = DType("float32", "float", np.float32)
float64 = DType("float64", "float", np.float64)

FLOATS = (float16, bfloat16, float32, float64)
INTEGERS = (uint8, int8, int16, int32, int64)
NUMBERS = (*FLOATS, *INTEGERS)
ALL_DTYPES = (*NUMBERS, bool_)

_BY_NUMPY = {dtype.numpy: dtype for dtype in ALL_DTYPES}
_KIND_RANK = {"bool": 0, "int": 1, "float": 2}
_default = float32


def as_dtype(value: object) -> DType:
    """The DType for an opsmith dtype, a NumPy dtype or scalar type, or a name."""
    found = None
    if isinstance(value, str):
        found = _BY_NAME.get(value)
    elif isinstance(value, np.dtype):
        found = _BY_NUMPY.get(value) or _BY_NUMPY.get(value.newbyteorder())
    elif isinstance(value, type) and issubclass(value, (np.generic, bool, int, float)):
        found = _BY_NUMPY.get(np.dtype(value))
    if found is None:
        raise TypeError(f"{value!r} is not a supported dtype; use one of {', '.join(ALL_DTYPES)}")
    return found


def get_default_dtype() -> DType:
    """The dtype of new floating-point tensors and parameters."""
    return _default


def set_default_dtype(d: object) -> None:
    """Choose the dtype of new floating-point tensors and parameters."""
    global _default
    dtype = as_dtype(d)
    if dtype.kind != "float":
        raise TypeError(f"the default dtype must be a floating-point one, got {dtype}")
    _default = dtype


def outranks(a: DType, b: DType) -> bool:
    """Whether `a` is of a higher kind than `b`, in the order bool, int, float."""
    return _KIND_RANK[a.kind] > _KIND_RANK[b.kind]


def wider(a: DType, b: DType) -> DType:
    """The narrowest dtype of the higher kind that covers both."""
    if a is b:
        return a
    if a.kind != b.kind:
        return a if outranks(a, b) else b
    if a.itemsize == b.itemsize:
        return float32 if a.kind == "float" else int16
    return a if a.itemsize > b.itemsize else b
