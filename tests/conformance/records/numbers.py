"""The parts of a number, and checks of a tensor's values."""

import math

import numpy as np

from tests.conformance.kit import DTYPE, Domain, N, T, binary, case, given, index, record, unary

FEW = ("float32", "float64", "int64")
WHOLE = Domain(-9, 9)

binary("logaddexp", np.logaddexp, dtypes=FEW[:2])
binary("lcm", np.lcm, WHOLE, WHOLE, dtypes=("int64", "int32"))
unary("frac", lambda x: x - np.trunc(x).astype(x.dtype), Domain(-2, 2, avoid=(-2, -1, 0, 1, 2)), dtypes=FEW)
record(
    "frexp",
    lambda x: tuple(np.vectorize(math.frexp, [float, float])(x)),
    case(T(N, domain=Domain(1, 8, avoid=(1, 2, 4, 8)))),
    case(given([0, -3, 0.25, np.inf])).no_grad(),
    dtypes=FEW[:2],
    sizes=(0, 17),
)
record("signbit", np.signbit, case(T(N, 2)), case(given([-0.0, 0.0, -np.inf])).only("float32"), dtypes=FEW)
record("increment", lambda x, value: x + x.dtype.type(value), case(T(1), 2.5), case(T()), dtypes=FEW)
record(
    "shard_index",
    lambda input, shard_id, ignore_value: np.where(input // 7 == shard_id, input % 7, ignore_value),
    case(index(N, 1, below=20, dtype=DTYPE), 20, 3, 2),
    case(index(9, 1, below=20, dtype=DTYPE), 20, 3, 0, 99),
)
record(
    "allclose",
    lambda x, y, rtol, atol, equal_nan: np.array(np.allclose(x, y, rtol, atol, equal_nan)),
    case(T(N), T(N), 0.0, 4.0),
    case(given([1, 2]), given([1, 3])),
    case(given([1, np.nan]), given([1, np.nan]), equal_nan=True),
    dtypes=FEW[:2],
    sizes=(0, 17),
)
record(
    "accuracy_check",
    lambda x: np.ones(x.shape, bool),
    case(T(N), T(N), "f", 0.0, 4.0),
    dtypes=FEW[:2],
    sizes=(0, 17),
)
record(
    "check_numerics",
    lambda tensor: (
        np.array([np.isnan(tensor).sum(), np.isinf(tensor).sum(), (tensor == 0).sum()]),
        np.array([tensor.max(), tensor.min(), tensor.mean()], "float32"),
    ),
    case(T(N, 2)),
    case(given([0, np.inf, 1]), check_nan_inf_level=-1),
    dtypes=FEW[:1],
    out_dtype="int64",
    sizes=(1, 17),
)
