"""Compares the results of two ways to compute one thing."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from opsmith.runtime.dtypes import DType
from opsmith.testing.verdicts import Check, Fault

Array = np.ndarray[Any, Any]
# Each is a share of the largest magnitude in the result, since a sum that cancels has no relative accuracy.
_TOLERANCES = {"float64": 1e-9, "float32": 2e-4, "float16": 1e-2, "bfloat16": 6e-2}
_TOLERANCES |= {"complex128": _TOLERANCES["float64"], "complex64": _TOLERANCES["float32"]}


def element(name: str, index: Any) -> str:
    return f"{name}{[int(i) for i in index]}" if len(index) else name


def is_float(array: Array) -> bool:
    """Complex numbers count."""
    return bool(array.dtype.kind in "fc" or array.dtype.name == "bfloat16")


def widened(array: Array) -> Array:
    """A copy, in float64 or complex128 if it holds floats."""
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64 if is_float(array) else array.dtype)


def is_finite(results: Mapping[str, Array]) -> bool:
    return all(np.isfinite(widened(array)).all() for array in results.values())


def require_close(
    check: Check, name: str, found: Array, expected: Array, ways: tuple[str, str], *, rtol: float = 0, atol: float = 0
) -> None:
    """Floats agree within the tolerances, and others exactly. `ways` says how each of the two was computed."""
    if found.shape != expected.shape:
        raise Fault(check, f"{name} has shape {list(found.shape)} {ways[0]}, but {list(expected.shape)} {ways[1]}")
    a, b = widened(found), widened(expected)
    with np.errstate(all="ignore"):
        differs = ~np.isclose(a, b, rtol, atol, equal_nan=True) if is_float(a) else a != b
    if differs.any():
        at = tuple(np.argwhere(differs)[0])
        count = f"{differs.sum()} of {differs.size} elements differ"
        shown = [f"{a[at]:.7g}", f"{b[at]:.7g}"]
        if shown[0] == shown[1]:
            shown = [str(a[at]), str(b[at])]
        raise Fault(check, f"{element(name, at)} is {shown[0]} {ways[0]}, but {shown[1]} {ways[1]} ({count})")


def require_same(
    check: Check, found: Mapping[str, Array], expected: Mapping[str, Array], ways: tuple[str, str], dtype: DType
) -> None:
    """The same results, with the same dtypes. `dtype` is the precision that they were computed in."""
    for name in expected:
        if name not in found:
            raise Fault(check, f"there is no {name} {ways[0]}, but there is {ways[1]}")
        a, b = found[name], expected[name]
        if (a.shape, a.dtype) != (b.shape, b.dtype):
            metas = [f"{array.dtype}{list(array.shape)} {way}" for array, way in zip((a, b), ways, strict=True)]
            raise Fault(check, f"{name} is {metas[0]}, but {metas[1]}")
        require_close(check, name, a, b, ways, atol=rounding_allowance(b, dtype))


def rounding_allowance(expected: Array, dtype: DType) -> float:
    """How far rounding may move an element of a result that was computed in `dtype`."""
    share = max(_TOLERANCES.get(expected.dtype.name, 0), _TOLERANCES.get(dtype, 0))
    values = expected.astype(np.complex128 if expected.dtype.kind == "c" else np.float64)
    return share * (float(np.abs(values[np.isfinite(values)]).max(initial=0)) + 0.01)


def require_written(first: Mapping[str, Array], second: Mapping[str, Array]) -> None:
    """Given two runs whose new memory started with different bytes."""
    for name, a in first.items():
        b = second.get(name)
        if b is None or a.shape != b.shape:
            raise Fault(Check.WRITTEN, f"the shape of {name} depends on memory that was never written")
        differs = a.view(f"V{a.itemsize}") != b.view(f"V{b.itemsize}")
        if differs.any():
            where = f"{element(name, np.argwhere(differs)[0])} ({differs.sum()} of {differs.size} elements)"
            advice = "outputs and scratch start undefined, so check the loop, and what infer_meta gives"
            raise Fault(Check.WRITTEN, f"{where} is never written, or is computed from memory that was not; {advice}")
