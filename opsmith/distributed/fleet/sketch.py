"""A small summary of a tensor, by which a second run of a function is seen to compute what the first did."""

from __future__ import annotations

import functools

import numpy as np

from opsmith import _C_ops
from opsmith.runtime.core.mode import casting, no_grad, watched_by
from opsmith.runtime.dtypes import DType, float32, float64
from opsmith.runtime.tensor import Tensor, tensor_from_array

_WIDTH = 1024  # elements for each number that is kept
# By the size of a float. A traced function with free axes may add in another order at a later run.
_ROUNDING = {2: 2e-2, 4: 1e-4, 8: 1e-10}


class Sketch:
    """The products of runs of the elements with fixed random weights, and the elements that are left over."""

    def __init__(self, tensor: Tensor) -> None:
        self._meta, dtype = tensor.meta, tensor.dtype.real
        self._tolerance = _ROUNDING[dtype.itemsize] if dtype.is_inexact else 0.0
        with no_grad(), casting(None), watched_by(()):
            flat = (_C_ops.as_real(tensor) if tensor.is_complex() else tensor).reshape([-1])
            flat = flat.astype(float64 if dtype == "float64" or dtype == "int64" else float32)
            whole = flat.size // _WIDTH * _WIDTH
            self._parts = [flat[whole:].clone()] if whole < flat.size else []
            if whole:
                weights = _weights(flat.dtype, flat._layout.backend)
                self._parts.append(_C_ops.matmul(flat[:whole].reshape([-1, _WIDTH]), weights))

    def matches(self, other: Sketch) -> bool:
        return self._meta == other._meta and all(map(self._are_close, self._parts, other._parts))

    def _are_close(self, first: Tensor, second: Tensor) -> bool:
        a, b = first.numpy(), second.numpy()
        if a.tobytes() == b.tobytes():
            return True
        largest = np.abs(a[np.isfinite(a)]).max(initial=0)
        return np.allclose(a, b, rtol=0, atol=self._tolerance * largest, equal_nan=True)


@functools.cache
def _weights(dtype: DType, backend: str) -> Tensor:
    return tensor_from_array(np.random.default_rng(0).standard_normal(_WIDTH).astype(dtype.numpy), backend)
