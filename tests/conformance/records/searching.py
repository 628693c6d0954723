"""Searches, counts, sets and order statistics."""

import collections
import itertools
import warnings

import numpy as np

from tests.conformance.kit import DISTINCT, DTYPE, POSITIVE, N, T, case, given, index, record

FEW = ("float32", "float64", "int64")
NAN, INF = float("nan"), float("inf")
HOLES = [[1, NAN, 3, 2], [NAN, NAN, NAN, NAN], [5, 4, 7, 6]]


def rising(rng, shape):
    return np.sort(rng.integers(-8, 8, shape), -1)


def repeated(rng, shape):
    return rng.integers(0, 3, shape)


def searchsorted(sorted_sequence, values, out_int32, right):
    table = sorted_sequence if sorted_sequence.ndim == 1 else sorted_sequence[..., None, :]
    value = values[..., None]
    is_passed = (table <= value) | (value != value) if right else (table < value) | (value != value) & (table == table)
    return is_passed.sum(-1, "int32" if out_int32 else "int64")


def histogram(input, weight, bins, min, max, density):
    low, high = (input.min(), input.max()) if min == max and input.size else (min, max)
    span = (low - 1, high + 1) if low == high else (low, high)
    counts = np.histogram(input, bins, span, density, weight)[0]
    return counts if weight is None and not density else counts.astype("float32")


record(
    "searchsorted",
    searchsorted,
    case(T(9, domain=rising), T(N, 2, domain=repeated)),
    case(T(2, N, domain=rising), T(2, 3, domain=repeated), True, True),
    *(
        case(given([-INF, 1, INF, NAN]), given([NAN, INF, -INF]), right=right).only("float32")
        for right in (False, True)
    ),
    case(given([1, 2, 3], dtype="int64"), given([1.5, 2])).only("float32"),
    dtypes=FEW,
    out_dtype="any",
)
record(
    "bincount",
    lambda x, weights, minlength: np.bincount(x, weights, minlength).astype("int64" if weights is None else "float32"),
    case(index(N, below=9, dtype=DTYPE, checked=False)),
    case(index(N, below=4, dtype=DTYPE, checked=False), T(N, dtype="float32", domain=POSITIVE), 7),
    dtypes=("int64", "int32"),
    out_dtype="any",
)
record(
    "histogram",
    histogram,
    case(T(N, 2, domain=repeated), None, 4),
    case(T(N, domain=rising), T(N, domain=repeated), 8, -3.0, 5.0),
    case(given([1, 2, 2, 9]), None, 4, 0.0, 3.0, True),
    dtypes=FEW,
    out_dtype="any",
)


def slices(x, axis):
    moved = np.moveaxis(x, axis[0], 0) if axis else x.reshape(-1)
    return [tuple(np.ravel(item)) for item in moved]


def taken(x, positions, axis):
    return x.take(np.array(positions, "int64"), axis[0] if axis else None)


def unique(x, return_index, return_inverse, return_counts, axis, dtype):
    items = slices(x, axis)
    distinct = sorted(set(items))
    facts = [items.index(item) for item in distinct], list(map(distinct.index, items)), list(map(items.count, distinct))
    flags = return_index, return_inverse, return_counts
    return taken(x, facts[0], axis), *(
        np.array(fact, dtype) if flag else None for fact, flag in zip(facts, flags, strict=True)
    )


def unique_consecutive(x, return_inverse, return_counts, axis, dtype):
    counts = np.array([len(list(run)) for _, run in itertools.groupby(slices(x, axis))], dtype)
    inverse = np.arange(len(counts), dtype=dtype).repeat(counts)
    return (
        taken(x, counts.cumsum() - counts, axis),
        inverse if return_inverse else None,
        counts if return_counts else None,
    )


SETS = {"dtypes": FEW, "out_dtype": "any", "sizes": (0, 1, 17, 131)}
record(
    "unique",
    unique,
    case(T(N, 2, domain=rising), True, True, True, []),
    case(T(3, N, domain=repeated), False, True, True, [-1], "int32"),
    case(T(), False, False, False, []),
    **SETS,
)
record(
    "unique_consecutive",
    unique_consecutive,
    case(T(N, 2, domain=repeated), True, True),
    case(T(N, 2, domain=repeated), False, True, [0], "int32"),
    **SETS,
)


def mode(x, axis, keepdim):
    def last_of_commonest(line):
        value = min(collections.Counter(line).items(), key=lambda item: (-item[1], item[0]))[0]
        return np.flatnonzero(line == value)[-1]

    indices = np.expand_dims(np.apply_along_axis(last_of_commonest, axis, x), axis)
    return tuple(a if keepdim else a.squeeze(axis) for a in (np.take_along_axis(x, indices, axis), indices))


def median(x, axis, keepdim, mode, skips_nan):
    axes = sorted(at % x.ndim for at in axis) or list(range(x.ndim))
    kept = [1 if at in axes else size for at, size in enumerate(x.shape) if keepdim or at not in axes]
    lines = np.moveaxis(x, axes, range(-len(axes), 0)).reshape(np.prod(kept, dtype=int), -1)
    values, positions = [], []
    for line in lines:
        order, nans = (
            [at for at in np.argsort(line, kind="stable") if line[at] == line[at]],
            np.flatnonzero(line != line),
        )
        pair = [order[(len(order) - 1) // 2], order[len(order) // 2]] if order else [-1, -1]
        pair = [nans[0]] * 2 if len(nans) and not skips_nan else pair
        values.append(line[pair].mean() if mode == "avg" else line[pair[0]])
        positions.append(pair if mode == "avg" else pair[0])
    return np.reshape(values, kept), np.reshape(positions, [*kept, 2] if mode == "avg" else kept)


record(
    "mode",
    mode,
    case(T(N, 4, domain=repeated)).no_grad(),
    case(given([[2, 1], [3, 5], [4, 0]]), 0, True),
    dtypes=FEW,
    sizes=(1, 17),
)
for name, skips_nan in {"median": False, "nanmedian": True}.items():
    record(
        name,
        lambda skips_nan=skips_nan, **rest: median(**rest, skips_nan=skips_nan),
        case(T(2, N, domain=DISTINCT), [1], False).only("float32", "float64"),
        case(T(2, 3, 2, domain=DISTINCT), [-1, 0], True, "min"),
        case(given(HOLES), [1]).only("float32").no_grad(),
        dtypes=FEW,
        sizes=(1, 8, 131),
    )


def quietly(function):
    def reference(x, axis, keepdim):
        with warnings.catch_warnings(action="ignore"):
            return function(x, tuple(axis) or None, keepdims=keepdim)

    return reference


SKIPPED = case(T(N, 3), [0], keepdim=True), case(T(2, N)), case(given(HOLES), [-1]).only("float32").no_grad()
record("nansum", quietly(np.nansum), *SKIPPED, dtypes=FEW, sizes=(0, 1, 131))
record("nanmean", quietly(np.nanmean), *SKIPPED, dtypes=FEW[:2], sizes=(1, 131))
