import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opsmith
from opsmith import nn
from opsmith.nn import functional as F

X = np.random.default_rng(0).normal(size=(4, 3)).astype("float32")


@pytest.mark.parametrize("hook", [nn.utils.weight_norm, nn.utils.spectral_norm])
def test_a_normalised_weight_trains_alike_under_to_static(hook):
    opsmith.seed(0)
    eager = nn.Sequential(hook(nn.Linear(3, 2)), nn.Tanh())
    traced = opsmith.jit.to_static(copy.deepcopy(eager))
    losses = []
    for model in (eager, traced):
        optimizer = opsmith.optimizer.SGD(0.5, parameters=model.parameters())
        for _ in range(3):
            loss = model(opsmith.to_tensor(X)).square().mean()
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            losses.append(float(loss))
    assert losses[2] < losses[0]
    assert_allclose(losses[3:], losses[:3], rtol=1e-5)
    for name, expected in eager.state_dict().items():
        assert_allclose(traced.state_dict()[name].numpy(), expected.numpy(), rtol=1e-4, atol=1e-6)


def test_a_weight_is_normalised_once():
    layer = nn.utils.weight_norm(nn.Linear(3, 2))
    with pytest.raises(RuntimeError, match="normalised already"):
        nn.utils.weight_norm(layer)
    with pytest.raises(ValueError, match="has no weight_norm"):
        nn.utils.remove_weight_norm(nn.utils.remove_weight_norm(layer))


def test_conversion_to_sync_batch_norm_keeps_the_state():
    model = nn.Sequential(nn.Sequential(nn.BatchNorm1D(3, 0.5, bias_attr=False)), nn.BatchNorm(3)).eval()
    before, twin = model[0][0], copy.deepcopy(model)
    assert nn.SyncBatchNorm.convert_sync_batchnorm(model) is model
    after = model[0][0]
    assert (type(after), type(model[1]), after.training) == (nn.SyncBatchNorm, nn.BatchNorm, False)
    assert after.weight is before.weight
    assert after.bias.stop_gradient
    assert_allclose(*(m.train()(opsmith.to_tensor(X)).numpy() for m in (model, twin)))
    assert_allclose(after._mean.numpy(), X.mean(0) / 2, rtol=1e-5)


@pytest.mark.parametrize("data_format", ["NCL", "NLC"])
def test_group_norm_is_accurate_beside_a_large_mean(data_format):
    x = (np.random.default_rng(0).normal(size=(2, 20, 20)) + 1e5).astype("float32")
    wide = x.astype("float64")
    expected = (wide - wide.mean((1, 2), keepdims=True)) / wide.std((1, 2), keepdims=True)
    assert_allclose(F.group_norm(opsmith.to_tensor(x), 1, 0.0, data_format=data_format).numpy(), expected, atol=1e-5)


def test_group_norm_with_the_channels_last_does_not_depend_on_the_threads():
    x, before, seen = np.random.default_rng(0).normal(size=(3, 600, 8)).astype("float32"), opsmith.get_num_threads(), []
    try:
        for threads in (1, 2):  # a task for each sample, and then for each piece
            opsmith.set_num_threads(threads)
            tracked = opsmith.to_tensor(x, stop_gradient=False)
            out = F.group_norm(tracked, 2, data_format="NLC")
            seen.append([out.numpy(), opsmith.grad(out, tracked, tracked.detach().flip(1))[0].numpy()])
    finally:
        opsmith.set_num_threads(before)
    np.testing.assert_array_equal(*seen)
