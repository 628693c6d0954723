import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith as paddle
from opsmith.runtime.cpu import memory
from tests.optimizers.kit import OPTIONS, every_optimizer, make, normal, parameter, parameters, train, values


@every_optimizer
@pytest.mark.parametrize("shape", [(3, 4), (3, 1), (1, 4)])
def test_a_transposed_gradient_gives_the_same_update(name, shape):
    params = [parameter(normal(0, shape)) for _ in range(2)]
    optimizer = make(name, params)
    for step, transposed in enumerate([True, True, False, True]):
        grad = normal(step + 1, shape)
        params[0].grad = paddle.to_tensor(grad)
        params[1].grad = paddle.to_tensor(grad.T.copy()).transpose([1, 0]) if transposed else paddle.to_tensor(grad)
        optimizer.step()
    assert_array_equal(params[0].numpy(), params[1].numpy())


@every_optimizer
def test_empty_parameters_do_not_hide_the_others(name):
    params = [parameter(np.ones(size)) for size in (1, 1, 0, 1, 0, 1)]
    for param in params:
        param.grad = paddle.ones_like(param)
    make(name, params[:5]).step()
    make(name, params[5:]).step()
    assert params[5].item() < 1
    assert_array_equal(values(params), params[5].item())


@every_optimizer
@pytest.mark.parametrize("master", [False, True])
def test_float16_with_tiny_gradients_is_computed_in_float32(name, master):
    grad = np.array([0, 1e-5], "float16")
    half, single = parameter([1, 1], "float16"), parameter([1, 1])
    half.grad, single.grad = paddle.to_tensor(grad), paddle.to_tensor(grad, "float32")
    optimizer = make(name, [half, single])
    optimizer._multi_precision = master
    optimizer.step()
    assert np.isfinite(single.numpy()).all()
    assert_array_equal(half.numpy(), single.numpy().astype("float16"))


def test_master_weights_gather_steps_and_decay_too_small_for_bfloat16():
    param = parameter([1.0], "bfloat16")
    param.grad = paddle.ones_like(param)
    optimizer = paddle.optimizer.SGD(1e-3, [param], weight_decay=1e-3, multi_precision=True)
    expected = 1.0
    for _ in range(50):
        optimizer.step()
        expected -= 1e-3 * (1 + 1e-3 * expected)
    assert optimizer.state_dict()["param_0.master"].item() == pytest.approx(expected, abs=2e-6)
    assert param.item() == pytest.approx(expected, abs=2**-9)


@every_optimizer
def test_a_program_trains_as_eager_code_does(name):
    def build():
        start = paddle.ParamAttr(initializer=paddle.nn.initializer.Assign(normal(0, (3, 4))), learning_rate=0.5)
        weight = paddle.create_parameter([3, 4], "float32", attr=start)
        weight.regularizer = paddle.regularizer.L1Decay(0.1)
        return weight, make(name, [weight], grad_clip=paddle.nn.ClipGradByGlobalNorm(1.0))

    weight, optimizer = build()
    for _ in range(5):
        loss = (weight * weight).sum()
        loss.backward()
        optimizer.minimize(loss)
        optimizer.clear_grad()
    main, startup, executor = paddle.static.Program(), paddle.static.Program(), paddle.static.Executor()
    with paddle.static.program_guard(main, startup):
        twin, static = build()
        static.minimize((twin * twin).sum())
    executor.run(startup)
    results = [executor.run(main, fetch_list=[twin]) for _ in range(5)]
    assert_allclose(results[-1][0], weight.numpy(), atol=1e-6)
    assert static.state_dict().keys() == optimizer.state_dict().keys()


@pytest.mark.parametrize("name", [name for name in OPTIONS if name != "Adafactor"])  # which needs its update twice
def test_a_large_step_makes_no_temporary_of_the_parameters_size(name, monkeypatch):
    (param,) = parameters([(300_001,)])
    optimizer = make(name, [param])
    train(optimizer, [param], [0])
    sizes, take = [], memory._POOL.take
    monkeypatch.setattr(memory._POOL, "take", lambda size: sizes.append(size) or take(size))
    optimizer.step()
    assert not sizes
    param.detach().clone()
    assert sizes


def test_lamb_takes_the_same_step_in_one_pass_and_in_two():
    start, grad = normal(0, 1000), normal(1, 1000)
    params = [parameter(np.tile(start, copies)) for copies in (1, 100)]
    for param in params:
        param.grad = paddle.to_tensor(np.resize(grad, param.size))
    optimizer = make("Lamb", params)
    optimizer.step()
    optimizer.step()
    assert_allclose(params[1].numpy(), np.tile(params[0].numpy(), 100), atol=1e-5)


