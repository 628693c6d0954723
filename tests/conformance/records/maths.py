"""Elementwise maths, comparisons and logic."""

import math

import numpy as np

from opsmith.runtime.dtypes import FLOATS, INTEGERS
from tests.conformance.kit import NONZERO, POSITIVE, REAL, UNIT, Domain, N, T, binary, case, given, record, unary

OFF_WHOLE = Domain(-2, 2, avoid=(-2, -1, 0, 1, 2))
# Ranges whose values never tie, and whose quotients stay clear of the whole numbers.
LOW, HIGH = Domain(-3, -1.1), Domain(1.1, 3)
DIVIDEND, DIVISOR = Domain(-7.9, -6.9), Domain(2.9, 3.3)
SMALL, COUNTS, WHOLE = Domain(-1, 1), Domain(0, 6), Domain(-100, 100)


def real(function):
    """Integers and bools are computed as floats, and give float32."""

    def reference(x):
        return function(x) if x.dtype.kind == "f" else function(x.astype(float)).astype("float32")

    return reference


def either(low, high):
    """A domain of just two values."""
    return lambda rng, shape: np.where(rng.random(shape) < 0.5, low, high)


EXTREMES = (math.nan, -math.inf, -1.0, 0.0, 1.0, math.inf)
for domain, functions in {
    REAL: {"exp": np.exp, "expm1": np.expm1, "sin": np.sin, "cos": np.cos, "atan": np.arctan},
    Domain(-3, 3): {"sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh, "asinh": np.arcsinh},
    Domain(-4, 4): {"erf": np.vectorize(math.erf, otypes=[float])},
    POSITIVE: {"log": np.log, "log2": np.log2, "log10": np.log10, "log1p": np.log1p, "sqrt": np.sqrt},
    Domain(0.3, 4): {"rsqrt": lambda x: 1 / np.sqrt(x), "reciprocal": np.reciprocal},
    UNIT: {"tan": np.tan, "asin": np.arcsin, "acos": np.arccos, "atanh": np.arctanh},
    HIGH: {"acosh": np.arccosh},
}.items():
    for name, function in functions.items():
        # Integers all take one path, for which one dtype stands.
        unary(name, real(function), domain, special=EXTREMES, dtypes=(*FLOATS, "int32"))

unary("cbrt", np.cbrt, NONZERO)
unary("square", np.square)
unary("abs", np.abs, NONZERO)
unary("sign", np.sign, NONZERO)
unary("floor", np.floor, OFF_WHOLE)
unary("ceil", np.ceil, OFF_WHOLE)
unary("trunc", np.trunc, OFF_WHOLE)
record(
    "round",
    lambda x, decimals: np.round(x, decimals),
    case(T(N, domain=Domain(-2, 2, avoid=(-1.5, -0.5, 0.5, 1.5)))),
    case(given([0.5, 1.5, 2.5, -0.5, math.inf, math.nan])).no_grad(),
    case(given([0.26, -1.53]), 1),
    case(given([26.0, -153.0]), -1),
)
record(
    "nan_to_num",
    lambda x, nan, posinf, neginf: np.nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf),
    case(T(N), 1.0, 2.0, 3.0),
    case(given(EXTREMES), 5.0, 6.0, 7.0).no_grad(),
)
unary("fill", lambda x, value: np.full_like(x, value), REAL, {"value": 1}, {"value": 0})

unary("pow", lambda x, y: x**y, POSITIVE, {"y": 2}, {"y": 3}, {"y": 0})
binary("elementwise_pow", np.power, POSITIVE, Domain(0, 3))
for name in ("maximum", "minimum", "fmax", "fmin"):
    record(
        name,
        getattr(np, name),
        case(T(N, domain=either(-2, 2)), T(N, domain=SMALL)),
        case(T(2, N, 5, domain=SMALL), T(5, domain=either(-2, 2))),
        case(T(domain=LOW), T(3, domain=HIGH)),
        case(given([[value] for value in EXTREMES]), given(EXTREMES)).no_grad().only(*FLOATS),
    )
for name in ("floor_divide", "remainder"):
    record(
        name,
        getattr(np, name),
        case(T(N, domain=DIVIDEND), T(N, domain=DIVISOR)),
        case(T(2, N, 1, domain=DIVIDEND), T(4, domain=DIVISOR)),
        case(given([7, -7, 7, -7, 6, 0]), given([2, 2, -2, -2, -3, 5])).no_grad().only(*FLOATS, "int8", "int64"),
    )
binary("hypot", np.hypot, NONZERO, NONZERO, dtypes=FLOATS)
binary("copysign", lambda x, y: np.copysign(x, y).astype(x.dtype), NONZERO, NONZERO, dtypes=(*FLOATS, "int64"))
binary("gcd", np.gcd, WHOLE, WHOLE)
binary("atan2", np.arctan2, NONZERO, NONZERO, dtypes=FLOATS)
record(
    "lerp",
    lambda x, y, weight: x + weight * (y - x),
    case(T(N), T(N), T(N)),
    case(T(2, 1), T(3), T()),
)
record("add_n", lambda inputs: sum(inputs[1:], inputs[0]), case([T(N, 2), T(N, 2), T(N, 2)]), case([T()]))

record(
    "where",
    np.where,
    case(T(N, dtype="bool"), T(N), T(N)),
    case(T(2, 1, dtype="bool"), T(3), T()),
    case(T(dtype="bool"), T(2, 1), T(N)),
)
unary("clip", lambda x, min, max: np.clip(x, min, max), Domain(-2, 3, avoid=(0, 1)), {"min": 0, "max": 1})

for name, function in {
    "equal": np.equal,
    "not_equal": np.not_equal,
    "less_than": np.less,
    "less_equal": np.less_equal,
    "greater_than": np.greater,
    "greater_equal": np.greater_equal,
}.items():
    binary(name, function)
for name in ("isnan", "isinf", "isfinite"):
    unary(name, getattr(np, name))
binary(
    "isclose",
    lambda x, y, rtol, atol, equal_nan: np.isclose(x.astype(float), y.astype(float), rtol, atol, equal_nan),
    REAL,
    REAL,
    {"rtol": 0.5, "atol": 0.25, "equal_nan": True},
    special=EXTREMES,
)
record(
    "equal_all",
    lambda x, y: np.array(np.array_equal(x, y)),
    case(T(N), T(N)),
    case(given([[1, 0]]), given([[1, 0]])),
    case(given([1]), given([1, 1])),
)

for name in ("and", "or", "xor"):
    binary(f"logical_{name}", getattr(np, f"logical_{name}"), SMALL, SMALL)
    binary(f"bitwise_{name}", getattr(np, f"bitwise_{name}"), WHOLE, WHOLE)
unary("logical_not", np.logical_not, SMALL)
unary("bitwise_not", np.invert, WHOLE)
binary("bitwise_left_shift", np.left_shift, WHOLE, COUNTS, dtypes=INTEGERS)
binary(
    "bitwise_right_shift",
    lambda x, y, is_arithmetic: (
        x >> y if is_arithmetic else (x.astype(f"u{x.itemsize}") >> y.astype("u1")).astype(x.dtype)
    ),
    WHOLE,
    COUNTS,
    {"is_arithmetic": False},
    dtypes=INTEGERS,
)
