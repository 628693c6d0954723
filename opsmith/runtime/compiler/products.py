"""`@` and `numpy.dot` of vectors and matrices in a kernel. Numba's own call SciPy's BLAS, and take only floats."""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith.runtime.compiler.intrinsics import Intrinsic, numba, types

Array = np.ndarray[Any, Any]


def _zero_definition(typing: Any, a: Any, b: Any) -> Any:
    if not all(isinstance(x, types.Array) and x.ndim in (1, 2) for x in (a, b)):
        raise numba.TypingError(f"a product takes vectors and matrices, got {a} and {b}")
    kind = numba.from_dtype(np.result_type(*(numba.np.numpy_support.as_dtype(x.dtype) for x in (a, b))))
    return kind(a, b), lambda context, *_: context.get_constant(kind, 0)


def _add_product_definition(typing: Any, total: Any, x: Any, y: Any) -> Any:
    kind = types.float64 if any(isinstance(t, types.Float) for t in (total, x, y)) else types.int64

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        if kind == types.int64:
            return builder.add(values[0], builder.mul(*values[1:]))
        flags = ["reassoc", "contract"]  # so that the sum vectorises
        return builder.fadd(values[0], builder.fmul(*values[1:], flags=flags), flags=flags)

    return kind(kind, kind, kind), emit


def _like_definition(typing: Any, model: Any, value: Any) -> Any:
    return model(model, model), lambda context, builder, _, values: values[1]


_zero = Intrinsic(_zero_definition, lambda a, b: np.result_type(a, b).type(0))  # of the product's dtype
_add_product = Intrinsic(_add_product_definition, lambda total, x, y: total + x.item() * y.item())
_like = Intrinsic(_like_definition, lambda model, value: np.asarray(value).astype(model.dtype)[()])


def _inner(a: Array, b: Array) -> Any:
    total = 0
    for k in range(len(a)):
        total = _add_product(total, a[k], b[k])
    return _like(_zero(a, b), total)


def _combine_rows(weights: Array, rows: Array, out: Array) -> None:
    sums = np.zeros(len(out), type(_add_product(0, _zero(weights, rows), _zero(weights, rows))))
    for k in range(len(weights)):
        weight, row = weights[k], rows[k]
        for j in range(len(sums)):
            sums[j] = _add_product(sums[j], weight, row[j])
    for j in range(len(sums)):
        out[j] = sums[j]


def product(a: Array, b: Array) -> Any:
    """Sums are made in 64 bits and rounded once. Numba compiles only the branch for the operands' ranks."""
    zero = _zero(a, b)
    if a.shape[-1] != b.shape[0]:
        raise ValueError(f"the inner sizes of a product differ: {a.shape[-1]} and {b.shape[0]}")
    if a.ndim == 1:
        if b.ndim == 1:
            return _inner(a, b)
        row = np.empty(b.shape[1], type(zero))
        _combine_rows(a, b, row)
        return row
    if b.ndim == 1:
        column = np.empty(len(a), type(zero))
        for i in range(len(a)):
            column[i] = _inner(a[i], b)
        return column
    matrix = np.empty((len(a), b.shape[1]), type(zero))
    for i in range(len(a)):
        _combine_rows(a[i], b, matrix[i])
    return matrix


def product_into(a: Array, b: Array, out: Array) -> Array:
    result = product(a, b)
    if result.shape != out.shape:
        raise ValueError("out does not have the shape of the product")
    out[...] = result
    return out


def flat_product(a: Array, b: Array) -> Any:
    return product(a.ravel(), b.ravel())
