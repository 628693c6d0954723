import numpy as np
import pytest
from numpy.testing import assert_allclose

import opsmith as paddle
from opsmith.nn import ClipGradByGlobalNorm, ClipGradByNorm, ClipGradByValue
from opsmith.regularizer import L1Decay, L2Decay
from tests.optimizers.kit import parameter, values


def with_gradients(*grads, start=0.0, dtype="float32"):
    params = [parameter(np.full(len(grad), start), dtype) for grad in grads]
    for param, grad in zip(params, grads, strict=True):
        param.grad = paddle.to_tensor(grad, dtype)
    return params


@pytest.mark.parametrize(
    ("clip", "expected"),
    [
        (ClipGradByValue(3.5), [3, -3.5, 3.5]),
        (ClipGradByValue(5, min=-1), [3, -1, 5]),
        (ClipGradByNorm(6), [3, -4, 6]),
        (ClipGradByGlobalNorm(6.5), [1.5, -2, 6]),
        (ClipGradByGlobalNorm(14), [3, -4, 12]),
    ],
)
def test_clips_respect_need_clip_and_leave_the_gradients_alone(clip, expected):
    params = with_gradients([3, -4], [12], [100])
    params[2].need_clip = False
    assert_allclose(values([grad for _, grad in clip([(p, p.grad) for p in params])]), [*expected, 100])
    paddle.optimizer.SGD(1.0, params, grad_clip=clip).step()
    assert_allclose(-values(params), [*expected, 100])
    assert_allclose(values([p.grad for p in params]), [3, -4, 12, 100])


def test_each_group_has_its_own_norm_and_may_have_its_own_clip():
    params = with_gradients([3, 4], [12], [7], [9])
    groups = [{"params": param} for param in params]
    groups[2]["grad_clip"], groups[3]["grad_clip"] = ClipGradByValue(2), None
    paddle.optimizer.SGD(1.0, groups, grad_clip=ClipGradByGlobalNorm(1)).step()
    assert_allclose(-values(params), [0.6, 0.8, 1, 2, 9], rtol=1e-6)


@pytest.mark.parametrize(("dtype", "size"), [("float32", 1e30), ("float16", 1e4), ("float64", 1.0)])
def test_a_norm_whose_square_overflows_is_still_clipped(dtype, size):
    params = with_gradients([3 * size], [4 * size], dtype=dtype)
    paddle.optimizer.SGD(1.0, params, grad_clip=ClipGradByGlobalNorm(1)).step()
    assert_allclose(-values(params), [0.6, 0.8], rtol=1e-3)


@pytest.mark.parametrize("clip", [ClipGradByValue(1), ClipGradByNorm(1), ClipGradByGlobalNorm(1)])
def test_clipping_does_not_hide_a_nan(clip):
    (param,) = with_gradients([np.nan])
    assert np.isnan(clip([(param, param.grad)])[0][1].item())


@pytest.mark.parametrize("kind", [paddle.optimizer.SGD, paddle.optimizer.Momentum])
def test_decay_follows_clipping_and_a_parameters_own_regularizer_wins(kind):
    params = with_gradients([9], [9], [9], [9], start=-2.0)
    params[1].regularizer, params[2].regularizer, params[3].regularizer = L1Decay(0.25), L2Decay(2), L2Decay(0)
    kind(1.0, parameters=params, weight_decay=0.25, grad_clip=ClipGradByValue(1)).step()
    assert_allclose(-2 - values(params), [0.5, 0.75, -3, 1])


def test_a_regularizer_returns_its_term():
    param = parameter([-2, 0, 4])
    assert (L1Decay(0.5)(param, None).tolist(), L2Decay(0.5)(param, None).tolist()) == ([-0.5, 0, 0.5], [-1, 0, 2])


@pytest.mark.parametrize("make", [ClipGradByValue, ClipGradByNorm, ClipGradByGlobalNorm, L1Decay, L2Decay])
def test_a_negative_limit_is_refused(make):
    with pytest.raises(ValueError, match=make.__name__):
        make(-1.0)
