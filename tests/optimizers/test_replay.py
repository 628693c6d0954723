"""A recorded step must be used whenever it can be, and never once something that it depends on has changed."""

import pytest
from numpy.testing import assert_array_equal

import opsmith as paddle
from opsmith.nn import ClipGradByGlobalNorm, ClipGradByValue
from opsmith.regularizer import L1Decay, L2Decay
from tests.optimizers.kit import count_hook_calls, every_optimizer, make, parameters, train, values


def replayed_and_not(name, build, script):
    """The parameters after `script`, with and without replays."""
    results = []
    for replays in (True, False):
        params = parameters([(3, 4), (5,), (2,)])
        optimizer = make(name, **build(params))
        optimizer._update_is_fixed = replays
        script(optimizer, params)
        results.append(values(params))
    return results


@every_optimizer
def test_clipping_decay_and_idle_parameters_are_all_replayed(name):
    def build(params):
        params[0].regularizer, params[2].stop_gradient = L2Decay(0.1), True
        return {"parameters": params + parameters([(2,)]), "grad_clip": ClipGradByGlobalNorm(1.0)}

    def script(optimizer, params):
        calls = count_hook_calls(optimizer)
        train(optimizer, params, range(4))
        optimizer.clear_grad()
        train(optimizer, params[:1], [4])  # the other gradient stays zero
        assert len(calls) == (2 if optimizer._update_is_fixed else 10)

    assert_array_equal(*replayed_and_not(name, build, script))


CHANGES = {
    "parameter rate": lambda o, p: p[0].optimize_attr.update(learning_rate=0.5),
    "optimize_attr": lambda o, p: setattr(p[0], "optimize_attr", {"learning_rate": 0.5}),
    "regularizer": lambda o, p: setattr(p[1], "regularizer", L1Decay(0.3)),
    "own coefficient": lambda o, p: setattr(p[0].regularizer, "coeff", 0.7),
    "shared coefficient": lambda o, p: setattr(o._weight_decay, "coeff", 0.7),
    "need_clip": lambda o, p: setattr(p[0], "need_clip", False),
    "clip_norm": lambda o, p: setattr(o._grad_clip, "clip_norm", 0.1),
    "group's clip": lambda o, p: setattr(o._param_groups[1]["grad_clip"], "max", 0.01),
    "group option": lambda o, p: o._param_groups[0].update(beta1=0.1),
    "group rate": lambda o, p: o._param_groups[1].update(learning_rate=0.1),
    "group replaced": lambda o, p: o._param_groups.__setitem__(1, {"params": p[1:2], "epsilon": 1.0}),
    "group added": lambda o, p: o._add_param_group({"params": p[2]}),
    "parameter added": lambda o, p: o._param_groups[0]["params"].append(p[2]),
    "attribute": lambda o, p: setattr(o, "_epsilon", 1.0),
    "set_lr": lambda o, p: o.set_lr(0.5),
    "set_lr_scheduler": lambda o, p: o.set_lr_scheduler(paddle.optimizer.lr.StepDecay(0.5, 1)),
    "frozen": lambda o, p: setattr(p[0], "stop_gradient", True),
}


@pytest.mark.parametrize("change", CHANGES)
def test_no_change_is_missed(change):
    def build(params):
        params[0].regularizer = L2Decay(0.1)
        groups = [{"params": params[0]}, {"params": params[1], "grad_clip": ClipGradByValue(0.5)}]
        return {"parameters": groups, "grad_clip": ClipGradByGlobalNorm(1.0), "weight_decay": L2Decay(0.2)}

    def script(optimizer, params):
        train(optimizer, params, [0, 1])
        CHANGES[change](optimizer, params)
        train(optimizer, params, [2, 3])

    replayed, plain = replayed_and_not("Adam", build, script)
    assert_array_equal(replayed, plain)
    assert (replayed != replayed_and_not("Adam", build, lambda o, p: train(o, p, range(4)))[0]).any()


def test_two_sets_of_parameters_can_take_turns():
    def script(optimizer, params):
        calls = count_hook_calls(optimizer)
        for step in range(6):
            train(optimizer, params[: 1 + step % 2], [step])
            optimizer.clear_grad(set_to_zero=False)
        assert len(calls) == (3 if optimizer._update_is_fixed else 9)

    assert_array_equal(*replayed_and_not("Momentum", lambda params: {"parameters": params}, script))


def test_a_schedule_and_an_unrelated_new_layer_need_no_new_recording():
    (param,) = parameters([(1,)])
    start, scheduler = param.item(), paddle.optimizer.lr.ExponentialDecay(1.0, 0.5)
    optimizer = paddle.optimizer.SGD(scheduler, [param])
    calls, param.grad = count_hook_calls(optimizer), paddle.ones([1])
    for _ in range(3):
        optimizer.step()
        scheduler.step()
        paddle.nn.Linear(1, 1)
    assert (len(calls), param.item()) == (1, pytest.approx(start - 1.75))


def test_a_users_clip_and_regularizer_are_called_at_every_step():
    class Growing(paddle.regularizer.WeightDecayRegularizer):
        size = 0.0

        def __call__(self, param, grad, block=None):
            self.size += 1
            return paddle.full_like(param, self.size)

    params = parameters([(1,), (1,)])
    start, turns = values(params), iter([0, 0, 1])
    optimizer = paddle.optimizer.SGD(1.0, params, Growing(), lambda pairs: [pairs[next(turns)]])
    for param in params:
        param.grad = paddle.full([1], 10.0)
    for _ in range(3):
        optimizer.step()
    assert list(start - values(params)) == pytest.approx([11 + 12, 13])


def test_a_hook_that_is_not_fixed_may_change_its_numbers():
    class Drifting(paddle.optimizer.Optimizer):
        rescale = 1.0

        def _create_accumulators(self, block, parameters):
            self._add_accumulators(parameters, "velocity")

        def _append_optimize_op(self, block, param_and_grad):
            self.rescale *= 2
            velocity, rate = self._get_accumulator("velocity", param_and_grad[0]), self._create_param_lr(param_and_grad)
            paddle._C_ops.momentum_(*param_and_grad, velocity, rate, None, 0.0, rescale_grad=self.rescale)

    (param,) = parameters([(1,)])
    start, optimizer = param.item(), Drifting(1.0, [param], grad_clip=ClipGradByGlobalNorm(2.5))
    for grad in (1.0, 2.0, 3.0):
        param.grad = paddle.full([1], grad)
        optimizer.step()
    assert start - param.item() == pytest.approx(2 * 1 + 4 * 2 + 8 * 2.5)
