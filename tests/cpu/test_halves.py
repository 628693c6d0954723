"""Half-precision conversions against NumPy and ml_dtypes, in hardware and in software."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest

from opsmith.runtime.compiler.intrinsics import intrinsic, types
from opsmith.runtime.cpu import halves
from opsmith.runtime.dtypes import bfloat16, float16

EVERY_PATTERN = np.arange(1 << 16, dtype=np.uint16)
pytestmark = pytest.mark.parametrize("dtype", [float16, bfloat16])


def convert(values, dtype):
    """Widen uint16 `values`, or narrow floating-point ones."""
    is_bits = values.dtype == np.uint16
    emit = halves.widen if is_bits else halves.narrow

    @intrinsic
    def definition(typing_context, value):
        result = types.float32 if is_bits else types.uint16
        return result(value), lambda context, builder, signature, args: emit(builder, args[0], dtype)

    one = definition.for_numba

    @numba.njit
    def loop(x, out):
        for i in range(x.size):
            out[i] = one(x[i])

    out = np.empty(values.size, np.float32 if is_bits else np.uint16)
    loop(values, out)
    return out if is_bits else out.view(dtype.numpy)


def assert_same_bits(actual, expected):
    with np.errstate(invalid="ignore"):
        is_nan = np.isnan(expected)
        np.testing.assert_array_equal(np.isnan(actual), is_nan)
    unsigned = f"u{expected.itemsize}"
    np.testing.assert_array_equal(actual.view(unsigned)[~is_nan], expected.view(unsigned)[~is_nan])


def neighbours(dtype):
    """Each finite non-negative value, the next one up, and the double half way between them."""
    infinity = int(np.array(np.inf, dtype.numpy).view(np.uint16))
    ladder = EVERY_PATTERN[: infinity + 1].view(dtype.numpy)
    exact = ladder.astype(np.float64)
    exact[-1] = 2 * exact[-2] - exact[-3]
    return ladder[:-1], ladder[1:], (exact[:-1] + exact[1:]) / 2


def test_widening_is_exact_for_every_pattern(dtype):
    with np.errstate(invalid="ignore"):
        expected = EVERY_PATTERN.view(dtype.numpy).astype(np.float32)
    assert_same_bits(convert(EVERY_PATTERN, dtype), expected)


def test_narrowing_a_float_matches_numpy(dtype):
    ties = neighbours(dtype)[2].astype(np.float32).view(np.uint32)
    random = np.random.default_rng(0).integers(0, 1 << 31, 200_000, dtype=np.uint32)
    ends = np.array([0, 1, 0x7F7FFFFF, 0x7F800000, 0x7F800001, 0x7FFFFFFF], np.uint32)
    bits = np.concatenate([ties - 1, ties, ties + 1, random, ends])
    values = np.concatenate([bits, bits | 1 << 31]).view(np.float32)
    with np.errstate(all="ignore"):
        expected = values.astype(dtype.numpy)
    assert_same_bits(convert(values, dtype), expected)


def test_narrowing_a_double_rounds_only_once(dtype):
    below, above, ties = neighbours(dtype)
    even = np.where(below.view(np.uint16) % 2 == 0, below, above)
    values = np.concatenate([np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf), [1e300, 1e-300, np.nan]])
    expected = np.concatenate([below, even, above, np.array([np.inf, 0, np.nan], dtype.numpy)])
    mirrored = (expected.view(np.uint16) ^ 0x8000).view(dtype.numpy)
    assert_same_bits(convert(np.concatenate([values, -values]), dtype), np.concatenate([expected, mirrored]))


def test_a_processor_with_no_conversion_instructions(dtype):
    script = (
        "import runpy, sys; from opsmith.runtime.dtypes import as_dtype\n"
        "tests, dtype = runpy.run_path(sys.argv[1]), as_dtype(sys.argv[2])\n"
        "[test(dtype) for name, test in tests.items() if name.startswith(('test_wide', 'test_narrow'))]"
    )
    environment = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", script, __file__, dtype], env=environment, check=True)
