"""Optimizers with their decay and clipping, and the learning-rate schedules."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest

from tests.conformance.catalog import SUBJECTS
from tests.conformance.samples import leaves, samples, walk
from tests.peers.harness import compare, find, paddle, rounds

STEPS = 8


@dataclass
class Made:
    """An option that is an object of the library."""

    path: str
    args: tuple[Any, ...]

    def of(self, library):
        return find(library, self.path)(*self.args)


def clip(d):
    kinds = ["Value", "GlobalNorm", *["Norm"] * (d.dtype == "float32")]  # Paddle has the last in float32 only
    return d.some(grad_clip=Made(f"nn.ClipGradBy{d.pick(*kinds)}", (d.real(0.3, 2),)))


def decay(d, name="weight_decay"):
    rate = d.real(0.01, 0.2)
    return d.some(**{name: d.pick(rate, Made("regularizer.L1Decay", (rate,)), Made("regularizer.L2Decay", (rate,)))})


def betas(d):
    return d.some(beta1=d.real(0.5, 0.95), beta2=d.real(0.8, 0.99), epsilon=d.real(1e-6, 1e-2))


OPTIMIZERS = {
    "optimizer.SGD": decay,
    "optimizer.Momentum": lambda d: decay(d) | d.some(momentum=d.real(0, 0.9), use_nesterov=True),
    "optimizer.Adagrad": lambda d: decay(d) | d.some(epsilon=1e-3, initial_accumulator_value=0.25),
    "optimizer.Adadelta": lambda d: decay(d) | d.some(epsilon=1e-3, rho=d.real(0.5, 0.99)),
    "optimizer.RMSProp": lambda d: decay(d) | d.some(rho=0.75, epsilon=1e-3, momentum=0.5, centered=True),
    "optimizer.Adam": lambda d: decay(d) | betas(d) | d.some(amsgrad=True),
    "optimizer.AdamW": lambda d: betas(d) | d.some(weight_decay=d.real(0, 0.3), amsgrad=True),
    "optimizer.Adamax": lambda d: decay(d) | betas(d),
    "optimizer.NAdam": lambda d: decay(d) | betas(d) | d.some(momentum_decay=0.01),
    "optimizer.RAdam": lambda d: decay(d) | betas(d),
    "optimizer.Lamb": lambda d: betas(d) | d.some(lamb_weight_decay=d.real(0, 0.3), always_adapt=True),
    "optimizer.ASGD": lambda d: decay(d) | d.some(batch_num=d.between(1, 4)),
    "optimizer.Rprop": lambda d: d.some(learning_rate_range=(1e-3, 0.25), etas=(0.25, 1.5)),
    "incubate.optimizer.LarsMomentumOptimizer": lambda d: (
        {"momentum": d.real(0, 0.9)} | d.some(lars_coeff=0.125, lars_weight_decay=0.0625, epsilon=1e-3)
    ),
}


def train(library, path, options, starts, slopes):
    parameters = [
        library.create_parameter(
            list(start.shape), start.dtype.name, default_initializer=library.nn.initializer.Assign(start)
        )
        for start in starts
    ]
    options = {name: value.of(library) if isinstance(value, Made) else value for name, value in options.items()}
    options["parameter_list" if "Lars" in path else "parameters"] = parameters
    optimizer, seen = find(library, path)(**options), {}
    for step, slope in enumerate(slopes):
        sum((p * p * 0.25 + p * library.to_tensor(s)).sum() for p, s in zip(parameters, slope, strict=True)).backward()
        optimizer.step()
        optimizer.clear_grad()
        if not isinstance(options["learning_rate"], float):
            options["learning_rate"].step()
        seen |= {f"parameter {at} after step {step}": p.numpy() for at, p in enumerate(parameters)}
    return seen


@pytest.mark.parametrize("path", OPTIMIZERS)
def test_optimizer(path):
    for d in rounds(path):
        rate = d.real(0.01, 0.1)
        schedule = rate if "Rprop" in path else Made("optimizer.lr.StepDecay", (rate, 3, 0.5))
        options = OPTIMIZERS[path](d) | clip(d) | {"learning_rate": d.pick(rate, schedule)}
        starts = [d.floats(d.shape(1, 3)) for _ in range(d.between(1, 3))]
        slopes = [[d.floats(start.shape) for start in starts] for _ in range(STEPS)]
        problem = (path, options, starts, slopes)
        compare(path, [starts, options], lambda library, problem=problem: train(library, *problem), slack=10)


SCHEDULES = {
    "CosineAnnealingDecay": lambda d: {"T_max": d.between(2, 12)} | d.some(eta_min=1e-3),
    "ExponentialDecay": lambda d: {"gamma": d.real(0.5, 0.99)},
    "InverseTimeDecay": lambda d: {"gamma": d.real(0.1, 2)},
    "NaturalExpDecay": lambda d: {"gamma": d.real(0.01, 0.2)},
    "LambdaDecay": lambda d: {"lr_lambda": lambda epoch: 1 / (1 + epoch)},
    "LinearWarmup": lambda d: (
        {"warmup_steps": d.between(1, 9), "start_lr": 0.0, "end_lr": 0.5}
        | d.some(learning_rate=Made("optimizer.lr.ExponentialDecay", (0.5, 0.9)))
    ),
    "MultiStepDecay": lambda d: {"milestones": [d.between(1, 5), d.between(6, 20)]} | d.some(gamma=0.5),
    "NoamDecay": lambda d: {"d_model": d.between(8, 64), "warmup_steps": d.between(1, 12)},
    "PiecewiseDecay": lambda d: {"boundaries": [d.between(1, 5), d.between(6, 20)], "values": [0.5, 0.2, 0.1]},
    "PolynomialDecay": lambda d: {"decay_steps": d.between(2, 12)} | d.some(end_lr=0.01, power=2.0, cycle=True),
    "StepDecay": lambda d: {"step_size": d.between(1, 7)} | d.some(gamma=0.5),
    "ReduceOnPlateau": lambda d: (
        {"patience": d.between(0, 3)}
        | d.some(mode="max", factor=0.5, threshold=0.1, threshold_mode="abs", cooldown=2, min_lr=1e-3)
    ),
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_schedule(name):
    for d in rounds(name):
        options = ({} if name == "PiecewiseDecay" else {"learning_rate": d.real(0.1, 1)}) | SCHEDULES[name](d)
        metrics = d.floats([30], 0, 1).tolist()

        def run(library, options=options, metrics=metrics):
            given = {key: value.of(library) if isinstance(value, Made) else value for key, value in options.items()}
            schedule, rates = find(library.optimizer.lr, name)(**given), []
            for metric in metrics:
                rates.append(float(schedule()))
                schedule.step(*[metric] * (name == "ReduceOnPlateau"))
            return {"the rates": np.array(rates)}

        compare(name, [options], run, slack=1e-4)


# Paddle's lars_momentum_ exists in programs only, and the first case of asgd_ uses a ring of gradients, which it lacks.
UPDATES = [s for s in SUBJECTS if s.family == "optimizers" and s.name not in ("lars_momentum_", "asgd_")]
UPDATES = [subject for subject in UPDATES if hasattr(paddle._C_ops, subject.name)]


@pytest.mark.parametrize("subject", UPDATES, ids=[subject.name for subject in UPDATES])
def test_op(subject):
    """The conformance suite's first case, passed by position, so that the order of arguments is compared too."""
    sample = next(samples(subject, "float32"))
    arguments = sample.arguments(sample.arrays)
    arguments |= {name: 1.0 for name in ("rescale_grad", "lr_ratio") if name in arguments}  # Paddle's step ignores them
    if subject.name in ("nadam_", "radam_"):  # Paddle keeps their powers for each element
        powers = [name for name in arguments if name.endswith(("_pow", "_product", "rho"))]
        arguments |= {name: np.resize(arguments[name], arguments["param"].shape) for name in powers}

    def run(library):
        given = [
            walk(lambda v: library.to_tensor(v) if isinstance(v, np.ndarray) else v, a) for a in arguments.values()
        ]
        getattr(library._C_ops, subject.name)(*given)
        return {f"tensor {at}": item.numpy() for at, item in enumerate(leaves(given)) if library.is_tensor(item)}

    compare(subject.name, [arguments], run)
