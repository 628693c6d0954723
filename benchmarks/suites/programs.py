"""Training steps by Executor and by `to_static`, against every mode of the peers, compiled ones included."""

from __future__ import annotations

from functools import partial

from benchmarks.case import Case
from benchmarks.models import CNN, LARGE_MLP, RESNET, SMALL_MLP, TRANSFORMER
from benchmarks.steps import training_step


def cases() -> list[Case]:
    found = []
    for model, target in ((SMALL_MLP, 2.5), (LARGE_MLP, 1.5), (CNN, 2.5), (TRANSFORMER, 1.5)):
        # Paddle's executor is left out in oneDNN mode, where it crashes in the gradient of matmul.
        peers = ["jax:jit", "torch", "torch:compile", "paddle", "paddle:onednn", "paddle executor"]
        peers += ["torch:channels_last", "torch:compile channels_last"] * model.is_image
        names = ("opsmith:executor", "opsmith:to_static", *peers)
        found.append(Case(model.label, target, {name: partial(training_step, name, model) for name in names}, ours=2))
    peers = ["torch", "torch:compile", "torch:channels_last", "torch:compile channels_last"]
    contenders = {
        name: partial(training_step, name, RESNET) for name in ("opsmith:executor", "opsmith:to_static", *peers)
    }
    return [*found, Case(RESNET.label, 1.5, contenders, ours=2)]
