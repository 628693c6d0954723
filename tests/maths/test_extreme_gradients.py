"""A gradient whose value fits in float32 is found, though a square or a product on the way to it would not fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opsmith
from opsmith.nn import functional as F

ROW = np.array([[1.0, 0.5, -0.25]])
WEIGHTS = np.array([[1.0, -0.5, 0.25]])


def gradient(function, values, seed=1.0, dtype="float32", create_graph=False):
    x = opsmith.to_tensor(np.array(values), dtype, stop_gradient=False)
    out = function(x)
    seeds = opsmith.to_tensor(np.broadcast_to(seed, out.shape).copy(), dtype)
    return opsmith.grad(out, [x], [seeds], create_graph=create_graph)[0].numpy()


def batch_norm_of_a_row(x):
    statistics = opsmith.zeros([1]), opsmith.ones([1])
    return F.batch_norm(x.t(), *statistics, training=True, epsilon=1e-12, data_format="NC").t()


@pytest.mark.parametrize(
    ("function", "at", "seed", "expected"),
    [
        (opsmith.rsqrt, 1e-30, 1e-20, -5e24),
        (opsmith.reciprocal, 1e-22, 1e-20, -1e24),
        (lambda x: x.norm(0.5), [1e30, 1e-30], 1, [1, 1e30]),
        (lambda x: x.prod(), [1e30, 1e-30, 1e-5], 1, [1e-35, 1e25, 1]),
    ],
)
def test_at_a_point(function, at, seed, expected):
    assert_allclose(gradient(function, at, seed), expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("function", "degree", "sizes"),
    [
        (lambda x: x.std(1), 0, [1e-30, 1e30]),
        (lambda x: x.norm(2, 1), 0, [1e-30, 1e30]),
        (F.normalize, -1, [1e30]),
        (lambda x: F.cosine_similarity(x, x.flip([1])), -1, [1e30]),
        (lambda x: F.layer_norm(x, 3, epsilon=1e-12), -1, [1e30]),
        (batch_norm_of_a_row, -1, [1e30]),
    ],
)
@pytest.mark.parametrize("create_graph", [False, True])
def test_the_gradient_scales_with_the_input(function, degree, sizes, create_graph):
    def weighted(x):
        out = function(x)
        return out * opsmith.to_tensor(WEIGHTS, "float32") if out.ndim == 2 else out

    ordinary = gradient(weighted, ROW).astype("float64")
    for size in sizes:
        assert_allclose(gradient(weighted, ROW * size, create_graph=create_graph), ordinary * size**degree, rtol=1e-3)


def test_std_of_equal_values():
    assert gradient(lambda x: x.std(1), [[0.1, 0.1, 0.1], [1, 2, 3]]).tolist() == [[0, 0, 0], [-0.5, 0, 0.5]]


def test_cosine_similarity_with_a_zero_vector():
    other = opsmith.to_tensor(ROW, "float32")
    assert_allclose(gradient(lambda x: F.cosine_similarity(x, other), 0 * ROW), ROW / 1e-8, rtol=1e-6)
