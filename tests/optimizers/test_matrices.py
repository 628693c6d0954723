"""What Muon, which takes only matrices, cannot share with the tests of every optimizer."""

import numpy as np
import pytest

import opsmith as paddle
from opsmith.optimizer import Adafactor, Muon
from tests.optimizers.kit import count_hook_calls, parameters, train, values

SHAPES = (3, 4), (5, 2)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_muon_resumes_bit_for_bit_and_replays_its_step(dtype):
    params, twins = parameters(SHAPES, dtype), parameters(SHAPES, dtype)
    first, second = (Muon(0.1, x, multi_precision=True) for x in (params, twins))
    train(first, params, range(2))
    for param, twin in zip(params, twins, strict=True):
        twin.set_value(param)
    second.set_state_dict(first.state_dict())
    calls = count_hook_calls(second)
    train(first, params, range(2, 7))
    train(second, twins, range(2, 7))
    np.testing.assert_array_equal(values(twins), values(params))
    assert len(calls) <= 2 * len(twins)


def test_muon_steps_by_a_nearly_orthogonal_matrix():
    (param,) = parameters([(4, 16)])
    before = param.numpy().copy()
    train(Muon(1.0, [param], weight_decay=0.0), [param], [0])
    singular_values = np.linalg.svd(before - param.numpy(), compute_uv=False)
    assert singular_values.min() > 0.6 and singular_values.max() < 1.25


def test_adafactor_keeps_rows_and_columns():
    params = parameters([(3, 4), (5,), (0, 2)])
    train(optimizer := Adafactor(0.1, params), params, range(2))
    state = {key: x for key, x in optimizer.state_dict().items() if "var" in key}
    assert [x.shape for x in state.values()] == [[3, 1], [1, 4], [5], [0, 1], [1, 2]]
    assert np.isfinite(values(state.values())).all()


@pytest.mark.parametrize("kind", [Muon, Adafactor])
def test_a_step_under_to_static_is_the_eager_one(kind):
    def run(wrap):
        params = parameters(SHAPES)
        optimizer = kind(0.1, params)

        def step():
            (params[0].sin().sum() + params[1].square().sum()).backward()
            optimizer.step()
            optimizer.clear_grad()

        step = wrap(step)
        for _ in range(3):
            step()
        return values(params)

    np.testing.assert_allclose(run(paddle.jit.to_static), run(lambda step: step), atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (Muon, {"parameters": [(3,)]}, r"has shape \[3\]; give it to another optimizer"),
        (Muon, {"ns_steps": 100}, "ns_steps must be in"),
        (Muon, {"ns_coefficients": (1, 2)}, "three numbers"),
        (Muon, {"adjust_lr_fn": "none"}, "adjust_lr_fn must be one of"),
        (Adafactor, {"beta2_decay": 0.8}, "at most 0"),
        (Adafactor, {"clip_threshold": 0.5}, "clip_threshold must be in"),
    ],
)
def test_bad_options(kind, options, message):
    with pytest.raises(ValueError, match=message):
        kind(**options | {"parameters": parameters(options.get("parameters", SHAPES))})
