"""The inlined maths functions against higher-precision references, and the reduction intrinsics."""

import functools
import math
import os
import re
import subprocess
import sys

import numba
import numpy as np
import pytest

from opsmith.runtime.cpu import reductions
from opsmith.runtime.cpu.vector_math import REPLACEMENTS

UNARY = [function.__name__ for function in REPLACEMENTS if function is not math.pow]
INLINED_IN_DOUBLE = ["exp", "expm1", "log", "log1p", "log2", "tanh"]
CASES = [(name, np.float32) for name in UNARY] + [(name, np.float64) for name in INLINED_IN_DOUBLE]
# The float32 values closest to a multiple of pi / 2, where a sloppy reduction loses every digit.
NEAR_QUARTER_TURNS = [16367173 * 2.0**72, 16573937 * 2.0**-16, 10741887 * 2.0**11, 10741887 * 2.0**12]


@functools.cache
def compiled(name):
    one = REPLACEMENTS[getattr(math, name)].for_numba

    def unary(out, x):
        for i in range(out.size):
            out[i] = one(x[i])

    def binary(out, x, y):
        for i in range(out.size):
            out[i] = one(x[i], y[i])

    return numba.njit(binary if name == "pow" else unary)


def landmarks(dtype):
    info = np.finfo(dtype)
    ends = np.array([info.smallest_subnormal, info.smallest_normal, info.max], dtype)
    points = np.array([0, 0.5, 1, 2, 3, *ends, *abs(np.log(ends)), np.log(ends[2]) + math.log(2)], dtype)
    with np.errstate(over="ignore"):
        points = [*points, *np.nextafter(points, dtype(0)), *np.nextafter(points, dtype(np.inf))]
    points = np.array([*points, *NEAR_QUARTER_TURNS, 2**23 + 1, 2**24 - 1, np.inf, np.nan], dtype)
    return np.concatenate([points, -points])


def samples(dtype, count=30_000):
    rng = np.random.default_rng(0)
    any_bits = np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)
    spans = [rng.uniform(-span, span, count).astype(dtype) for span in (1.1, 11, np.log(np.finfo(dtype).max))]
    return np.concatenate([landmarks(dtype), any_bits, *spans])


def assert_accurate(name, *args, ulps=3.0):
    dtype = args[0].dtype
    actual = np.empty_like(args[0])
    compiled(name)(actual, *args)
    with np.errstate(all="ignore"):
        reference = getattr(np, name, None) or np.vectorize(getattr(math, name))
        exact = reference(*(arg.astype(np.float64 if dtype == np.float32 else np.longdouble) for arg in args))
        rounded = exact.astype(dtype)
        error = abs(actual - exact) / np.spacing(np.minimum(abs(rounded), np.nextafter(np.finfo(dtype).max, 0)))
    is_close = np.where(np.isfinite(rounded), error <= ulps, actual == rounded)
    is_right = np.where(np.isnan(exact), np.isnan(actual), is_close & (np.signbit(actual) == np.signbit(exact)))
    assert is_right.all(), f"{name}{[arg[~is_right] for arg in args]} gave {actual[~is_right]}"


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_accuracy(name, dtype):
    assert_accurate(name, samples(dtype), ulps={"tan": 4, "erf": 7}.get(name, 3))


def test_pow_accuracy_and_special_cases():
    x, y = (grid.ravel() for grid in np.meshgrid(landmarks(np.float32), landmarks(np.float32)))
    assert_accurate("pow", x, y, ulps=0.6)
    x = samples(np.float32)
    x = x[np.isfinite(x) & (x != 0) & (abs(x) != 1)]
    y = (np.random.default_rng(1).uniform(-105, 90, x.size) / np.log(abs(x))).astype(np.float32)
    assert_accurate("pow", abs(x), y, ulps=0.6)
    assert_accurate("pow", x, np.round(y), ulps=0.6)


@pytest.mark.parametrize(
    ("name", "x", "expected"),
    [
        ("exp", [0], [1]),
        ("cos", [0], [1]),
        ("cosh", [0], [1]),
        ("erfc", [0, -9], [1, 2]),
        ("tanh", [-10, 1e30], [-1, 1]),
        ("erf", [-4.2, 1e30], [-1, 1]),
        ("log2", 2.0 ** np.arange(-149, 128), np.arange(-149, 128)),
        ("log10", 10.0 ** np.arange(11), np.arange(11)),
    ],
)
def test_exact_results(name, x, expected):
    actual = np.empty(len(x), np.float32)
    compiled(name)(actual, np.array(x, np.float32))
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("name", [*UNARY, "pow"])
def test_float32_loops_vectorise(name):
    arrays = [np.ones(1, np.float32)] * (3 if name == "pow" else 2)
    compiled(name)(*arrays)
    assert re.search(r"store <\d+ x (float|i32)>", compiled(name).inspect_llvm(tuple(map(numba.typeof, arrays))))


def test_other_types_are_computed_in_float64():
    exp, erf, power = (REPLACEMENTS[function].for_numba for function in (math.exp, math.erf, math.pow))
    results = numba.njit(lambda: (exp(2), exp(True), erf(0.3), power(3, 0.7)))()
    assert results == pytest.approx((math.exp(2), math.e, math.erf(0.3), 3**0.7), rel=1e-15)


def test_accuracy_does_not_rest_on_fused_multiply_add():
    script = (
        "import runpy, sys; tests = runpy.run_path(sys.argv[1])\n"
        "[tests['test_accuracy'](*case) for case in tests['CASES']]"
    )
    environment = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", script, __file__], env=environment, check=True)


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint8])
def test_a_loose_sum_vectorises_and_keeps_nan(dtype):
    combine = reductions.loose_add.for_numba

    @numba.njit
    def reduce(total, x):
        for i in range(x.size):
            total = combine(total, x[i])
        return total

    x = np.random.default_rng(0).integers(-100, 100, 203).astype(dtype)
    assert reduce(x[0], x[1:]) == x.sum().astype(dtype)
    assert "llvm.vector.reduce" in reduce.inspect_llvm(reduce.signatures[0])
    if dtype is np.float32:
        for place in (0, 1, 100, 202):
            spoiled = np.where(np.arange(x.size) == place, np.nan, x)
            assert math.isnan(reduce(spoiled[0], spoiled[1:]))


def test_fused_multiply_add_keeps_float32():
    fused = reductions.fused_multiply_add.for_numba
    function = numba.njit(lambda x: (fused(x, x, 1), fused(2, 3, 4)))
    assert function(np.float32(1.5)) == (3.25, 10)
    assert tuple(function.nopython_signatures[0].return_type) == (numba.float32, numba.int64)
