"""Building a program and running it for the first time: ten times the ops may take at most twelve times as long."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import opsmith
from benchmarks.case import Case, Work
from opsmith import nn, static

WIDTH = 8
OPS_PER_LAYER = 14  # with its variables, gradients and updates


def chain(x: Any, ops: int) -> Any:
    for _ in range(ops // 2):
        x = opsmith.tanh(x * x)
    return x


def wide(x: Any, ops: int) -> Any:
    total = shared = opsmith.tanh(x)
    for branch in [shared * factor for factor in range(ops // 3)]:
        total = total + branch
    return total


def writes(x: Any, ops: int) -> Any:
    total = x.clone()
    for _ in range(ops // 4):
        total[0].add_(opsmith.tanh(total[1]))
    return total


def layers(x: Any, ops: int) -> Any:
    for _ in range(ops // OPS_PER_LAYER):
        x = nn.functional.relu(nn.Linear(WIDTH, WIDTH)(x))
    loss = x.mean()
    opsmith.optimizer.SGD(0.1).minimize(loss)
    return loss


def _build_and_run(model: Callable[[Any, int], Any], ops: int) -> Work:
    feed = {"x": np.ones((4, WIDTH), "float32")}

    def run() -> None:
        main, startup, executor = static.Program(), static.Program(), static.Executor()
        with static.program_guard(main, startup), static.scope_guard(static.Scope()):
            result = model(static.data("x", [-1, WIDTH]), ops)
            executor.run(startup)
            executor.run(main, feed, [result])

    return run


def cases() -> list[Case]:
    return [
        Case(
            f"{model.__name__}, 20,000 ops",
            1 / 12,
            {"opsmith": partial(_build_and_run, model, 20_000), "opsmith:2,000": partial(_build_and_run, model, 2000)},
        )
        for model in (chain, wide, writes, layers)
    ]