def test_nadams_momentum_schedule_outlasts_the_range_of_float32():
    param = parameter([0.0])
    optimizer = paddle.optimizer.NAdam(0.01, parameters=[param])
    param.grad = paddle.zeros([1])
    for _ in range(4999):
        optimizer.step()
    param.grad = paddle.ones([1])
    optimizer.step()
    mu, mu_next = (0.9 * (1 - 0.96 ** (0.004 * t) / 2) for t in (5000, 5001))
    assert param.item() == pytest.approx(-0.01 * (mu_next * 0.1 + 1 - mu) / np.sqrt(0.001 / (1 - 0.999**5000)), 1e-4)


def test_asgd_averages_the_last_gradients():
    param = parameter([0.0])
    optimizer = paddle.optimizer.ASGD(1.0, 3, [param])
    for grad in (3.0, 9.0, 6.0, 0.0, 3.0):
        param.grad = paddle.to_tensor([grad])
        optimizer.step()
    assert param.item() == pytest.approx(-(3 + 6 + 6 + 5 + 3))


def test_rprop_follows_the_sign_of_tiny_gradients():
    param = parameter([0.0])
    param.grad = paddle.to_tensor([1e-30])
    optimizer = paddle.optimizer.Rprop(1.0, parameters=[{"params": [param], "learning_rate": 0.5}], etas=(0.5, 2))
    optimizer.step()
    optimizer.step()
    assert param.item() == -1.5
    with pytest.raises(RuntimeError, match="no learning rate to set"):
        optimizer.set_lr(0.1)


@pytest.mark.parametrize(
    ("name", "decay", "exclusion"),
    [
        ("AdamW", "weight_decay", {"apply_decay_param_fun": lambda name: name != "a_bias"}),
        ("Lamb", "lamb_weight_decay", {"exclude_from_weight_decay_fn": lambda param: param.name == "a_bias"}),
        ("Lars", "lars_weight_decay", {"exclude_from_weight_decay": ["bias"]}),
    ],
)
def test_a_parameter_can_be_left_out_of_the_decay(name, decay, exclusion):
    left_out, grouped = parameters(), parameters()
    left_out[1].name = "a_bias"
    train(make(name, left_out, **{decay: 0.5}, **exclusion), left_out, [0, 1])
    train(make(name, [{"params": grouped[0]}, {"params": grouped[1], decay: 0}], **{decay: 0.5}), grouped, [0, 1])
    assert_array_equal(values(left_out), values(grouped))


def test_a_deep_copy_trains_on_its_own():
    params = parameters()
    optimizer = make("Adam", params)
    train(optimizer, params, [0, 1])
    twins, twin = copy.deepcopy((params, optimizer))
    twin.set_lr(0.0)
    train(twin, twins, [2])
    assert_array_equal(values(twins), values(params))
    train(optimizer, params, [2])
    assert (values(twins) != values(params)).all()


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("Adam", {"beta1": 1.0}, ValueError, r"Adam: beta1 must be in \[0, 1\)"),
        ("AdamW", {"use_lowprecision_moment": True}, NotImplementedError, "use_lowprecision_moment"),
        ("SGD", {"weight_decay": -1.0}, ValueError, "weight_decay"),
        ("SGD", {"grad_clip": 1.0}, TypeError, "grad_clip"),
        ("ASGD", {"batch_num": 0}, ValueError, "batch_num must be at least 1"),
        ("Rprop", {"etas": (1.2, 0.5)}, ValueError, "etas"),
        ("Rprop", {"learning_rate_range": (1, 2)}, ValueError, "learning_rate_range"),
        ("Lars", {"exclude_from_weight_decay": "bias"}, TypeError, "list of strings"),
    ],
)
def test_bad_options_are_refused(name, options, error, message):
    with pytest.raises(error, match=message):
        make(name, parameters(), **options)


@pytest.mark.parametrize("option", [{"beta1": 1.5}, {"learning_rate": -1.0}, {"rho": 0.5}])
def test_a_bad_group_option_stops_the_whole_step(option):
    params = parameters()
    with pytest.raises(ValueError, match=next(iter(option))):
        train(make("Adam", [{"params": params[0]}, {"params": params[1], **option}]), params, [0])
    assert_array_equal(values(params), values(parameters()))
