"""Options that are functions may change their answers from step to step."""

import pytest

import opsmith as paddle
from opsmith import static


def stepper(mode, **options):
    """A function that takes an AdamW step of rate 0.1 on a weight that starts at 1, and returns the weight."""

    def build():
        w = paddle.create_parameter([1], "float32", default_initializer=paddle.nn.initializer.Constant(1.0))
        return w, paddle.optimizer.AdamW(0.1, parameters=[w], **options)

    if mode == "program":
        main, startup, executor = static.Program(), static.Program(), static.Executor()
        with static.program_guard(main, startup):
            w, optimizer = build()
            optimizer.minimize(w.sum())
            after = w + 0
        executor.run(startup)
        return lambda: executor.run(main, {}, [after])[0].item()
    w, optimizer = build()

    def step():
        w.sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        return w + 0

    run = paddle.jit.to_static(step) if mode == "to_static" else step
    return lambda: run().item()


@pytest.mark.parametrize("mode", ["eager", "to_static", "program"])
def test_a_changing_lr_ratio(mode):
    ratio, expected = 0, 1.0
    step = stepper(mode, weight_decay=0.0, lr_ratio=lambda _: ratio)
    for ratio in (0, 0, 0, 1, 1, 0.5, 0.25, 0):
        expected -= 0.1 * ratio
        assert step() == pytest.approx(expected, abs=1e-5)
    ratio = -1
    with pytest.raises(ValueError, match="lr_ratio must return"):
        step()


@pytest.mark.parametrize("mode", ["eager", "to_static"])
def test_a_changing_choice_of_decay(mode):
    decays, expected = False, 1.0
    step = stepper(mode, weight_decay=1.0, apply_decay_param_fun=lambda _: decays)
    for decays in (False, False, False, True, True, False):
        expected = expected * (0.9 if decays else 1) - 0.1
        assert step() == pytest.approx(expected, abs=1e-5)


def test_a_program_refuses_a_changed_choice_of_decay():
    decays = False
    step = stepper("program", apply_decay_param_fun=lambda _: decays)
    step()
    decays = True
    with pytest.raises(RuntimeError, match="apply_decay_param_fun has changed"):
        step()
