"""Whole eager training steps with Adam, against the peers' eager modes."""

from __future__ import annotations

from functools import partial

from benchmarks.case import Case
from benchmarks.models import CNN, LARGE_MLP, RESNET, SMALL_MLP
from benchmarks.steps import training_step


def cases() -> list[Case]:
    found = []
    for model, target in ((SMALL_MLP, 3), (LARGE_MLP, 2), (CNN, 1.5), (RESNET, 1.5)):
        names = ("opsmith", "paddle", "paddle:onednn", "torch", *["torch:channels_last"] * model.is_image)
        found.append(Case(model.label, target, {name: partial(training_step, name, model) for name in names}))
    lean = {name: partial(training_step, name, CNN) for name in ("opsmith", "torch", "torch:channels_last")}
    return [*found, Case(f"{CNN.label}: peak memory", 1, lean, memory=True)]
