"""Whole networks on the digits."""

import functools

import numpy as np
import pytest

import opsmith as paddle
from benchmarks.models import CNN, LARGE_MLP, TRANSFORMER
from benchmarks.suites.amp import _activations
from examples import digits_amp, digits_cnn

NETS = {"cnn": digits_cnn.build, "residual": digits_amp.residual_net}


@functools.cache
def trained(net, level, dtype, traced):
    paddle.seed(0)
    return digits_amp.train(NETS[net](), level, dtype, traced)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("level", ["O1", "O2"])
@pytest.mark.parametrize("net", NETS)
@pytest.mark.slow
def test_both_modes_agree_and_reach_the_accuracy_of_float32(net, level, dtype):
    exact, wanted = trained(net, "O0", "float16", False)
    (eager, first), (traced, second) = (trained(net, level, dtype, flag) for flag in (False, True))
    assert wanted > 0.95
    assert eager != exact
    np.testing.assert_allclose(traced, eager, rtol=0.02, atol=0.02)
    assert (first, second) == pytest.approx((wanted, wanted), abs=0.01)


@pytest.mark.parametrize("model", [LARGE_MLP, CNN, TRANSFORMER], ids=["mlp", "cnn", "transformer"])
@pytest.mark.slow
def test_o2_keeps_little_more_than_half_the_activations(model):
    assert 0.45 < _activations(model, "O2")() / _activations(model, "O0")() <= 0.6
