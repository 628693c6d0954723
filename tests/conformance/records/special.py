"""Special functions against SciPy's, and the rarer distributions. tests/maths has their tails and statistics."""

import numpy as np
from scipy import special

from tests.conformance.kit import NONZERO, POSITIVE, PROBABILITY, UNIT, Domain, N, T, case, given, record

TWO = {"dtypes": ("float32", "float64"), "sizes": (0, 17, 300)}
BETWEEN_POLES = Domain(-2.8, 4, avoid=(-2, -1, 0))

record("lgamma", lambda x: special.gammaln(x), case(T(N, domain=BETWEEN_POLES)), **TWO)
record("gammaln", lambda x: special.gammaln(x), case(T(N, domain=POSITIVE)), **TWO)
record("digamma", lambda x: special.psi(x), case(T(N, domain=BETWEEN_POLES)), tolerance=4, **TWO)
record("polygamma", lambda x, n: special.polygamma(n, x), *(case(T(N, domain=POSITIVE), n) for n in (1, 0, 3)), **TWO)
record("multigammaln", lambda x, p: special.multigammaln(x, p), case(T(N, domain=Domain(1.5, 4)), 3), **TWO)
for name in ("gammainc", "gammaincc"):
    arguments = case(T(N, domain=POSITIVE, grad=False), T(2, N, domain=POSITIVE))
    record(name, getattr(special, name), arguments, second_order=False, **TWO)
record("erfinv", lambda x: special.erfinv(x), case(T(N, domain=UNIT)), **TWO)
for name in ("i0", "i0e", "i1", "i1e"):
    record(name, getattr(special, name), case(T(N, domain=NONZERO)), case(given([-25.0, 19.5])), **TWO)
record("sinc", lambda x: np.sinc(x), case(T(N)), case(given([0.0, 0.02, -0.04])), **TWO)

record("exponential_", None, case(T(N), 2.0), check=lambda out: (out >= 0).all(), **TWO)
record("poisson", None, case(T(N, domain=Domain(0, 30))), check=lambda out: (out == abs(out.round())).all(), **TWO)
record(
    "binomial",
    None,
    case(given([[0], [7], [900]], dtype="int64"), T(N, domain=PROBABILITY)),
    check=lambda out, count: ((out >= 0) & (out <= count)).all(),
    out_dtype="int64",
    **TWO,
)
record("standard_gamma", None, case(T(N, domain=POSITIVE)), check=lambda out: (out > 0).all(), **TWO)
record("dirichlet", None, case(T(N, 3, domain=POSITIVE)), check=lambda out: np.allclose(out.sum(-1), 1), **TWO)
