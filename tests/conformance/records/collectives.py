"""In a world of one. tests/distributed has several ranks."""

import numpy as np

from tests.conformance.kit import N, T, case, record

FLOATS = ("float16", "bfloat16", "float32", "float64")

record("all_reduce", lambda x: x, case(T(N, 2)), case(T(), reduce_type=1), case(T(3), reduce_type=4).only(*FLOATS))
record("broadcast", lambda x: x, case(T(N, 2)), case(T(), root=0))
record("all_gather", lambda x: np.atleast_1d(x), case(T(N, 2)), case(T(), nranks=1))
record("barrier", lambda x: x, case(T(N, 2)), case(T(), purpose="a step"))
