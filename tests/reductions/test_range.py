"""Norms and deviations of float64 whose squares do not fit in it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opsmith

UNITS = np.array([1e200, 1.0, 1e-200])


@pytest.mark.parametrize(
    ("name", "value", "slopes"), [("norm", 5, [0.6, -0.8]), ("std", 7 / 2**0.5, [1, -1] / np.sqrt(2))]
)
def test_values_and_gradients(name, value, slopes):
    x = opsmith.to_tensor(np.outer(UNITS, [3, -4]), stop_gradient=False)
    out = getattr(x, name)(axis=1)
    out.sum().backward()
    assert_allclose(out.numpy(), value * UNITS, rtol=1e-14)
    assert_allclose(x.grad.numpy(), [slopes] * 3, rtol=1e-14)
    assert_allclose([getattr(row, name)().item() for row in x], value * UNITS, rtol=1e-14)


def test_a_variance_whose_sum_of_squares_overflows():
    x = opsmith.to_tensor(np.array([[1e154, -1e154] * 2, [1e300] * 4, [np.inf, 0, 0, 0]]))
    assert_allclose(x.var(1, unbiased=False).numpy(), [1e308, 0, np.nan], rtol=1e-14)
