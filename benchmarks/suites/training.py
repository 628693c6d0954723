"""A convolution with its gradients, and whole eager training steps with Adam against the peers' eager modes."""

from __future__ import annotations

import itertools
from functools import partial
from typing import Any

import numpy as np

from benchmarks.case import Case, Work
from benchmarks.libraries import jitted, normal, paddle_like, with_flags

PADDLE_LIKE = ("opsmith", "paddle", "paddle:onednn")
MODELS = {
    "MLP 64-128-128-10, batch 64": ((64, 128, 128, 10), (64, 64), 3),
    "MLP 784-512-512-10, batch 128": ((784, 512, 512, 10), (128, 784), 2),
    "CNN 1-32-64 on 28x28, batch 64": (None, (64, 1, 28, 28), 1.5),
}


def _model(nn: Any, conv: Any, pool: Any, widths: tuple[int, ...] | None) -> Any:
    if widths:
        layers = [layer for sizes in itertools.pairwise(widths) for layer in (nn.Linear(*sizes), nn.ReLU())]
        return nn.Sequential(*layers[:-1])
    blocks = [layer for c in ((1, 32), (32, 64)) for layer in (conv(*c, 3, padding=1), nn.ReLU(), pool(2))]
    return nn.Sequential(*blocks, nn.Flatten(), nn.Linear(64 * 7 * 7, 10))


def _step(name: str, widths: tuple[int, ...] | None, shape: tuple[int, ...]) -> Work:
    # Several batches in turn, so that the loss does not fall to where gradients are denormal.
    arrays = [(normal(*shape, seed=i), np.random.default_rng(i).integers(0, 10, shape[0])) for i in range(4)]
    if name.startswith("torch"):
        import torch as library

        layout = library.channels_last if name.endswith("last") else library.contiguous_format
        model = _model(library.nn, library.nn.Conv2d, library.nn.MaxPool2d, widths).to(memory_format=layout)
        optimizer = library.optim.Adam(model.parameters(), 1e-5, fused=True)
        batches = [(library.from_numpy(x).contiguous(memory_format=layout), library.from_numpy(y)) for x, y in arrays]
        clear = optimizer.zero_grad
    else:
        library = paddle_like(name)
        model = _model(library.nn, library.nn.Conv2D, library.nn.MaxPool2D, widths)
        optimizer = library.optimizer.Adam(1e-5, parameters=model.parameters(), use_multi_tensor=True)
        batches = [(library.to_tensor(x), library.to_tensor(y)) for x, y in arrays]
        clear = partial(optimizer.clear_grad, False)
    turns, loss = itertools.cycle(batches), library.nn.functional.cross_entropy

    def step() -> None:
        x, y = next(turns)
        loss(model(x), y).backward()
        optimizer.step()
        clear()

    return with_flags(name, library, step)


def _convolution(name: str) -> Work:
    x, weight, upstream = normal(32, 32, 28, 28), normal(64, 32, 3, 3, seed=1), normal(32, 64, 28, 28, seed=2)
    if name.startswith("jax"):
        import jax

        layout = ("NHWC", "HWIO", "NHWC") if name.endswith("last") else ("NCHW", "OIHW", "NCHW")
        if name.endswith("last"):
            x, weight, upstream = x.transpose(0, 2, 3, 1), weight.transpose(2, 3, 1, 0), upstream.transpose(0, 2, 3, 1)
        conv = partial(jax.lax.conv_general_dilated, window_strides=(1, 1), padding="SAME", dimension_numbers=layout)

        def both(x: Any, weight: Any, upstream: Any) -> Any:
            out, pull = jax.vjp(conv, x, weight)
            return out, pull(upstream)

        return jitted(both, x, weight, upstream)
    if name.startswith("torch"):
        import torch as library

        form = library.channels_last if name.endswith("last") else library.contiguous_format
        a, w, g = (library.from_numpy(array).contiguous(memory_format=form) for array in (x, weight, upstream))
        a, w, grad = a.requires_grad_(), w.requires_grad_(), library.autograd.grad
    else:
        library = paddle_like(name)
        a, w = (library.to_tensor(array, stop_gradient=False) for array in (x, weight))
        g, grad = library.to_tensor(upstream), library.grad
    return with_flags(name, library, lambda: grad(library.nn.functional.conv2d(a, w, padding=1), [a, w], g))


def cases() -> list[Case]:
    names = (*PADDLE_LIKE, "torch", "torch:channels_last", "jax", "jax:channels_last")
    label = "conv2d 3x3, 32 to 64 channels, 28x28, batch 32, forward and backward"
    found = [Case(label, 1.1, {name: partial(_convolution, name) for name in names})]
    for label, (widths, shape, target) in MODELS.items():
        eager = (*PADDLE_LIKE, "torch", *["torch:channels_last"] * (widths is None))
        contenders = {name: partial(_step, name, widths, shape) for name in eager}
        found.append(Case(label, target, contenders))
        if widths is None:
            others = {name: work for name, work in contenders.items() if not name.startswith("paddle")}
            found.append(Case(f"{label}: peak memory", 1, others, memory=True))
    return found
