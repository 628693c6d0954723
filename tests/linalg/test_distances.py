"""Distances between rows that coincide, wholly or in some features."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opsmith


@pytest.mark.parametrize("p", [0.5, 3.0])
def test_a_difference_of_zero_has_a_gradient_of_zero(p):
    x = opsmith.to_tensor([[1.0, 2.0], [1.0, 5.0]], "float64", stop_gradient=False)
    for distances, count in ((opsmith.cdist(x, x, p), 2), (opsmith.pdist(x, p), 1)):
        assert_allclose(opsmith.grad(distances.sum(), x)[0].numpy(), count * np.array([[0, -1], [0, 1]]))
