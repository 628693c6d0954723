"""Where eager mode has no gradient, a program has none, and an optimizer leaves the parameter alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opsmith
from opsmith import jit, nn, optimizer, static, to_tensor
from opsmith.jit import to_static
from opsmith.static.nn import cond, while_loop

SIGNS = [1.0, 1.0, -1.0, 1.0, 1.0, -1.0, 1.0]
OPTIMIZERS = {
    **{name: lambda p, name=name: getattr(optimizer, name)(0.1, parameters=p) for name in ("Rprop", "Lamb", "AdamW")},
    **{
        name: lambda p, name=name: getattr(optimizer, name)(0.1, parameters=p, weight_decay=0.1)
        for name in ("SGD", "Momentum", "Adam", "Adamax", "NAdam", "RAdam", "Adagrad", "Adadelta", "RMSProp", "ASGD")
    },
    "clipped": lambda p: optimizer.AdamW(0.1, parameters=p, grad_clip=nn.ClipGradByGlobalNorm(0.5)),
}


def leaf(values):
    return to_tensor(values, stop_gradient=False)


def eagerly(function):
    return function


class Experts(nn.Layer):
    def __init__(self):
        super().__init__()
        self.shared, self.first, self.second = (
            self.create_parameter([2], default_initializer=nn.initializer.Constant(value)) for value in (0.5, 1.0, 2.0)
        )

    def forward(self, x):
        if x.sum() > 0:
            return (x * self.shared * self.first).sum()
        return (x * self.shared * self.second).sum()

    def state(self):
        return [p.tolist() for p in self.parameters()], [p.grad is None for p in self.parameters()]


def train(wrap, make, update, *, as_program=True):
    model, states = Experts(), []
    trainer, scaler = make(model.parameters()), opsmith.amp.GradScaler(init_loss_scaling=4.0)
    step = wrap(lambda x: update(model, trainer, scaler, x))
    for sign in SIGNS:
        step(to_tensor([sign, 2 * sign]))
        assert wrap is eagerly or not (as_program and step._last.needs_eager_mode)
        states.append(model.state())
    return states


def compare(make, update, **options):
    for got, want in zip(*(train(wrap, make, update, **options) for wrap in (to_static, eagerly)), strict=True):
        assert_allclose(got[0], want[0], rtol=1e-5)
        assert got[1] == want[1]


def plain(model, trainer, scaler, x):
    model(x).backward()
    trainer.step()
    trainer.clear_grad(set_to_zero=False)


def zeroing(model, trainer, scaler, x):
    model(x).backward()
    trainer.step()
    trainer.clear_grad()


def clearing_first(model, trainer, scaler, x):
    trainer.clear_grad(set_to_zero=False)
    loss = model(x)
    loss.backward()
    trainer.minimize(loss)


def accumulating(model, trainer, scaler, x):
    model(x).backward()
    model(x + 1.25).backward()
    model.clear_gradients()
    model(x * 2).backward()
    trainer.step()
    trainer.clear_grad(set_to_zero=False)


def scaling(model, trainer, scaler, x):
    scaler.scale(model(x)).backward()
    scaler.step(trainer)
    scaler.update()
    trainer.clear_grad(set_to_zero=False)


def overflowing(model, trainer, scaler, x):
    scaling(model, trainer, scaler, x * opsmith.where(x[0] > 0, 1.0, np.inf).astype("float32"))


def by_hand(model, trainer, scaler, x):
    model(x).backward()
    reached = [p for p in model.parameters() if p.grad is not None]
    with opsmith.no_grad():
        for p in reached:
            p.subtract_((p.grad + p) * (0.1 / len(reached)))
    trainer.clear_grad(set_to_zero=False)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_optimizer_skips_the_side_not_taken(name):
    compare(OPTIMIZERS[name], plain)


@pytest.mark.parametrize("update", [zeroing, clearing_first, accumulating, scaling, overflowing])
def test_ways_to_step(update):
    compare(OPTIMIZERS["AdamW"], update)


def test_python_code_may_ask_whether_a_gradient_is_none():
    compare(OPTIMIZERS["SGD"], by_hand, as_program=False)


def test_a_users_clip_gets_only_the_gradients_that_exist():
    def averaging(pairs):
        return [(param, grad / len(pairs)) for param, grad in pairs]

    compare(lambda p: optimizer.SGD(0.1, p, grad_clip=averaging), plain, as_program=False)


@pytest.mark.parametrize("way", ["minimize", "rescaled", "scaler"])
def test_a_program_skips_the_side_not_taken(way):
    model, main, startup = Experts(), static.Program(), static.Program()
    trainer = OPTIMIZERS["AdamW"](model.parameters())
    with static.program_guard(main, startup):
        x = static.data("x", [2])
        loss = (x * model.shared * cond(x.sum() > 0, lambda: model.first, lambda: model.second)).sum()
        if way == "minimize":
            trainer.minimize(loss)
        elif way == "rescaled":
            trainer.apply_gradients([(param, grad * 2) for param, grad in trainer.backward(loss / 2)])
        else:
            scaler = opsmith.amp.GradScaler(init_loss_scaling=4.0)
            scaler.minimize(trainer, scaler.scale(loss))
    executor, scope = static.Executor(), static.Scope()
    executor.run(startup, scope=scope)
    for sign, (want, _) in zip(SIGNS, train(eagerly, OPTIMIZERS["AdamW"], plain), strict=True):
        executor.run(main, {"x": [sign, 2 * sign]}, scope=scope)
        assert_allclose(model.state()[0], want, rtol=1e-5)


@pytest.mark.parametrize("mix", [lambda g, other: g + other, lambda g, other: (g[:].add_(other), g)[1]])
def test_a_gradient_exists_once_something_else_has_gone_into_it(mix):
    model, main = Experts(), static.Program()
    with static.program_guard(main):
        x = static.data("x", [2])
        (grad,) = static.gradients(cond(x.sum() > 0, lambda: x * model.first, lambda: x), model.first)
        optimizer.SGD(0.25).apply_gradients([(model.first, mix(grad, x))])
    static.Executor().run(main, {"x": [-1.0, -2.0]})
    assert model.first.tolist() == [1.25, 1.5]


def test_a_loop_of_no_turns_leaves_variables_of_the_scope_alone():
    main, startup, executor = static.Program(), static.Program(), static.Executor()
    with static.program_guard(main, startup), static.scope_guard(static.Scope()):
        turns, model = static.data("turns", [], "int64"), Experts()
        _, y = while_loop(lambda i, _: i < turns, lambda i, y: (i + 1, y * model.first), [0, model.shared])
        optimizer.SGD(0.1, weight_decay=1.0).minimize(y.sum())
        executor.run(startup)
        assert_allclose(executor.run(main, {"turns": 0}, [model.shared, model.first]), [[0.35] * 2, [1, 1]], rtol=1e-6)
        assert_allclose(executor.run(main, {"turns": 1}, [model.first])[0], [0.865] * 2, rtol=1e-6)


@pytest.mark.parametrize(("values", "want"), [([0, 0], [1, 1]), ([3, 4], [0.032, -0.024])])
def test_a_guard_keeps_a_singular_point_out_of_the_gradient(values, want):
    with static.program_guard(main := static.Program()):
        x = static.data("x", [2])
        x.stop_gradient = False
        norm = (x * x).sum().sqrt()
        grads = static.gradients(cond(norm > 1e-6, lambda: x / norm, lambda: x), x)
    assert_allclose(static.Executor().run(main, {"x": values}, grads)[0], want, rtol=1e-5)


def test_a_value_that_a_loop_overwrites_has_no_gradient():
    @to_static
    def last(x, w, turns):
        y = x.sqrt()
        for _ in range(turns):
            y = w * 2
        return y

    for turns, want in (0, ([np.inf], None)), (2, (None, [2])):
        x, w = leaf([0.0]), leaf([1.0])
        last(x, w, to_tensor(turns)).backward()
        assert tuple(None if t.grad is None else t.grad.tolist() for t in (x, w)) == want


def taking_grad(x, w, allow_unused):
    y = x * w if x > 0 else x * 2
    (grad,) = opsmith.grad(y, w, allow_unused=allow_unused)
    return "unused" if grad is None else grad.sum()


def test_grad_inside_gives_none_or_raises():
    traced = to_static(taking_grad)
    for allow_unused in (True, False):
        assert traced(leaf([3.0]), leaf([1.0]), allow_unused).item() == 3
    assert traced(leaf([-3.0]), leaf([1.0]), True) == "unused"
    with pytest.raises(ValueError, match="do not depend on input 0"):
        traced(leaf([-3.0]), leaf([1.0]), False)


def test_a_gradient_that_may_be_none_cannot_be_saved(tmp_path):
    with pytest.raises(NotImplementedError, match="None for some inputs"):
        jit.save(lambda x, w: taking_grad(x, w, True), tmp_path / "model", [static.InputSpec([1])] * 2)


def test_a_write_to_a_cleared_gradient_does_not_outlast_the_call():
    w = leaf([1.0])
    w.sum().backward()

    @to_static
    def nudge():
        return w.grad.add_(opsmith.ones([1])) * 1

    for _ in range(2):
        w.clear_grad()
        assert nudge().tolist() == w.grad.tolist() == [1]


def in_a_branch(x, w):
    return ((x * w).sum() if x.sum() > 0 else opsmith.zeros([])) * 2


def in_a_loop(x, w):
    a, b = x, x
    for _ in range(int(x.sum())):
        a, b = b, (b * w if x.sum() < 3 else b.detach())
    return a.sum() + x.sum()


def asked_inside(x, w):
    return w * (2 if in_a_branch(x, w).stop_gradient else 3)


def made_a_leaf(x, w):
    loss = in_a_branch(x, w)
    loss.stop_gradient = False
    return loss


def copied_to_a_leaf(x, w):
    return to_tensor(in_a_branch(x, w), stop_gradient=False) * 2


@pytest.mark.parametrize("function", [in_a_branch, in_a_loop, asked_inside, made_a_leaf, copied_to_a_leaf])
def test_a_result_needs_a_gradient_only_on_the_runs_where_it_does_in_eager_mode(function):
    traced, w = to_static(function), to_tensor([2.0], stop_gradient=False)
    for value in (-1.0, 1.0, 2.0, 3.0):
        got, want = (each(to_tensor([value]), w) for each in (traced, function))
        assert (got.stop_gradient, got.tolist()) == (want.stop_gradient, want.tolist())
    assert traced._last.needs_eager_mode == (function in (asked_inside, made_a_leaf))


def test_a_copy_by_to_tensor_is_a_new_leaf():
    x = to_tensor([2.0], stop_gradient=False)
    to_static(lambda x: (to_tensor(x * 2, stop_gradient=False) * x).sum())(x).backward()
    assert x.grad.item() == 4
