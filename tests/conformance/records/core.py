"""Constants, arithmetic, matrix products, sums and the basic views."""

import numpy as np

from opsmith.runtime.dtypes import ALL_DTYPES, FLOATS, as_dtype
from tests.conformance.kit import DTYPE, NONZERO, REAL, Domain, N, T, binary, case, record, unary


def converted(values, dtype):
    return np.asarray(values).astype(as_dtype(dtype).numpy)


def axes(axis, x):
    return tuple(np.atleast_1d(axis).tolist()) or None if x.ndim else None


def product(x, y, transpose_x, transpose_y):
    return (x.mT if transpose_x and x.ndim > 1 else x) @ (y.mT if transpose_y and y.ndim > 1 else y)


def total(x, axis, dtype, keepdim):
    return (converted(x, dtype).astype(float) if dtype else x).sum(axes(axis, x), keepdims=keepdim)


def reduce_as(x, target):
    x = x.sum(tuple(range(x.ndim - target.ndim)))
    return x.sum(tuple(axis for axis, size in enumerate(target.shape) if size == 1), keepdims=True)


def spread(x, like, axis, keepdim, mean):
    over = axes(axis, like) or tuple(range(like.ndim))
    count = np.prod([like.shape[a] for a in over])
    return np.broadcast_to(x if keepdim else np.expand_dims(x, over), like.shape) / (count if mean else 1)


def reshape(x, shape):
    return x.reshape([x.shape[axis] if size == 0 else size for axis, size in enumerate(shape)])


def unsqueeze(x, axis):
    for one in axis:
        x = np.expand_dims(x, one)
    return x


record("full", lambda shape, value: np.full(shape, value), case([N], 1, DTYPE), case([], 2.5, DTYPE).only(*FLOATS))
record(
    "full_like",
    lambda x, value: np.full_like(x, value),
    case(T(N, 2), 1),
    case(T(), 0),
    case(T(2), 3, "int32").only("float32"),
)
record("full_int_array", lambda value: np.array(value, int), case([3, 0, 1], DTYPE), case([], DTYPE))
unary("assign", np.copy)
record(
    "cast",
    lambda x, dtype: converted(x, dtype),
    case(T(N), "float64"),
    case(T(), DTYPE),
    *(case(T(2, 5, domain=Domain(0, 100)), dtype).only("float32", "int64") for dtype in ALL_DTYPES),
)

binary("add", np.add)
binary("subtract", np.subtract)
binary("multiply", np.multiply)
binary("divide", lambda x, y: x.astype(float) / y, y=NONZERO, special=(np.nan, np.inf, -np.inf, 0, -1, 2))
unary("negative", np.negative)
unary(
    "scale",
    lambda x, scale, bias, bias_after_scale: x * scale + bias if bias_after_scale else (x + bias) * scale,
    REAL,
    {"scale": 3, "bias": 2},
    {"scale": 2, "bias": 1, "bias_after_scale": False},
)

record(
    "matmul",
    product,
    case(T(N, 5), T(5, 4)),
    case(T(N, 2), T(N, 4), True),
    case(T(2, 1, N, 5), T(3, 4, 5), False, True),
    case(T(5, 3), T(2, 4, 5), True, True),
    case(T(5), T(2, 5, 3)),
    case(T(2, 3, 5), T(5)),
    case(T(5), T(5)),
)
record(
    "linear",
    lambda x, weight, bias: x @ weight + (0 if bias is None else bias),
    case(T(N, 5), T(5, 4), T(4)),
    case(T(2, 3, N), T(N, 4), T(4)),
    case(T(2, N, 5), T(5, 4), None),
    case(T(5), T(5, 4), T(4)),
)

REDUCTIONS = [
    case(T(N, 4), [0]),
    case(T(2, N)),
    case(T(2, N, 5), [-1], keepdim=True),
    case(T(2, 3, 4), [0, 2]),
    case(T(), [-1]),
]
record("sum", total, *REDUCTIONS, case(T(3, 4), [1], "float64").only("float32", "int32"))
record("mean", lambda x, axis, keepdim: x.mean(axes(axis, x), keepdims=keepdim), *REDUCTIONS)
record("reduce_as", reduce_as, case(T(N, 4), T(4)), case(T(2, N, 4), T(N, 1)), case(T(2, 3), T(2, 3)), case(T(3), T()))
record(
    "spread",
    spread,
    case(T(N), T(N, 4), [1], False, False),
    case(T(1, 4), T(N, 4), [0], True, True).only(*FLOATS),
    case(T(), T(2, 3), [], False, True).only(*FLOATS),
)

record("reshape", reshape, case(T(N, 6), [-1, 2, 3]), case(T(2, 3, 4), [0, -1]), case(T(1, 1), []), case(T(), [1]))
record("reshape_as", lambda x, like: x.reshape(like.shape), case(T(N, 6), T(2, N, 3)), case(T(1), T()))
record(
    "transpose", lambda x, perm: x.transpose(perm), case(T(N, 2, 4), [2, 0, 1]), case(T(2, 3), [-1, 0]), case(T(), [])
)
record("require", lambda x, conditions, message: x, case(T(N, 2), [1], "never shown"))
record("unsqueeze", unsqueeze, case(T(N, 2), [1]), case(T(2, 3), [0, -1, 2]), case(T(), [0]))
record(
    "expand_as",
    lambda x, y, target_shape: np.broadcast_to(x, target_shape or y.shape),
    case(T(4), T(N, 4)),
    case(T(4), None, [2, 4]),
    case(T(N, 1), T(2, N, 4)),
    case(T(), T()),
)
record(
    "stack",
    lambda x, axis: np.stack(x, axis),
    case([T(N, 2)] * 3, 1),
    case([T(N)] * 2, -1),
    case([T(), T()]),
    case([T(2)]),
)
record(
    "unbind", lambda input, axis: list(np.moveaxis(input, axis, 0)), case(T(N, 2), 1), case(T(3)), case(T(2, 4, N), -2)
)
record("shape", lambda input: np.array(input.shape, "int64"), case(T(N, 2)), case(T()))
