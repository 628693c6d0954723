"""Recurrent networks and the CTC loss, with the gradients of their inputs and parameters."""

from __future__ import annotations

from functools import partial

import numpy as np

from benchmarks.case import Case, Work
from benchmarks.libraries import normal, paddle_like, with_flags

NAMES = "opsmith", "torch", "paddle", "paddle:onednn"


def _recurrent(name: str, kind: str, layers: int, width: int, steps: int, batch: int) -> Work:
    x, upstream = normal(steps, batch, width), normal(steps, batch, width, seed=1)
    if name == "torch":
        import torch as library

        model, grad = getattr(library.nn, kind)(width, width, layers), library.autograd.grad
        x, upstream = library.from_numpy(x).requires_grad_(), library.from_numpy(upstream)
    else:
        library = paddle_like(name)
        model, grad = getattr(library.nn, kind)(width, width, layers, time_major=True), library.grad
        x, upstream = library.to_tensor(x, stop_gradient=False), library.to_tensor(upstream)
    inputs = [x, *model.parameters()]
    return with_flags(name, library, lambda: grad(model(x)[0], inputs, upstream))


def _ctc(name: str, steps: int, batch: int, classes: int, tokens: int) -> Work:
    """From logits, so PyTorch's softmax counts as the others' does."""
    rng = np.random.default_rng(0)
    lengths = (rng.integers(most // 2, most + 1, batch) for most in (steps, tokens))
    arrays = normal(steps, batch, classes), rng.integers(1, classes, (batch, tokens), "int32"), *lengths
    if name == "torch":
        import torch

        x, *rest = map(torch.from_numpy, arrays)
        x.requires_grad_()
        return lambda: torch.autograd.grad(torch.nn.functional.ctc_loss(x.log_softmax(2), *rest), x)
    library = paddle_like(name)
    x, *rest = map(library.to_tensor, arrays)
    x.stop_gradient = False
    return with_flags(name, library, lambda: library.grad(library.nn.functional.ctc_loss(x, *rest), x))


def cases() -> list[Case]:
    rows = [
        ("LSTM, 2 layers of width 256, 100 steps, batch 32", 1.2, _recurrent, ("LSTM", 2, 256, 100, 32)),
        ("GRU, 2 layers of width 256, 100 steps, batch 32", 1.0, _recurrent, ("GRU", 2, 256, 100, 32)),
        ("CTC, 200 steps, batch 32, 32 classes, 50 tokens", 1.0, _ctc, (200, 32, 32, 50)),
        ("CTC, 80 steps, batch 16, 4,000 classes, 20 tokens", 1.0, _ctc, (80, 16, 4000, 20)),
    ]
    return [
        Case(label, target, {name: partial(work, name, *sizes) for name in NAMES})
        for label, target, work, sizes in rows
    ]
