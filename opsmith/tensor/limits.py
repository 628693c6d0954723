"""Constants, and the ranges of dtypes."""

from __future__ import annotations

import importlib
from math import e, inf, nan, pi

import numpy as np

from opsmith.runtime.dtypes import DType, as_dtype, bfloat16
from opsmith.runtime.ops.argument_types import DTypeLike

__all__ = ["e", "finfo", "iinfo", "inf", "nan", "newaxis", "pi"]

newaxis = None


def _of_kind(caller: str, dtype: DTypeLike, kind: str) -> DType:
    found = as_dtype(dtype)
    if found.kind != kind:
        raise ValueError(f"{caller}: dtype must be of the kind {kind}, got {found}")
    return found


class finfo:
    """The limits of a floating-point dtype, or of a complex one's parts, as Python numbers."""

    def __init__(self, dtype: DTypeLike) -> None:
        self.dtype = _of_kind("finfo", as_dtype(dtype).real, "float")
        library = importlib.import_module("ml_dtypes") if self.dtype is bfloat16 else np
        limits = library.finfo(self.dtype.numpy)
        self.bits, self.min, self.max = int(limits.bits), float(limits.min), float(limits.max)
        self.eps, self.resolution = float(limits.eps), float(limits.resolution)
        self.tiny = self.smallest_normal = float(limits.smallest_normal)


class iinfo:
    """The limits of an integer dtype."""

    def __init__(self, dtype: DTypeLike) -> None:
        self.dtype = _of_kind("iinfo", dtype, "int")
        limits = np.iinfo(self.dtype.numpy)
        self.bits, self.min, self.max = limits.bits, limits.min, limits.max
