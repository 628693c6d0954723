"""Each gradient is unscaled exactly once, whatever the order of calls."""

import pytest

import opsmith as paddle
from opsmith import amp
from tests.optimizers.kit import make, parameter


class Training:
    """One weight that starts at 0, whose loss has the gradient 1, and two SGD optimizers of rate 1 that share it."""

    def __init__(self):
        self.w = parameter([0.0])
        self.first, self.second = make("SGD", [self.w], 1.0), make("SGD", [self.w], 1.0)
        self.scaler = amp.GradScaler(init_loss_scaling=8.0, incr_every_n_steps=1)
        self.other_scaler = amp.GradScaler(init_loss_scaling=256.0)

    def backward(self):
        self.scaler.scale(self.w.sum()).backward()

    def two_scalers(self):
        self.other_scaler.scale(self.w.sum()).backward()

    def plain(self):
        self.w.sum().backward()

    def backward_twice(self):
        loss = self.scaler.scale(self.w.sum()) / 2
        loss.backward(retain_graph=True)
        self.unscale()
        loss.backward()

    def assign(self):
        (self.w.grad,) = paddle.grad(self.scaler.scale(self.w.sum()), self.w)

    def halve(self):
        self.w.grad = self.w.grad / 2

    def unscale(self):
        self.scaler.unscale_(self.first)

    def clear(self):
        self.first.clear_grad()

    def step(self):
        self.scaler.step(self.first)

    def step_second(self):
        self.scaler.step(self.second)

    def update(self):
        self.scaler.update()


# Calls, and how far they move the weight.
ORDERS = {
    "backward unscale step": 1,
    "backward unscale clear backward step": 1,
    "backward unscale clear backward unscale step": 1,
    "backward unscale backward step": 2,
    "backward unscale halve backward step": 1.5,
    "backward unscale plain step": 2,
    "backward unscale halve step step_second": 1,
    "backward step step_second": 2,
    "backward step update step_second": 2,
    "backward step clear backward step_second": 2,
    "backward step update backward step": 3,
    "backward two_scalers step": 2,
    "backward_twice step": 1,
    "assign unscale assign step": 1,
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("mode", ["eager", "one trace", "a trace for each call", "every other call traced"])
def test_any_order_of_calls(order, mode):
    training = Training()
    calls = [getattr(training, name) for name in (*order.split(), "update", "clear")]
    if mode == "a trace for each call":
        calls = list(map(paddle.jit.to_static, calls))
    elif mode == "every other call traced":
        calls[1::2] = map(paddle.jit.to_static, calls[1::2])

    def run():
        for call in calls:
            call()

    run = paddle.jit.to_static(run) if mode == "one trace" else run
    for count in (1, 2, 3):
        run()
        assert training.w.item() == -count * ORDERS[order]
    assert training.scaler.get_loss_scaling() == 8 * 2 ** (3 * (1 + order.count("update")))


def test_an_update_between_a_backward_pass_and_its_step():
    a, b, scaler = parameter([0.0]), parameter([0.0]), amp.GradScaler(init_loss_scaling=8.0, incr_every_n_steps=1)
    loss = scaler.scale((a + b).sum())
    loss.backward()
    for weight in (a, b):
        scaler.minimize(make("SGD", [weight], 1.0), loss)
    assert (a.item(), b.item(), scaler.get_loss_scaling()) == (-1, -1, 32)


@pytest.mark.parametrize("traced", ["", "scale", "backward", "steps", "scale steps", "backward steps"])
def test_an_update_while_a_gradient_waits_outside_a_trace(traced):
    a, b, scaler = parameter([0.0]), parameter([0.0]), amp.GradScaler(init_loss_scaling=8.0, incr_every_n_steps=1)
    first, second = make("SGD", [a], 1.0), make("SGD", [b], 1.0)

    def maybe_traced(name, function):
        return paddle.jit.to_static(function) if name in traced else function

    def take_step(optimizer):
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()

    scale = maybe_traced("scale", lambda: scaler.scale((a + b).sum()))
    backward = maybe_traced("backward", lambda: scale().backward())
    steps = [maybe_traced("steps", lambda optimizer=optimizer: take_step(optimizer)) for optimizer in (first, second)]
    for _ in range(3):
        for call in (backward, steps[0], backward, steps[1], steps[0]):
            call()
    assert (a.item(), b.item()) == (-6, -6)


@pytest.mark.parametrize("convert", [lambda function: function, paddle.jit.to_static])
def test_one_backward_pass_through_several_scaled_losses(convert):
    a, b = parameter([0.0]), parameter([0.0])
    one, other = amp.GradScaler(init_loss_scaling=8.0), amp.GradScaler(init_loss_scaling=256.0)
    optimizer = make("SGD", [a, b], 1.0)

    def step(scaler, at):
        loss = one.scale(a.sum()) if a.sum() < 1 else one.scale(2 * a.sum())
        (loss + scaler.scale((a, b)[at].sum())).backward()
        one.step(optimizer)
        one.update()
        optimizer.clear_grad()

    convert(step)(one, 0)
    convert(step)(other, 1)
    with pytest.raises(RuntimeError, match="different loss scales"):
        convert(step)(other, 0)
    assert (a.item(), b.item(), a.grad.item()) == (-3, -1, 0)


def test_a_gradient_that_is_refilled_in_place():
    training = Training()
    training.w.grad = paddle.zeros([1])
    for _ in range(3):
        training.w.grad.set_value(paddle.grad(training.scaler.scale(training.w.sum()), training.w)[0])
        training.step()
        training.update()
    assert training.w.item() == -3


def test_a_gradient_of_unknown_scale_is_refused():
    training = Training()
    training.backward()
    training.unscale()
    training.assign()
    training.halve()
    with pytest.raises(RuntimeError, match=r"call update\(\) when you give up"):
        training.step()
