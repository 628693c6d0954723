"""Compares the results of two ways to compute one thing."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from opsmith.runtime.dtypes import DType, as_dtype
from opsmith.testing.verdicts import Check, Fault

Array = np.ndarray[Any, Any]
# Each is a share of the largest magnitude in the result, since a sum that cancels has no relative accuracy.
_TOLERANCES = {"float64": 1e-9, "float32": 2e-4, "float16": 1e-2, "bfloat16": 6e-2}


def element(name: str, index: Any) -> str:
    return f"{name}{[int(i) for i in index]}" if len(index) else name


def is_finite(results: Mapping[str, Array]) -> bool:
    return all(np.isfinite(array.astype(np.float64)).all() for array in results.values())


def require_same(
    check: Check, found: Mapping[str, Array], expected: Mapping[str, Array], ways: tuple[str, str], dtype: DType
) -> None:
    """`ways` says how each was computed, and `dtype` is the precision that it was computed in."""
    for name in expected:
        if name not in found:
            raise Fault(check, f"there is no {name} {ways[0]}, but there is {ways[1]}")
        a, b = found[name], expected[name]
        if (a.shape, a.dtype) != (b.shape, b.dtype):
            metas = [f"{array.dtype}{list(array.shape)} {way}" for array, way in zip((a, b), ways, strict=True)]
            raise Fault(check, f"{name} is {metas[0]}, but {metas[1]}")
        differs = a != b
        if as_dtype(b.dtype).kind == "float":
            share = max(_TOLERANCES[b.dtype.name], _TOLERANCES.get(dtype, 0))
            a, b = a.astype(np.float64), b.astype(np.float64)
            scale = np.abs(b[np.isfinite(b)]).max(initial=0)
            differs = ~np.isclose(a, b, rtol=0, atol=share * (scale + 0.01), equal_nan=True)
        if differs.any():
            at = tuple(np.argwhere(differs)[0])
            count = f"{differs.sum()} of {differs.size} elements differ"
            raise Fault(check, f"{element(name, at)} is {a[at]:.7g} {ways[0]}, but {b[at]:.7g} {ways[1]} ({count})")


def require_written(first: Mapping[str, Array], second: Mapping[str, Array]) -> None:
    """Given two runs whose new memory started with different bytes."""
    for name, a in first.items():
        b = second.get(name)
        if b is None or a.shape != b.shape:
            raise Fault(Check.WRITTEN, f"the shape of {name} depends on memory that was never written")
        differs = a.view(f"u{a.itemsize}") != b.view(f"u{b.itemsize}")
        if differs.any():
            where = f"{element(name, np.argwhere(differs)[0])} ({differs.sum()} of {differs.size} elements)"
            advice = "outputs and scratch start undefined, so check the loop, and what infer_meta gives"
            raise Fault(Check.WRITTEN, f"{where} is never written, or is computed from memory that was not; {advice}")
