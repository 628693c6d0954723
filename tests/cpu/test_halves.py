"""Half-precision conversions against NumPy and ml_dtypes, in hardware and in software."""

import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import opsmith
from opsmith.kernels.gemm import gemm
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime.compiler.intrinsics import intrinsic, types
from opsmith.runtime.cpu import halves
from opsmith.runtime.dtypes import as_dtype, bfloat16, float16
from tests.cpu.harness import run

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


def reference(values, dtype):
    with np.errstate(all="ignore"):
        return values.astype(dtype)


def is_signalling(values):
    quiet_bit = {"float16": 9, "bfloat16": 6, "float32": 22, "float64": 51}[values.dtype.name]
    with np.errstate(invalid="ignore"):
        return np.isnan(values) & (values.view(f"u{values.itemsize}") >> quiet_bit & 1 == 0)


def assert_same_bits(actual, expected, any_nan=False):
    """Where `any_nan` is true, a NaN may have any sign and payload."""
    assert actual.dtype == expected.dtype
    with np.errstate(invalid="ignore"):
        excused = any_nan & np.isnan(actual) & np.isnan(expected)
    unsigned = f"u{expected.itemsize}"
    np.testing.assert_array_equal(actual.view(unsigned)[~excused], expected.view(unsigned)[~excused])


def assert_converted(actual, values):
    # Hardware makes a signalling NaN quiet, so whether NumPy does depends on how it was built.
    assert_same_bits(actual, reference(values, actual.dtype), is_signalling(values))


def neighbours(dtype):
    """Each finite non-negative value, the next one up, and the double half way between them."""
    infinity = int(np.array(np.inf, dtype.numpy).view(np.uint16))
    ladder = EVERY_PATTERN[: infinity + 1].view(dtype.numpy)
    exact = ladder.astype(np.float64)
    exact[-1] = 2 * exact[-2] - exact[-3]
    return ladder[:-1], ladder[1:], (exact[:-1] + exact[1:]) / 2


def hard_cases(dtype, source):
    """Every value of `dtype`, every tie and both its neighbours in `source`, the range's ends, and random bits."""
    ties, info = neighbours(dtype)[2].astype(source), np.finfo(source)
    ends = np.array([info.smallest_subnormal, info.tiny, info.max, np.inf, np.nan], source)
    random = np.frombuffer(np.random.default_rng(0).bytes(800_000), source)
    values = np.concatenate([np.nextafter(ties, source(0)), ties, np.nextafter(ties, source(np.inf)), ends])
    return np.concatenate([values, -values, reference(EVERY_PATTERN.view(dtype.numpy), source), random])


def test_widening_is_exact_for_every_pattern(dtype):
    assert_converted(convert(EVERY_PATTERN, dtype), EVERY_PATTERN.view(dtype.numpy))


def test_narrowing_a_float_matches_numpy(dtype):
    values = hard_cases(dtype, np.float32)
    assert_converted(convert(values, dtype), values)


def test_narrowing_a_double_rounds_only_once(dtype):
    below, above, ties = neighbours(dtype)
    even = np.where(below.view(np.uint16) % 2 == 0, below, above)
    values = np.concatenate([np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf), [1e300, 1e-300, np.nan]])
    expected = np.concatenate([below, even, above, np.array([np.inf, 0, np.nan], dtype.numpy)])
    mirrored = (expected.view(np.uint16) ^ 0x8000).view(dtype.numpy)
    assert_same_bits(convert(np.concatenate([values, -values]), dtype), np.concatenate([expected, mirrored]))


def check_astype(values, dtype):
    """Dense elements go through vector code, and spaced ones through scalar code."""
    assert_converted(opsmith.to_tensor(values).astype(dtype).numpy(), values)
    assert_converted(opsmith.to_tensor(np.repeat(values, 2))[::2].astype(dtype).numpy(), values)


def test_astype_of_every_pattern(dtype):
    values = EVERY_PATTERN.view(dtype.numpy)
    check_astype(values, "float32")
    check_astype(values, "float64")
    other = float16 if dtype is bfloat16 else bfloat16
    assert_same_bits(opsmith.to_tensor(values).astype(other).numpy(), reference(values, other.numpy), any_nan=True)


def test_astype_at_every_tie(dtype):
    for source in (np.float32, np.float64):
        check_astype(hard_cases(dtype, source), dtype)


def check_product(a, b, exact):
    """`a @ b` is `exact`, rounded once, whichever operand and layout each factor comes as."""
    expected = reference(exact, a.dtype)
    if Tile.for_target(as_dtype(a.dtype)).pairing:
        # That tile flushes subnormal factors and partial sums.
        with np.errstate(invalid="ignore"):
            rows = ~((a != 0) & (np.abs(a) < 2.0**-124)).any(axis=1)
        a, expected = a[rows], expected[rows]
    for order in "CF":
        for x, y, z in ((a, b, expected), (b.T, a.T, expected.T)):
            out = np.empty(z.shape, z.dtype)
            run(gemm, x.copy(order), y.copy(order), out)
            assert_same_bits(out, z, any_nan=True)


def test_a_product_reads_every_pattern(dtype):
    values = EVERY_PATTERN.view(dtype.numpy)[:, None]
    with np.errstate(invalid="ignore"):
        exact = values.astype(np.float64) + np.zeros(19)  # a sum starts at +0, so -0 is lost
    a = np.zeros((len(values), 9), dtype.numpy)
    a[EVERY_PATTERN, EVERY_PATTERN % 9] = values[:, 0]
    check_product(a, np.ones((9, 19), dtype.numpy), exact)


def test_a_product_rounds_every_tie(dtype):
    below, _, ties = neighbours(dtype)
    a = np.stack([below, (2 * (ties - below.astype(np.float64))).astype(dtype.numpy)], axis=1)
    # The gap to the next value, times just under a half, a half, and just over: all exact in float32.
    b = np.array([[1, 1, 1, -1, -1, -1], [0.5 - 2**-9, 0.5, 0.5 + 2**-8, 2**-9 - 0.5, -0.5, -0.5 - 2**-8]])
    b = np.tile(b, 3).astype(dtype.numpy)
    check_product(a, b, a.astype(np.float64) @ b.astype(np.float64))


@pytest.mark.slow
def test_the_avx512_tiles_convert_alike(dtype, monkeypatch):
    pairing = "emulated" if dtype is bfloat16 else ""
    monkeypatch.setattr(Tile, "for_target", lambda dtype: Tile(dtype, 64, 4, pairing))
    test_a_product_reads_every_pattern(dtype)
    test_a_product_rounds_every_tie(dtype)


@pytest.mark.slow
def test_a_processor_with_no_conversion_instructions(dtype):
    others = f"[{dtype}] and not no_conversion_instructions and not avx512"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", others]
    environment = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    result = subprocess.run(command, env=environment, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
