"""Making complex numbers and taking them apart."""

import numpy as np

from tests.conformance.kit import NONZERO, N, T, case, given, record

_REAL, _COMPLEX = ("float32", "float64"), ("complex64", "complex128")
_EITHER = case(T(N, 3)).only(*_COMPLEX), case(T()).only(*_COMPLEX), case(T(4)).only(*_REAL)

record("complex", lambda real, imag: real + 1j * imag, case(T(N, 3), T(3)), case(T(), T()), sizes=(0, 17))
record("real", lambda x: x.real, *_EITHER, dtypes=(*_REAL, *_COMPLEX), sizes=(0, 17))
record("imag", lambda x: x.imag, *_EITHER, dtypes=(*_REAL, *_COMPLEX), sizes=(0, 17))
record("conj", np.conj, *_EITHER, dtypes=(*_REAL, *_COMPLEX), sizes=(0, 17))
record(
    "angle",
    lambda x: np.angle(x),
    case(T(N, 3, domain=NONZERO)).only(*_COMPLEX),
    case(T(4, domain=NONZERO)).only(*_REAL),
    case(given([0, -1, complex(-1, -0.0), complex(-0.0, 0.0), 1j, np.nan])).only(*_COMPLEX).no_grad(),
    dtypes=(*_REAL, *_COMPLEX),
    sizes=(0, 17),
)
record("as_complex", lambda x: x[..., 0] + 1j * x[..., 1], case(T(N, 3, 2)), case(T(2)), sizes=(0, 17))
record("as_real", lambda x: np.stack([x.real, x.imag], -1), case(T(N, 3)), case(T()), sizes=(0, 17))
