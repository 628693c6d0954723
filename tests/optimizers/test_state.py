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
