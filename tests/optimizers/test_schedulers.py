import math

import pytest

import opsmith as paddle
from opsmith.optimizer import lr

SCHEDULES = [
    (lambda: lr.StepDecay(8, 2, 0.5), [8, 8, 4, 4, 2]),
    (lambda: lr.StepDecay(8, 2, 0.5, last_epoch=2), [4, 2, 2, 1]),
    (lambda: lr.MultiStepDecay(8, [1, 3], 0.5), [8, 4, 4, 2, 2]),
    (lambda: lr.ExponentialDecay(8, 0.5), [8, 4, 2, 1]),
    (lambda: lr.NaturalExpDecay(8, math.log(2)), [8, 4, 2, 1]),
    (lambda: lr.InverseTimeDecay(12, 1), [12, 6, 4, 3]),
    (lambda: lr.PiecewiseDecay([1, 3], [3, 1, 2]), [3, 1, 1, 2, 2]),
    (lambda: lr.PolynomialDecay(5, 2, 1, power=2), [5, 2, 1, 1]),
    (lambda: lr.PolynomialDecay(5, 2, 1, cycle=True), [5, 3, 1, 2, 1]),
    (lambda: lr.LinearLR(8, 2, 0.5), [4, 6, 8, 8]),
    (lambda: lr.NoamDecay(4, 4, 16), [0, 1, 2, 3, 4, 8 / math.sqrt(5)]),
    (lambda: lr.LambdaDecay(2, lambda t: t % 3), [0, 2, 4, 0]),
    (lambda: lr.MultiplicativeDecay(2, lambda t: t), [2, 2, 4, 12, 48]),
    (lambda: lr.LinearWarmup(5, 2, 0, 4), [0, 2, 5, 5]),
    (lambda: lr.LinearWarmup(lr.ExponentialDecay(4, 0.5), 2, 0, 4), [0, 2, 4, 2, 1]),
    (lambda: lr.CosineAnnealingDecay(5, 3, 1), [5, 4, 2, 1, 2]),
    (lambda: lr.CosineAnnealingWarmRestarts(4, 3), [4, 3, 1, 4, 3]),
    (lambda: lr.CosineAnnealingWarmRestarts(4, 1, 3), [4, 4, 3, 1, 4]),
    (lambda: lr.OneCycleLR(4, 6, 2, 0, 0.5), [2, 3, 4, 3, 1, 0, 0]),
    (lambda: lr.OneCycleLR(4, 8, 2, 0.5, 0.375, "linear", True), [2, 3, 4, 3, 2, 1.5, 1, 0.5]),
    (lambda: lr.OneCycleLR(4, 4, 2, 0, 0.25), [4, 3, 1, 0]),
    (lambda: lr.CyclicLR(1, 5, 1, 2), [1, 5, 3, 1, 5]),
    (lambda: lr.CyclicLR(1, 5, 1, mode="triangular2"), [1, 5, 1, 3]),
    (lambda: lr.CyclicLR(0, 8, 1, mode="exp_range", exp_gamma=0.5), [0, 4, 0, 1]),
    (lambda: lr.CyclicLR(0, 2, 1, scale_fn=lambda cycle: cycle), [0, 2, 0, 4]),
    (lambda: lr.CyclicLR(0, 2, 1, scale_fn=lambda step: step, scale_mode="iterations"), [0, 2, 0, 6]),
]


@pytest.mark.parametrize(("build", "rates"), SCHEDULES)
def test_rates_are_the_same_stepped_resumed_or_jumped_to(build, rates):
    scheduler = build()
    assert scheduler() == pytest.approx(rates[0])
    for rate in rates[1:]:
        resumed, jumped = build(), build()
        resumed.set_state_dict(scheduler.state_dict())
        scheduler.step()
        resumed.step()
        jumped.step(epoch=scheduler.last_epoch)
        assert [scheduler(), resumed(), jumped()] == pytest.approx([rate] * 3)


@pytest.mark.parametrize(
    ("options", "metrics", "rates"),
    [
        ({"patience": 1, "cooldown": 1}, [3, 3, 3, 3, 3, 3, 1], [8, 8, 4, 4, 4, 2, 2]),
        ({"threshold": 0.1}, [-10, -10.5, -12], [8, 4, 4]),
        ({"mode": "max", "threshold": 1, "threshold_mode": "abs", "min_lr": 3}, [5, 7, 7.5, 7.5], [8, 8, 4, 3]),
        ({}, [math.nan, 2, 1], [4, 4, 4]),
    ],
)
def test_plateau(options, metrics, rates):
    state = None
    for metric, rate in zip(metrics, rates, strict=True):
        scheduler = lr.ReduceOnPlateau(8, factor=0.5, **{"patience": 0} | options)
        scheduler.set_state_dict(state or scheduler.state_dict())
        scheduler.step(paddle.to_tensor([metric]))
        assert scheduler() == rate
        state = scheduler.state_dict()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lr.StepDecay(1, 0), ValueError, "StepDecay: step_size must be at least 1"),
        (lambda: lr.ExponentialDecay(-1, 0.5), ValueError, "learning_rate"),
        (lambda: lr.MultiStepDecay(1, [3, 2]), ValueError, "rising order"),
        (lambda: lr.PiecewiseDecay([1, 2], [1, 2]), ValueError, "boundaries"),
        (lambda: lr.CyclicLR(0, 1, 1, mode="square"), ValueError, "mode must be one of"),
        (lambda: lr.OneCycleLR(1, 4).step(5), ValueError, "past total_steps"),
        (lambda: lr.LinearWarmup(lr.ReduceOnPlateau(1), 1, 0, 1), TypeError, "ReduceOnPlateau"),
        (lambda: paddle.optimizer.SGD(lr.StepDecay(1, 1)).set_lr(0.1), RuntimeError, "scheduler"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
