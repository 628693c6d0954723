"""Reading and writing by index, and ranking."""

import numpy as np

from opsmith.runtime import FLOATS
from tests.conformance.kit import DISTINCT, Domain, N, T, case, given, index, record

MASK = np.array([[True, False, True], [False, False, True]])
AWKWARD = [2.0, np.nan, -0.0, -np.inf, 0.0, np.inf, -np.nan, 2.0, -1.5]


def at(indices, axis):
    return (*[slice(None)] * axis, *indices)


def gather(x, index, axis):
    return x.take(index.reshape(index.shape[:1]), axis)


def gather_nd(x, index):
    return np.broadcast_to(x[tuple(np.moveaxis(index, -1, 0))], index.shape[:-1] + x.shape[index.shape[-1] :])


def written(x, where, values, add, keep=True):
    if not add:
        x[where] = values
        return x
    if not keep:
        x[where] = 0
    np.add.at(x, where, values)
    return x


def put_along_axis(arr, indices, values, axis, reduce, include_self):
    where = list(np.indices(arr.shape, sparse=True))
    where[axis] = indices
    return written(arr, tuple(where), values, reduce == "add", include_self)


record(
    "index_get",
    lambda x, indices, axis: x[at(indices, axis)],
    case(T(5, 2), [index(N, low=-5, below=5)]),
    case(T(N, 4, 3, 2), [index(2, 1, below=4), index(3, below=3, dtype="int32")], 1),
    case(T(4, 2, 3), [MASK], 1),
    case(T(2, 3, 4), [MASK, index(3, below=4)]),
    case(T(2), [np.array(True)]),
)
ROWS = case(T(5, 3), index(N, low=-5, below=5)), case(T(N, 4), index(6, below=4, dtype="int32"), -1)
record("gather", gather, *ROWS, case(T(2, 3), index(below=3), 1), case(T(3, 600), index(2, 1, below=3)))
record("index_select", gather, *ROWS)
record(
    "gather_nd",
    gather_nd,
    case(T(3, 3, 2), index(N, 2, low=-3, below=3)),
    case(T(3, N), index(2, 2, 1, below=3)),
    case(T(2, 2), index(2, below=2)),
    case(T(3), np.zeros((2, 0), "int64")),
)
record(
    "take_along_axis",
    lambda arr, indices, axis: np.take_along_axis(arr, indices, axis),
    case(T(N, 4), index(N, 5, low=-4, below=4), -1),
    case(T(2, 3, N), index(1, 2, 1, below=3), 1),
    case(T(1, 3), index(2, 2, below=3), 1),
)
record(
    "embedding",
    lambda x, weight, padding_idx: np.where((x == padding_idx)[..., None], 0, weight[x]),
    case(index(N, 2, below=5), T(5, 3)),
    case(index(8, below=3, dtype="int32"), T(3, N), 1),
    case(index(below=2), T(2, 1)),
)
record(
    "masked_select",
    lambda x, mask: np.extract(*np.broadcast_arrays(mask, x)),
    case(T(N, 3), T(N, 3, dtype="bool")),
    case(T(N, 1, 3), MASK),
    case(T(), np.array(False)),
)
record("nonzero", np.argwhere, case(T(N, 2, 3, domain=lambda rng, shape: rng.integers(0, 2, shape))), case(T()))

record(
    "index_put",
    lambda x, indices, value, accumulate, axis: written(x, at(indices, axis), value, accumulate),
    case(T(5, 2), [index(N, low=-5, below=5)], T(N, 2)),
    case(T(N, 3, 2), [index(4, below=3), index(4, below=2)], T(4), True, 1),
    case(T(2, 3, 2), [MASK], T(2)),
    case(T(3), [index(5, below=3)], T()),
)
record(
    "scatter",
    lambda x, index, updates, overwrite: written(x, index, updates, not overwrite, keep=False),
    case(T(4, N), index(5, low=-4, below=4), T(5, N)),
    case(T(4, N), index(5, below=4), T(5, N), False),
    case(T(3, 2), index(below=3), T(2)),
)
record(
    "put_along_axis",
    put_along_axis,
    case(T(N, 4), index(N, 3, low=-4, below=4), T(N, 3), 1),
    case(T(3, N), index(4, 1, below=3), T(), 0, "add"),
    case(T(2, 4), index(2, 3, below=4), T(3), -1, "add", False),
)


def extreme(find):
    return lambda x, axis, keepdims, flatten: find(x, None if flatten else axis, keepdims=keepdims)


def ranked(x, axis, descending, k=None):
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape or (1,))
    order = np.argsort(-ranks if descending else ranks, axis, kind="stable")
    order = order if k is None else order.take(np.arange(k), axis)
    return (np.take_along_axis(x, order, axis), order) if x.ndim else (x, np.array(0))


for name, find in (("argmax", np.argmax), ("argmin", np.argmin)):
    record(
        name,
        extreme(find),
        case(T(N, 5), -1),
        case(T(2, N, 3), 1, True, dtype="int32"),
        case(T(2, 3), 0, True, True),
        case(given([AWKWARD, [1.0] * len(AWKWARD)]), 1).only(*FLOATS),
        case(T(), 0, flatten=True),
    )
record(
    "argsort",
    lambda x, axis, descending: ranked(x, axis, descending),
    case(T(2, N, domain=DISTINCT)),
    case(T(N, 3, 2, domain=DISTINCT), 0, True),
    case(T(2, 200, domain=Domain(-70_000, 70_000))).no_grad().only("int8", "uint8", "int32", "int64", "float32"),
    *(case(given(AWKWARD * n), 0, down).no_grad().only(*FLOATS) for n in (1, 20) for down in (False, True)),
    case(T()),
)
record(
    "topk",
    lambda x, k, axis, largest: ranked(x, axis, largest, k),
    case(T(N, 5, domain=DISTINCT), 2),
    case(T(4, N, domain=DISTINCT), 3, 0, False),
    case(T(2, 90), 70).no_grad(),
    case(given(AWKWARD), 4).no_grad().only(*FLOATS),
    case(T(3), 0),
    case(T()),
)
