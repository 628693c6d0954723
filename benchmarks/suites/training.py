"""A convolution with its gradients, and whole eager training steps with Adam against the peers' eager modes."""

from __future__ import annotations

from functools import partial
from typing import Any

from benchmarks.case import Case, Work
from benchmarks.libraries import jitted, normal, paddle_like, with_flags
from benchmarks.models import CNN, LARGE_MLP, SMALL_MLP
from benchmarks.steps import training_step

PADDLE_LIKE = ("opsmith", "paddle", "paddle:onednn")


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
    for model, target in ((SMALL_MLP, 3), (LARGE_MLP, 2), (CNN, 1.5)):
        eager = (*PADDLE_LIKE, "torch", *["torch:channels_last"] * model.is_image)
        found.append(Case(model.label, target, {name: partial(training_step, name, model) for name in eager}))
    lean = {name: partial(training_step, name, CNN) for name in ("opsmith", "torch", "torch:channels_last")}
    return [*found, Case(f"{CNN.label}: peak memory", 1, lean, memory=True)]
