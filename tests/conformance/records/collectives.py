"""In a world of one. tests/distributed has several ranks."""

import numpy as np

from tests.conformance.kit import N, T, case, record

FLOATS = ("float16", "bfloat16", "float32", "float64")

record("all_reduce", lambda x: x, case(T(N, 2)), case(T(), reduce_type=1), case(T(3), reduce_type=4).only(*FLOATS))
record("broadcast", lambda x: x, case(T(N, 2)), case(T(), root=0))
record("all_gather", lambda x: np.atleast_1d(x), case(T(N, 2)), case(T(), nranks=1))
record("barrier", lambda x: x, case(T(N, 2)), case(T(), purpose="a step"))

SOME = {"dtypes": ("float32", "float64", "int64"), "sizes": (0, 17)}
record("reduce", lambda x: x, case(T(N, 2)), case(T(), reduce_type=1), **SOME)
record("reduce_scatter", lambda x: x, case(T(N, 2)), **SOME)
record("all_to_all", lambda x: x, case(T(N, 2)), **SOME)
record("c_scatter", lambda x: x, case(T(N, 2)), **SOME)
record("partial_allgather", lambda x: x, case(T(N, 2), 1, 0), **SOME)
record("c_allreduce_sum", lambda x: x, case(T(N, 2), 0, True, False), **SOME)
record("mp_allreduce_sum", lambda x: x, case(T(N, 2)), **SOME)
record("c_identity", lambda x: x, case(T(N, 2), 0, True, True), **SOME)
record("c_concat", lambda x: x, case(T(N, 2), 0, 1, 0, True, True), **SOME)
record("c_split", lambda x: x, case(T(N, 2)), **SOME)
