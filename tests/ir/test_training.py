"""Optimizers, scopes and clones in programs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opsmith
from opsmith import nn, optimizer, static

X = np.random.default_rng(0).normal(size=(4, 3)).astype("float32")
OPTIMIZERS = [name for name in optimizer.__all__ if name not in ("LBFGS", "Optimizer", "lr")]


def build(name):
    opsmith.seed(1)
    model, rate = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)), optimizer.lr.StepDecay(0.05, 2, 0.5)
    options = {"parameters": model.parameters(), "grad_clip": nn.ClipGradByGlobalNorm(0.5)}
    if name == "Muon":
        options["parameters"] = model.parameters()[::2]
    if name != "Rprop":  # which has neither a scheduler nor decay
        options |= {"learning_rate": rate, "lamb_weight_decay" if name == "Lamb" else "weight_decay": 0.1}
    return model, rate, getattr(optimizer, name)(**options)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_optimizer_with_scheduler_clipping_and_decay_steps_as_it_does_eagerly(name):
    model, rate, eager = build(name)
    for _ in range(5):
        model(opsmith.to_tensor(X)).square().sum().backward()
        eager.step()
        eager.clear_grad()
        rate.step()
    wanted = [parameter.numpy() for parameter in model.parameters()]

    main, startup, executor, scope = static.Program(), static.Program(), static.Executor(), static.Scope()
    with static.program_guard(main, startup):
        model, rate, built = build(name)
        added = built.apply_gradients(built.backward(model(static.data("x", [-1, 3])).square().sum()))
    assert added[-1] is main.global_block().ops[-1] and added[-1].inplace
    executor.run(startup, scope=scope)
    for _ in range(5):
        found = executor.run(main, {"x": X}, model.parameters(), scope=scope)
        rate.step()
    for got, want in zip(found, wanted, strict=True):
        assert_allclose(got, want, rtol=1e-4, atol=1e-6)


def variables():
    return {name: tensor.tolist() for name, tensor in static.global_scope().variables.items()}


@pytest.mark.parametrize("when", ["before", "after", "after own gradients"])
def test_a_clone_for_testing_shares_parameters_and_changes_none(main, when):
    linear, norm, executor = nn.Linear(3, 3), nn.BatchNorm1D(3), static.Executor()
    out = nn.Dropout(0.5)(norm(linear(static.data("x", [-1, 3]))))
    loss, adam = (out - static.data("y", [-1, 3])).square().mean(), optimizer.Adam(0.1)
    test = main.clone(for_test=True)
    if when == "after own gradients":
        adam.apply_gradients(zip(main.all_parameters(), static.gradients(loss, main.all_parameters()), strict=True))
    else:
        adam.minimize(loss)
    test = test if when == "before" else main.clone(for_test=True)
    test.verify()
    executor.run(static.default_startup_program())
    initial = variables()
    executor.run(main, {"x": X, "y": X})
    trained = variables()
    (got,) = executor.run(test, {"x": X}, [out])
    assert variables() == trained != initial
    parts = linear.weight, linear.bias, norm._mean, norm._variance, norm.weight, norm.bias
    weight, bias, mean, variance, gain, shift = (np.array(trained[part.name]) for part in parts)
    assert_allclose(got, (X @ weight + bias - mean) / np.sqrt(variance + 1e-5) * gain + shift, atol=1e-5)


def test_a_clone_for_testing_keeps_a_metric_built_after_minimize(main):
    out = nn.Linear(3, 1)(static.data("x", [-1, 3]))
    optimizer.Adam(0.1).minimize(out.mean())
    metric, executor = opsmith.concat([out, out * 2]).reshape([-1]).sum(), static.Executor()
    test = main.clone(for_test=True)
    executor.run(static.default_startup_program())
    before = variables()
    values, got = executor.run(test, {"x": X}, [out, metric])
    assert variables() == before
    assert_allclose(got, 3 * values.sum(), rtol=1e-5)


def test_a_clone_is_built_on_apart_from_its_original(main):
    x = static.data("x", [4, 3]) * 1
    x.reshape_([12])
    clone, text = main.clone(), str(main)
    with static.program_guard(clone):
        out = x + 1
    assert str(main) == text
    assert_allclose(static.Executor().run(clone, {"x": X}, [out])[0], X.ravel() + 1)


def test_each_scope_has_its_own_variables(main):
    weight = opsmith.create_parameter([], "float32", attr=nn.initializer.Constant(5))
    optimizer.SGD(1.0).minimize(weight * 1)
    executor, first, second = static.Executor(), static.Scope(), static.Scope()
    for scope, steps in ((first, 3), (second, 1)):
        with static.scope_guard(scope):
            executor.run(static.default_startup_program())
            for _ in range(steps):
                executor.run(main)
    assert [scope.find_var(weight.name).get_tensor().item() for scope in (first, second)] == [2, 4]
    assert static.global_scope().find_var(weight.name) is None
    executor.run(static.default_startup_program(), scope=first)
    assert executor.run(main, fetch_list=[weight], scope=first)[0] == 4


def test_a_scope_whose_variable_has_another_shape_is_refused(main):
    weight = opsmith.create_parameter([2], "float32")
    with static.program_guard(static.Program(), startup := static.Program()):
        opsmith.create_parameter([3], "float32", attr=opsmith.ParamAttr(name=weight.name))
    static.Executor().run(startup)
    with pytest.raises(RuntimeError, match=r"is float32\[3\] in the scope, and float32\[2\] here"):
        static.Executor().run(main, fetch_list=[weight])


def test_a_run_that_fails_in_the_forward_part_changes_no_variable(main):
    logits, labels = nn.Linear(3, 2)(static.data("x", [-1, 3])), static.data("y", [-1], "int64")
    optimizer.Adam(0.1).minimize(nn.functional.cross_entropy(logits, labels))
    executor = static.Executor()
    executor.run(static.default_startup_program())
    before = variables()
    for y, kind, message in [([0, 1], ValueError, "cross_entropy"), ([0, 1, 0, 9], IndexError, "9 is out of range")]:
        with pytest.raises(kind, match=message):
            executor.run(main, {"x": X, "y": y})
    assert variables() == before
