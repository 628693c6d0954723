"""Ranges, patterns and random numbers."""

import numpy as np

from opsmith.runtime.dtypes import FLOATS
from tests.conformance.kit import DTYPE, POSITIVE, PROBABILITY, N, T, case, given, index, record

record(
    "arange",
    lambda start, end, step: np.arange(start, end, step),
    case(0, N, 1, DTYPE).only("float32", "float64", "int32", "int64"),
    case(9, 1, -3, DTYPE),
    case(3, 3, 1, DTYPE),
    case(0.5, 2, 0.4, DTYPE).only(*FLOATS),
)
record(
    "linspace",
    lambda start, stop, number: np.linspace(start, stop, number),
    case(-1, 2.5, N, DTYPE).only(*FLOATS),
    case(12, 0, 4, DTYPE),
    case(3, 9, 1, DTYPE),
)
record("eye", lambda num_rows, num_columns: np.eye(num_rows, num_columns), case(N, 4, DTYPE), case(2, N, DTYPE))
for name, function in {"tril": np.tril, "triu": np.triu}.items():
    record(
        name,
        lambda x, diagonal, function=function: function(x, diagonal),
        case(T(N, 4)),
        case(T(2, 3, N), 1),
        case(T(4, 3), -2),
        case(T(2, 2), 100),
        case(T(2, 2), -100),
    )
record(
    "one_hot",
    lambda x, num_classes: np.eye(num_classes, dtype="float32")[x],
    case(index(N, 2, below=5, dtype=DTYPE), 5),
    case(index(below=3, dtype=DTYPE), 3),
)
record("numel", lambda x: np.array(x.size), case(T(N, 2)), case(T()))
record("assign_out", lambda x: x, case(T(N, 2), T(N, 2)), case(T(), T()))


def spans(out, low, high):
    """Within [low, high], and reaching both outer thirds."""
    third = (high - low) / 3
    return low <= out.min() < low + third and high - third < out.max() <= high


def is_normal(out, mean, std):
    return abs(out.mean() - mean) < 0.2 * std and abs(out.std() - std) < 0.2 * std


def is_uniform(out, min, max):
    return spans(out, min, max) and out.max() < max


record("uniform", None, case([20, 50], DTYPE, 1.0, 2.0), case([99], DTYPE, -3, 0, 7), check=is_uniform)
record("uniform_inplace", None, case(T(20, 50), 1.0, 2.0), check=is_uniform)
record("gaussian", None, case([999], 1.0, 2.0, 0, DTYPE), case([50, 100], 0.0, 1.0, 7, DTYPE), check=is_normal)
record("gaussian_inplace", None, case(T(20, 50), 1.0, 2.0), check=is_normal)
record(
    "truncated_gaussian_random",
    None,
    case([500], 1.0, 2.0, 0, -1.0, 2.0, DTYPE),
    check=lambda out, a, b: spans(out, a, b),
)
record(
    "randint",
    None,
    case(2, 6, [10, 20], DTYPE),
    check=lambda out, low, high: set(out.flat) == set(range(low, high)),
)
record("randperm", None, case(50, DTYPE), check=lambda out, n: sorted(out) == list(range(n)) != list(out))
record(
    "bernoulli",
    None,
    case(T(N, 2, domain=PROBABILITY)),
    case(given([0, 1, 1, 0])),
    check=lambda out, x: np.isin(out, (0, 1)).all() and (abs(out - x) < 1).all(),
)


def is_drawn(out, x, num_samples, replacement):
    is_distinct = (np.diff(np.sort(out)) > 0).all()
    return out.shape[-1] == num_samples and (np.take_along_axis(x, out, -1) > 0).all() and (replacement or is_distinct)


record(
    "multinomial",
    None,
    case(T(N, 5, domain=POSITIVE), 4),
    case(given([0, 2, 0, 1, 0]), 30, True),
    check=is_drawn,
    out_dtype="int64",
)


def is_dropped(out, x, p, is_test, mode):
    factor = ((1 - p) if is_test else 1) / (1 - p if mode == "upscale_in_train" else 1)
    return (np.isclose(out, x * factor, rtol=0.02, atol=1e-6) | ((out == 0) & (not is_test))).all()


record(
    "dropout",
    None,
    *(
        case(T(N, 5), None, 0.25, is_test, mode, 3, True)
        for is_test in (False, True)
        for mode in ("upscale_in_train", "downscale_in_infer")
    ),
    case(T(4, N, 3), given([5], dtype="int32"), 0.5, axis=[0, -1]),
    check=is_dropped,
)
