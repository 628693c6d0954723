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


@pytest.mark.parametrize(("dtype", "far"), [("float32", 1e3), ("float64", 1e9)])
def test_cdist_keeps_its_digits_in_clusters_far_from_the_origin(dtype, far):
    rows = (np.random.default_rng(0).normal(size=(30, 8)) + far * (-1) ** np.arange(30)[:, None]).astype(dtype)
    steps = rows[:, None].astype("float64") - rows
    expected = np.linalg.norm(steps, axis=-1)
    x = opsmith.to_tensor(rows, stop_gradient=False)
    distances = opsmith.cdist(x, x.detach())
    np.testing.assert_allclose(distances.numpy(), expected, rtol=1e-6, atol=1e-4)
    slopes = (steps / np.where(expected == 0, 1, expected)[..., None]).sum(1)
    np.testing.assert_allclose(opsmith.grad(distances.sum(), x)[0].numpy(), slopes, atol=1e-4)
