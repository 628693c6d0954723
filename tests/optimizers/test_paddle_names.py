"""Tensors as hyperparameters, the averaging optimizers' other modes, and `_legacy_C_ops`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opsmith as paddle
from opsmith import _legacy_C_ops, nn, static
from tests.optimizers.kit import make, normal, parameters, train, values

T = paddle.to_tensor


@pytest.mark.parametrize("traced", [False, True])
def test_a_tensor_is_read_at_every_step(traced):
    settings = {"learning_rate": 0.125, "beta1": 0.5, "beta2": 0.75, "epsilon": 0.25}
    tensors = {name: T([value]) for name, value in settings.items()}
    (ours, theirs), results = (parameters(), parameters()), []
    plain, given = make("Adam", theirs, **settings), make("Adam", ours, **tensors)
    if traced:
        given.step = paddle.jit.to_static(given.step)
    for steps in (range(3), range(3, 6)):
        train(plain, theirs, steps)
        train(given, ours, steps)
        results.append((values(ours), values(theirs)))
        for name in ("learning_rate", "beta1"):
            tensors[name].scale_(0.5)
        plain.set_lr(0.0625)
        plain._beta1 = 0.25
    assert_allclose(*zip(*results, strict=True), atol=1e-6)
    tensors["beta2"].scale_(2.0)
    with pytest.raises(ValueError, match="beta2 must be in"):
        train(given, ours, [6])


def run_averaged(in_program):
    x, start = normal(1, (4, 3)), nn.initializer.Assign(normal(0, (3, 2)))
    weight = paddle.create_parameter([3, 2], "float32", default_initializer=start)
    beta1 = paddle.create_parameter(
        [1], "float32", attr=paddle.ParamAttr(None, nn.initializer.Constant(0.5), trainable=False)
    )
    optimizer = paddle.incubate.LookAhead(make("Adam", [weight], beta1=beta1), 0.25, 2)
    executor = static.Executor() if in_program else None
    if in_program:
        optimizer.minimize((static.data("x", [4, 3]) @ weight).square().sum())
    average = paddle.incubate.ModelAverage(0.5, [weight], 2, 3)
    if in_program:
        executor.run(static.default_startup_program())
    for _ in range(7):
        if in_program:
            executor.run(feed={"x": x})
        else:
            (loss := (T(x) @ weight).square().sum()).backward()
            optimizer.minimize(loss)
            average.minimize(loss)
            optimizer.clear_grad()
    held = static.global_scope().variables[weight.name] if in_program else weight
    with average.apply(executor):
        mean = held.numpy()
    return mean, held.numpy()


def test_lookahead_and_model_average_in_a_program():
    with static.program_guard(static.Program(), static.Program()), static.scope_guard(static.Scope()):
        built = run_averaged(True)
    assert_allclose(built, run_averaged(False), atol=1e-5)
    assert np.abs(built[0] - built[1]).max() > 0.01


def test_legacy_ops_take_names_and_values():
    x = T([[1.0, 2.0]])
    assert _legacy_C_ops.matmul_v2(x, x, "trans_y", True, "use_mkldnn", False).tolist() == [[5]]
    assert _legacy_C_ops.reduce_sum(x, "dim", [1], "keep_dim", True).tolist() == [[3]]
    assert _legacy_C_ops.scale_(x, "scale", 2.0) is x
    assert _legacy_C_ops.sgd(x, T([0.5]), paddle.ones([1, 2]), x) is x
    assert x.tolist() == [[1.5, 3.5]]
    with pytest.raises(ValueError, match="must be the input that it replaces"):
        _legacy_C_ops.sgd(x, T([0.5]), x.clone(), x.clone())
    with pytest.raises(TypeError, match="no attribute 'transpose_y'"):
        _legacy_C_ops.matmul_v2(x, x, "transpose_y", True)
    with pytest.raises(TypeError, match="left over"):
        _legacy_C_ops.scale(x, "scale")
    assert not hasattr(_legacy_C_ops, "nothing")
