"""Element types, and how two of them combine."""

from __future__ import annotations

import functools
from typing import Any, Literal

import numpy as np

Kind = Literal["bool", "int", "float", "complex"]
_BY_NAME: dict[str, DType] = {}


class DType(str):
    """An element type. It equals its name, so `x.dtype == "float32"` holds."""

    name: str
    kind: Kind
    itemsize: int
    is_complex: bool
    is_inexact: bool  # a float or a complex type, which are those that have gradients

    def __new__(cls, name: str, kind: Kind, itemsize: int) -> DType:
        self = super().__new__(cls, name)
        self.name, self.kind, self.itemsize = name, kind, itemsize
        self.is_complex, self.is_inexact = kind == "complex", kind in ("float", "complex")
        _BY_NAME[name] = self
        return self

    @functools.cached_property
    def numpy(self) -> np.dtype[Any]:
        if self is not bfloat16:
            return np.dtype(self.name)
        import ml_dtypes  # it can take longer to import than all the rest of a start

        found: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        _BY_NUMPY[found] = self
        return found

    @property
    def is_half(self) -> bool:
        return self.kind == "float" and self.itemsize == 2

    @property
    def compute(self) -> DType:
        """The type that kernels see: half precision is for storage only."""
        return float32 if self.is_half else self

    @property
    def real(self) -> DType:
        """The type of a complex number's parts. Any other type is its own."""
        return float32 if self is complex64 else float64 if self is complex128 else self

    @property
    def complex(self) -> DType:
        """The complex type of this precision: complex128 for float64, and complex64 for the other real types."""
        return complex128 if self.real is float64 else complex64

    def __repr__(self) -> str:
        return f"opsmith.{self.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)


bool_ = DType("bool", "bool", 1)
uint8 = DType("uint8", "int", 1)
int8 = DType("int8", "int", 1)
int16 = DType("int16", "int", 2)
int32 = DType("int32", "int", 4)
int64 = DType("int64", "int", 8)
float16 = DType("float16", "float", 2)
bfloat16 = DType("bfloat16", "float", 2)
float32 = DType("float32", "float", 4)
float64 = DType("float64", "float", 8)
complex64 = DType("complex64", "complex", 8)
complex128 = DType("complex128", "complex", 16)

FLOATS = (float16, bfloat16, float32, float64)
INTEGERS = (uint8, int8, int16, int32, int64)
NUMBERS = (*FLOATS, *INTEGERS)
ALL_DTYPES = (*NUMBERS, bool_)  # all the real ones
COMPLEX = (complex64, complex128)
INEXACT = (*FLOATS, *COMPLEX)
ANY_DTYPE = (*ALL_DTYPES, *COMPLEX)

_BY_NUMPY = {dtype.numpy: dtype for dtype in ANY_DTYPE if dtype is not bfloat16}
_KIND_RANK = {"bool": 0, "int": 1, "float": 2, "complex": 3}
_default = float32


def as_dtype(value: object) -> DType:
    """The DType for an opsmith dtype, a NumPy dtype or scalar type, or a name."""
    found = None
    if isinstance(value, str):
        found = _BY_NAME.get(value)
    elif isinstance(value, np.dtype):
        found = _BY_NUMPY.get(value) or _rare(value)
    elif isinstance(value, type) and issubclass(value, (np.generic, bool, int, float, complex)):
        found = _BY_NUMPY.get(np.dtype(value)) or _rare(np.dtype(value))
    if found is None:
        raise TypeError(f"{value!r} is not a supported dtype; use one of {', '.join(ANY_DTYPE)}")
    return found


def _rare(value: np.dtype[Any]) -> DType | None:
    if value.name == bfloat16.name and value == bfloat16.numpy:
        return bfloat16
    return _BY_NUMPY.get(value.newbyteorder())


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
    """Whether `a` is of a higher kind than `b`, in the order bool, int, float, complex."""
    return _KIND_RANK[a.kind] > _KIND_RANK[b.kind]


def only_rounds(source: DType, target: DType) -> bool:
    """Whether a conversion changes no more than the precision, so that a result may be written in place."""
    return source is target or (source.is_inexact and source.kind == target.kind)


def wider(a: DType, b: DType) -> DType:
    """The narrowest dtype of the higher kind that covers both."""
    if a is b:
        return a
    if a.is_complex or b.is_complex:
        return wider(a.real, b.real).complex
    if a.kind != b.kind:
        return a if outranks(a, b) else b
    if a.itemsize == b.itemsize:
        return float32 if a.kind == "float" else int16
    return a if a.itemsize > b.itemsize else b
