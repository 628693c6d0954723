"""NumPy's rules for mixing dtypes, in which a Python number adapts to the arrays that it meets."""

from __future__ import annotations

import numpy as np

from opsmith.arraywise.array import Array, TracedNumber, as_array
from opsmith.arraywise.terms import NumpyDType, Term, supported


def type_of(value: object) -> type | NumpyDType:
    """`int`, `float` or `complex` for a Python number, and else the dtype."""
    kind = value.python_type if isinstance(value, TracedNumber) else type(value)
    if kind in (int, float, complex):
        return kind
    return value.dtype if isinstance(value, (np.ndarray, np.generic)) else as_array(value).dtype


def common_dtype(*values: object) -> NumpyDType:
    kinds = [type_of(value) for value in values]
    return np.result_type(*(kind() if isinstance(kind, type) else kind for kind in kinds))


def converted(value: object, dtype: NumpyDType) -> Array:
    """As in NumPy, a Python integer that does not fit is an OverflowError."""
    supported(dtype)
    if type(value) in (bool, int, float, complex) or isinstance(value, (np.ndarray, np.generic)):
        return Array(Term.constant(np.asarray(value, dtype)))
    return as_array(value).to(dtype)


def promoted(*values: object) -> list[Array]:
    dtype = common_dtype(*values)
    return [converted(value, dtype) for value in values]


def floating(value: object) -> Array:
    """Integers and bools become float64."""
    x = as_array(value)
    return x if x.is_inexact else x.to(np.float64)


def known_number(x: Array) -> float | None:
    """The value of a real 0-d constant."""
    stored = x.term.stored
    return None if stored is None or stored.ndim or stored.imag else float(stored.real)
