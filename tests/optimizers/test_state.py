import copy

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opsmith as paddle
from opsmith.optimizer import lr
from tests.optimizers.kit import every_optimizer, make, parameters, train, values


def build(name, dtype="float32"):
    params = parameters(dtype=dtype)
    optimizer = make(name, params, 0.1 if name == "Rprop" else lr.LinearWarmup(lr.StepDecay(0.1, 2), 2, 0.01, 0.1))
    optimizer._multi_precision = True
    return params, optimizer


def run(optimizer, params, steps):
    for step in steps:
        train(optimizer, params, [step])
        if isinstance(optimizer._learning_rate, lr.LRScheduler):
            optimizer._learning_rate.step()


def snapshot(optimizer):
    return {k: v.tolist() if isinstance(v, paddle.Tensor) else v for k, v in optimizer.state_dict().items()}


@every_optimizer
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_resuming_is_bit_equal_to_never_stopping(name, dtype, tmp_path):
    params, optimizer = build(name, dtype)
    run(optimizer, params, range(3))
    paddle.save({"weights": params, "state": optimizer.state_dict()}, tmp_path / "saved")
    run(optimizer, params, range(3, 6))

    saved, (twins, twin) = paddle.load(tmp_path / "saved"), build(name, dtype)
    for _ in ("before the first step", "over a recorded step"):
        for param, weight in zip(twins, saved["weights"], strict=True):
            param.set_value(weight)
        twin.set_state_dict(saved["state"])
        run(twin, twins, range(3, 6))
        assert_array_equal(values(twins), values(params))
        assert snapshot(twin) == snapshot(optimizer)


@every_optimizer
def test_a_checkpoint_of_another_model_or_optimizer_is_refused(name):
    optimizer = make(name, parameters())
    others = [(name, [(4, 3), (5,)]), (name, [(3, 4)]), ("Momentum" if name == "SGD" else "SGD", [(3, 4), (5,)])]
    for kind, shapes in others:
        params = parameters(shapes)
        other = make(kind, params)
        train(other, params, [0])
        with pytest.raises(ValueError, match="does not fit"):
            optimizer.set_state_dict(other.state_dict())


DAMAGE = {
    "lacks 'param_1.moment2'": lambda state: state.pop("param_1.moment2"),
    "has no 'param_1.moment2_max'": lambda state: state.update({"param_1.moment2_max": paddle.zeros([5])}),
    r"must be float32\[5\], got float32\[1\]": lambda state: state.update({"param_1.moment2": paddle.zeros([1])}),
    r"got float64\[5\]": lambda state: state.update({"param_1.moment2": np.zeros(5)}),
    "lacks 'shapes'": lambda state: state.pop("shapes"),
    "positions below 2": lambda state: state.update(updated=[0, 2]),
    "lacks 'LR_Scheduler'": lambda state: state.pop("LR_Scheduler"),
    "must have the keys": lambda state: state["LR_Scheduler"]["LinearWarmup_LR"].pop("last_lr"),
    "None or a number": lambda state: state.update(learning_rate=-1.0),
    "rates for 2 groups": lambda state: state.update(group_learning_rates=[None, 0.5]),
    "must be a number": lambda state: state["LR_Scheduler"].update(last_lr="0.1"),
}


@pytest.mark.parametrize("message", DAMAGE)
@pytest.mark.parametrize("steps", [0, 1])
def test_a_refused_checkpoint_changes_nothing(message, steps):
    (params, source), (twins, target) = build("Adam"), build("Adam")
    run(source, params, range(3))
    run(target, twins, range(steps))
    state, before = source.state_dict(), snapshot(target)
    DAMAGE[message](state)
    with pytest.raises(ValueError, match=message):
        target.set_state_dict(state)
    assert snapshot(target) == before


def test_a_parameter_that_the_checkpoint_never_updated_starts_afresh():
    (params, source), (twins, target) = build("Adam"), build("Adam")
    run(source, params[:1], [0])
    run(target, twins, [0, 1])
    target.set_state_dict(source.state_dict())
    assert snapshot(target) == snapshot(source)
    assert "param_1.moment1" not in snapshot(target)


def grouped_sgd():
    first, second = parameters()
    return paddle.optimizer.SGD(0.1, [{"params": [first]}, {"params": [second], "learning_rate": 0.5}])


def rates(optimizer):
    return [optimizer.get_lr(), *(group.get("learning_rate", 1.0) for group in optimizer._param_groups)]


def test_rates_that_were_set_are_state(tmp_path):
    optimizer, resumed = grouped_sgd(), grouped_sgd()
    at_first = optimizer.state_dict()
    optimizer.set_lr(0.001)
    optimizer._param_groups[1]["learning_rate"] = 0.25
    paddle.save(copy.deepcopy(optimizer).state_dict(), tmp_path / "saved")
    resumed.set_state_dict(paddle.load(tmp_path / "saved"))
    assert rates(resumed) == [0.001, 1.0, 0.25]
    assert resumed.state_dict() == optimizer.state_dict()
    resumed.set_state_dict({key: at_first[key] for key in ("optimizer", "shapes", "updated")})  # it has no rates
    assert rates(resumed) == [0.001, 1.0, 0.25]
    resumed.set_state_dict(at_first)
    assert rates(resumed) == [0.1, 1.0, 0.5]


def test_the_constructors_rate_is_not_state():
    optimizer = make("SGD", parameters(), 0.5)
    optimizer.set_state_dict(make("SGD", parameters(), 0.1).state_dict())
    assert optimizer.get_lr() == 0.5


@pytest.mark.parametrize("alias", [lambda x: x, np.asarray, paddle.from_dlpack])
def test_a_state_may_share_memory_with_the_optimizers_own(alias):
    params, optimizer = build("Adam")
    run(optimizer, params, range(2))
    state, before = optimizer.state_dict(), snapshot(optimizer)
    first, second = "param_0.moment1", "param_0.moment2"
    optimizer.set_state_dict(state | {first: alias(state[second]), second: alias(state[first])})
    assert snapshot(optimizer) == before | {first: before[second], second: before[first]}
