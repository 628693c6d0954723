"""Every write to a half-precision parameter reaches its master weight."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith as paddle
from opsmith import _C_ops, static
from tests.optimizers.kit import OPTIONS, make, parameters, train


def master_of(optimizer):
    return optimizer.state_dict()["param_0.master"]


@pytest.mark.parametrize(("name", "options"), [*((name, {}) for name in OPTIONS), ("SGD", {"weight_decay": 0.5})])
def test_a_partial_write_through_numpy(name, options):
    params, twins = parameters([(6,)], "float16"), parameters([(6,)], "float16")
    optimizer, twin = make(name, params, **options), make(name, twins, **options)
    for updater, weights in ((optimizer, params), (twin, twins)):
        updater._multi_precision = True
        train(updater, weights, range(3))
        np.asarray(weights[0])[:2] = 0.0, 5.0
    np.asarray(master_of(twin))[:2] = 0.0, 5.0
    train(optimizer, params, [3])
    train(twin, twins, [3])
    assert_array_equal(master_of(optimizer).numpy(), master_of(twin).numpy())
    assert (master_of(optimizer).numpy() != params[0].numpy())[2:].all()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_the_smallest_write_is_seen_and_rounding_is_not(dtype):
    rng = np.random.default_rng(0)
    ties = [1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-8, 1 + 3 * 2**-8, 2**-25, 3 * 2**-25, 0.0]
    wide = np.float32([*ties, *(rng.normal(size=999) * 10 ** rng.uniform(-9, 4, 999))])
    master, rate = paddle.to_tensor(wide), paddle.zeros([1])
    param = master.astype(dtype)
    _C_ops.sgd_(param, rate, paddle.zeros_like(param), master, True)
    assert_array_equal(master.numpy(), wide)
    np.asarray(param).view(np.uint16)[:] += 1  # the next number away from zero
    written = param.astype("float32").numpy()
    _C_ops.sgd_(param, rate, paddle.zeros_like(param), master, True)
    assert_array_equal(param.astype("float32").numpy(), written)


def test_a_write_inside_a_traced_step():
    (w,) = parameters([(4,)], "bfloat16")
    optimizer = paddle.optimizer.SGD(2**-12, [w], multi_precision=True)

    @paddle.jit.to_static
    def step():
        w.sum().backward()
        with paddle.no_grad():
            w[:2] = 0
        optimizer.step()
        optimizer.clear_grad()

    start = w.astype("float32").numpy()
    for _ in range(3):
        step()
    assert_allclose(master_of(optimizer).numpy(), [-(2**-12)] * 2 + [*(start[2:] - 3 * 2**-12)], rtol=1e-6)


def test_a_parameter_that_has_become_float32():
    (w,) = params = parameters([(4,)], "float16")
    optimizer = paddle.optimizer.SGD(0.0, params, multi_precision=True)
    train(optimizer, params, [0])
    w.data = paddle.full([4], 0.1)
    train(optimizer, params, [1])
    assert_array_equal(w.numpy(), np.float32([0.1] * 4))


def test_a_write_to_a_programs_scope():
    main, startup, scope = static.Program(), static.Program(), static.Scope()
    with static.program_guard(main, startup):
        w = static.create_parameter([2], "float16")
        paddle.optimizer.SGD(0.25, multi_precision=True).minimize(w.sum())
    executor = static.Executor()
    executor.run(startup, scope=scope)
    executor.run(main, scope=scope)
    scope.variables[w.name][:] = 1.0
    executor.run(main, scope=scope)
    assert scope.variables[w.name].tolist() == [0.75, 0.75]
