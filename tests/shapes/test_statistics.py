"""The corners of order statistics, counts and checks."""

import math

import numpy as np
import pytest

import opsmith
from opsmith import _C_ops
from opsmith import to_tensor as T
from opsmith.runtime.tensor import print_options

NAN, INF = math.nan, math.inf


def test_equal_elements_share_the_gradient_of_a_median():
    x = T([3.0, 1, 3, 5, 3, NAN], stop_gradient=False)
    x.nanmedian().backward()
    np.testing.assert_allclose(x.grad.numpy(), [1 / 3, 0, 1 / 3, 0, 1 / 3, 0])


def test_medians_and_quantiles_of_awkward_elements():
    assert T([1, 2, 3, 4]).nanmedian().item() == 2.5
    assert T([3e38, 3.2e38]).median().item() == pytest.approx(3.1e38)
    assert T([1, INF, INF]).quantile([0.5, 0.75, 0]).tolist() == [INF, INF, 1]
    assert all(math.isnan(x.quantile(0.1)) and math.isnan(x.median()) for x in (T([1, NAN]), opsmith.zeros([0])))


def test_no_nan_is_equal_to_another():
    x = T([NAN, 1, NAN, 1])
    assert x.unique(return_counts=True)[1].tolist() == [2, 1, 1]
    assert x.isin(x).tolist() == [False, True, False, True]


def test_powers_of_two_and_ten_are_exact():
    assert opsmith.ldexp(T([3.0]), opsmith.arange(-120, 120)).tolist() == [3 * 2.0**n for n in range(-120, 120)]
    assert opsmith.logspace(0, 15, 16, dtype="int64").tolist() == [10**n for n in range(16)]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_frexp_is_exact_beside_every_power_of_two(dtype):
    limits = np.finfo(dtype)
    powers = np.ldexp(np.ones((), dtype), np.arange(limits.minexp - limits.nmant, limits.maxexp))
    x = np.concatenate([powers, -np.nextafter(powers, 0), np.nextafter(powers, limits.max), [limits.max]])
    np.testing.assert_array_equal(opsmith.stack(T(x).frexp()).numpy(), np.frexp(x))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: T([1, -1]).bincount(), ValueError, "negative"),
        (lambda: T([1, NAN]).histogram(), ValueError, "not finite"),
        (lambda: T([1.0]).quantile(1.5), ValueError, r"in \[0, 1\]"),
        (lambda: T([1, 2]).repeat_interleave(T([2, -1])), ValueError, "at least 0"),
        (lambda: T([1, 2]).repeat_interleave(T([2, 1]), output_size=0), ValueError, "add up to 3"),
        (lambda: T([1, 2]).masked_scatter(T([True, True]), T([5])), IndexError, "out of range"),
        (lambda: _C_ops.accuracy_check(T([1.0, 2]), T([1.0, 3]), "f"), ValueError, "'f' differ in 1 of 2"),
        (lambda: _C_ops.check_numerics(T([1, NAN]), "exp", "y"), ValueError, "'y' of exp has 1 NaN"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_print_options():
    try:
        opsmith.set_printoptions(precision=2, threshold=3, edgeitems=1, sci_mode=True)
        assert "[1.23e+00, ..., 4.00e+00]" in repr(T([1.2345, 2, 3, 4]))
    finally:
        print_options.clear()
