"""The random activations and dropouts, whose gradients and distributions no fixed reference can give."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from opsmith import nn
from opsmith.nn import functional as F

X = np.random.default_rng(0).normal(size=(40, 50, 4)).astype("float32")


def test_rrelu_has_the_slopes_that_it_drew():
    x = opsmith.to_tensor(X, stop_gradient=False)
    out = nn.RReLU()(x)
    out.sum().backward()
    assert_allclose(x.grad.numpy(), out.numpy() / X, rtol=1e-6)


@pytest.mark.parametrize("hard", [False, True])
def test_gumbel_softmax_has_the_gradient_of_the_soft_sample(hard):
    x = opsmith.to_tensor(X, stop_gradient=False)
    opsmith.seed(1)
    soft = F.gumbel_softmax(x, 0.5).numpy()
    opsmith.seed(1)
    F.gumbel_softmax(x, 0.5, hard)[..., 0].sum().backward()
    assert_allclose(x.grad.numpy(), soft[..., :1] * (np.eye(4)[0] - soft) / 0.5, atol=1e-6)


@pytest.mark.parametrize("layer", [nn.AlphaDropout, nn.FeatureAlphaDropout])
def test_alpha_dropout_keeps_the_mean_and_the_variance(layer):
    opsmith.seed(0)
    x = opsmith.to_tensor(X)
    out = layer(0.3)(x).numpy()
    assert_allclose([out.mean(), out.var()], [0, 1], atol=0.06)
    values, counts = np.unique(out, return_counts=True)
    is_dropped = out == values[counts.argmax()]
    assert_allclose(is_dropped.mean(), 0.3, atol=0.03)
    assert (is_dropped.all(2) == is_dropped.any(2)).all() == (layer is nn.FeatureAlphaDropout)
    assert layer(0.3).eval()(x) is x
    assert not layer(1)(x).any()


@pytest.mark.parametrize(("drop", "shape"), [(F.dropout1d, [8, 9, 4]), (nn.Dropout3D(), [8, 9, 2, 1, 2])])
def test_each_sample_loses_whole_channels_of_its_own(drop, shape):
    opsmith.seed(0)
    out = drop(opsmith.ones(shape)).numpy().reshape(8, 9, 4)
    assert_array_equal(out.min(2), out.max(2))
    assert_array_equal(np.unique(out), [0, 2])
    assert (out != out[0]).any()
