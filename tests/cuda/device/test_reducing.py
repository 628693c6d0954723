"""Reductions, norms and scans against the CPU, with lines that share a block, fill one, or are cut into pieces."""

import numpy as np
import pytest

import opsmith
import opsmith.nn.functional as F
from opsmith import _C_ops
from opsmith.kernels.grid import thread_teams
from opsmith.kernels.optimizers import loss_scaling, norms
from opsmith.runtime import gpu
from opsmith.runtime.core.caching import forget_plans

LONG = 67


@pytest.fixture(autouse=True)
def fresh_plans():
    """A plan keeps the thresholds that it was made with."""
    forget_plans()
    yield
    forget_plans()


@pytest.fixture(params=["pairs", "blocks", "pieces"])
def arrangement(request, monkeypatch):
    """Lines of LONG elements get teams of two, of a block, or of two for each piece."""
    share, depth = {"pairs": (LONG // 2 + 1, LONG), "blocks": (1, LONG), "pieces": (LONG // 2 + 1, 4)}[request.param]
    monkeypatch.setattr(thread_teams, "SHARE", share)
    monkeypatch.setattr(thread_teams, "DEPTH", depth)
    assert thread_teams.arrange(3, LONG).has_too_few_blocks == (request.param == "pieces")


def random(*shape, dtype="float32"):
    return np.random.default_rng(shape).uniform(0.5, 1.5, shape).astype(dtype)


def results(device, function, arrays, with_gradients):
    opsmith.set_device(device)
    tensors = [opsmith.to_tensor(a, stop_gradient=not with_gradients or a.dtype.kind != "f") for a in arrays]
    found = function(*tensors)
    found = list(found) if isinstance(found, (list, tuple)) else [found]
    if with_gradients:
        upstream = opsmith.to_tensor(random(*found[0].shape))
        found += opsmith.grad(found[0], [x for x in tensors if not x.stop_gradient], upstream)
    return [x.numpy() for x in found]


def assert_as_on_cpu(function, *arrays, gradients=False, atol=2e-6):
    expected, actual = (results(device, function, arrays, gradients) for device in ("cpu", "gpu"))
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=atol, strict=True)


LINES = pytest.mark.parametrize(("shape", "axis"), [((3, LONG), 1), ((LONG, 3), 0)], ids=["rows", "columns"])


@LINES
def test_reductions(arrangement, shape, axis):
    names = ("sum", "prod", "max", "var", "logsumexp")
    assert_as_on_cpu(lambda x: [getattr(opsmith, name)(x, axis) for name in names], random(*shape))


def test_integers_and_axes_that_lie_apart(arrangement):
    x = (random(2, 2, LONG) * 100).astype("int64") - 100
    assert_as_on_cpu(lambda x: (x.sum([0, 2]), x.min([0, 2]), (x > 48).any([0, 2])), x, atol=0)


def test_nan_and_infinity_survive(arrangement):
    x = random(3, LONG)
    x[0, -1], x[1, 40] = np.nan, np.inf
    assert_as_on_cpu(lambda x: (x.sum(1), x.min(1), x.cumsum(1), F.softmax(x)), x)


@pytest.mark.parametrize("scale", [1e30, 1e-30])
def test_squares_beyond_the_range_of_float32(scale):
    assert_as_on_cpu(lambda x: opsmith.linalg.norm(x, 2, 1), random(2, LONG) * np.float32(scale), atol=0)


@pytest.mark.parametrize("shape", [(20_000,), (10_000, 2)])
def test_a_thread_adds_many_terms_accurately(monkeypatch, shape):
    monkeypatch.setattr(thread_teams, "SHARE", 20_000)
    monkeypatch.setattr(thread_teams, "DEPTH", 20_000)
    np.testing.assert_allclose(opsmith.full(shape, 1 / 255).mean(0).numpy(), np.float32(1 / 255), rtol=1e-7)


@LINES
@pytest.mark.parametrize("function", [F.softmax, F.log_softmax])
def test_softmax(arrangement, shape, axis, function):
    assert_as_on_cpu(lambda x: function(x, axis), random(*shape), gradients=True)


def test_causal_softmax(arrangement):
    assert_as_on_cpu(lambda x: _C_ops.masked_softmax(x, None, True), random(5, LONG))


def test_cross_entropy(arrangement):
    label, weight = np.array([LONG - 1, -100, 0]), random(LONG)
    assert_as_on_cpu(
        lambda x, y: F.cross_entropy(x, y, opsmith.to_tensor(weight)), random(3, LONG), label, gradients=True
    )


@pytest.mark.parametrize("shape", [(3, LONG), (LONG, 2)])
def test_layer_norm_far_from_zero(arrangement, shape):
    def normalize(x, scale, bias):
        return F.layer_norm(x, shape[1:], scale, bias, epsilon=0.1)

    assert_as_on_cpu(normalize, random(*shape) + 1000, random(shape[1]), random(shape[1]), gradients=True, atol=1e-5)


def test_batch_norm_with_large_planes(arrangement):
    def normalize(x, scale, bias):
        return F.batch_norm(x, opsmith.zeros([2]), opsmith.ones([2]), scale, bias, training=True)

    assert_as_on_cpu(normalize, random(2, 2, LONG, 1) + 1000, random(2), random(2), gradients=True, atol=1e-5)


@LINES
@pytest.mark.parametrize("backwards", [False, True])
def test_cumsum(arrangement, shape, axis, backwards):
    assert_as_on_cpu(lambda x: _C_ops.cumsum(x, axis, False, backwards, backwards), random(*shape))


def test_gradient_of_a_product_with_a_zero(arrangement):
    x = random(2, LONG)
    x[0, 30] = 0
    assert_as_on_cpu(lambda x: x.prod(1), x, gradients=True)


def test_improbable_inputs_are_counted_over_all_blocks(monkeypatch):
    monkeypatch.setattr(thread_teams, "SHARE", 1)
    x = opsmith.full([gpu.MAX_THREADS + 1], 2.0)
    with pytest.raises(ValueError, match=f"but {gpu.MAX_THREADS + 1} of"):
        F.binary_cross_entropy(x, x).numpy()


@pytest.fixture
def tensor_list(monkeypatch):
    """More tensors than one launch takes, of several dtypes and several pieces."""
    monkeypatch.setattr(norms, "PIECE", 16)
    monkeypatch.setattr(norms, "_FEW", 1)
    monkeypatch.setattr(loss_scaling, "PIECE", 16)
    return [random(40), random(0), *(random(n) for n in range(1, 10)), random(17, dtype="float16")]


def test_clipping_by_the_norm_of_many_tensors(tensor_list):
    factor = opsmith.zeros([1])
    _C_ops.clip_factor_(factor, list(map(opsmith.to_tensor, tensor_list)), 1.0)
    norm = np.linalg.norm(np.concatenate(tensor_list, dtype="float64"))
    np.testing.assert_allclose(factor.numpy(), 1 / norm, rtol=1e-6)


@pytest.mark.parametrize("spoilt", [None, 0, -2, -1])
def test_an_infinity_is_found_in_any_of_many_tensors(tensor_list, spoilt):
    if spoilt is not None:
        tensor_list[spoilt][-1] = np.inf
    _, found = _C_ops.check_finite_and_unscale_(list(map(opsmith.to_tensor, tensor_list)), opsmith.ones([1]))
    assert found.item() == (spoilt is not None)
