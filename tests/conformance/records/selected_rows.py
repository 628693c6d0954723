"""The ops behind sparse gradients. tests/optimizers/test_selected_rows.py has those gradients themselves."""

import numpy as np

from tests.conformance.kit import N, T, case, given, index, record

SOME = {"dtypes": ("float32", "float64", "float16"), "sizes": (0, 1, 17)}
INDICES = np.array([3, -1, 0, 3, 3])


def to_dense(indices, values, height):
    out = np.zeros((height, *values.shape[1:]))
    for row, value in zip(indices, values, strict=True):
        if row >= 0:
            out[row] += value
    return out


def merge(indices, values, round_up):
    count = len(indices)
    while round_up and count & (count - 1):
        count += 1
    merged, sums = np.full(count, -1), np.zeros((count, *values.shape[1:]))
    for row in set(indices) - {-1}:
        at = np.sum(indices < row)
        merged[at], sums[at] = row, values[indices == row].sum(0)
    return merged, sums


def put(x, indices, values):
    x[indices[indices >= 0]] = values[indices >= 0]
    return x


def lookup(x, weight, padding_idx):
    return np.where((x == padding_idx)[..., None], 0, weight[x])


def lookup_in_part(weight, x, start_index):
    rows = x - start_index
    return np.where(((rows >= 0) & (rows < len(weight)))[..., None], weight[rows % len(weight)], 0)


def lookup_grad(x, weight, out_grad, padding_idx):
    return to_dense(np.where(x == padding_idx, -1, x).ravel(), out_grad.reshape(-1, weight.shape[1]), len(weight))


record("rows_to_dense", to_dense, case(index(N, below=4), T(N, 2), 4), case(INDICES, T(5, 2), 6), **SOME)
record("merge_rows", merge, case(index(N, below=4, checked=False), T(N, 2)), case(INDICES, T(5, 2), True), **SOME)
record(
    "nonzero_rows",
    lambda counts: np.array([at if count else -1 for at, count in enumerate(counts)]),
    case(given([2.0, 0.0, 1.0, 0.0])),
    dtypes=("float32",),
)
record(
    "take_rows_",
    lambda x, indices: np.where(indices[:, None] < 0, 0, x[indices]),
    case(T(N, 2), T(4, 2), index(N, below=4)),
    case(T(5, 2), T(4, 2), INDICES),
    **SOME,
)
record(
    "put_rows_",
    put,
    case(T(4, N), index(2, below=4, unique=True), T(2, N)),
    case(T(4, 2), INDICES[:3], T(3, 2)),
    **SOME,
)
record("merge_selected_rows", lambda x: x, case(T(N, 2)), **SOME)
record(
    "embedding_with_sparse_gradient",
    lookup,
    case(index(N, 2, below=5), T(5, 3)),
    case(np.array([1, 4, 1, 0], "int32"), T(5, 3), 1),
    **SOME,
)
# Only where no id repeats is the gradient the true one.
record(
    "embedding_with_scaled_gradient",
    lookup,
    case(index(2, 2, below=5, unique=True), T(5, N)),
    case(np.array([1, 4, 1, 0], "int32"), T(5, 3), 1),
    **SOME,
)
record("embedding_grad_dense", lookup_grad, case(index(N, below=5), T(5, 3), T(N, 3), 1), **SOME)
record(
    "c_embedding",
    lookup_in_part,
    case(T(3, 2), index(N, 2, below=7), 2, 7),
    case(T(3, 2), np.array([1, -4, 9, 1], "int32")),
    **SOME,
)
