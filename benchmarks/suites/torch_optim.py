"""opsmith's RMSprop inside PyTorch: alone, and in a whole training step with either library loaded first."""

from __future__ import annotations

import ctypes
import importlib
import itertools
from functools import partial
from typing import Any

from benchmarks.case import Case, Work
from benchmarks.models import CNN, LARGE_MLP, RATE, Model, build

PEERS = ("torch:foreach", "torch:loop", "torch:compile")


def resnet18_shapes() -> list[tuple[int, ...]]:
    shapes: list[tuple[int, ...]] = [(64, 3, 7, 7), (64,), (64,)]
    for before, width in itertools.pairwise((64, 64, 64, 128, 128, 256, 256, 512, 512)):
        filters = [(width, before, 3, 3), (width, width, 3, 3), *[(width, before, 1, 1)] * (before != width)]
        shapes += [shape for filter in filters for shape in (filter, (width,), (width,))]
    return [*shapes, (1000, 512), (1000,)]


def _rmsprop(name: str, params: Any) -> tuple[Any, Work]:
    import torch

    if name.startswith("opsmith"):
        optimizer = importlib.import_module("opsmith.torch.optim").RMSprop(params, RATE)
    else:
        optimizer = torch.optim.RMSprop(params, RATE, foreach=not name.endswith("loop"))
    return optimizer, torch.compile(optimizer.step) if name.endswith("compile") else optimizer.step


def _step(name: str) -> Work:
    import torch

    params = [torch.randn(shape, requires_grad=True) for shape in resnet18_shapes()]
    for param in params:
        param.grad = torch.randn_like(param)
    return _rmsprop(name, params)[1]


def _hold_the_heap() -> None:
    """Or glibc gives PyTorch's activations back after each step in some processes, and faults them in again."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for option in (-1, -3):  # the thresholds for trimming and for mmap
            mallopt(option, 1 << 30)


def _training(name: str, model: Model) -> Work:
    _hold_the_heap()
    if name.startswith("opsmith first"):  # each name before the colon is a process of its own
        opsmith = importlib.import_module("opsmith")
        opsmith.ones([1 << 20]).exp()
    import torch

    net = build(model, torch).to(memory_format=torch.channels_last)
    optimizer, update = _rmsprop(name, net.parameters())
    layout = torch.channels_last if model.is_image else torch.contiguous_format
    pairs = [(torch.from_numpy(x).contiguous(memory_format=layout), torch.from_numpy(y)) for x, y in model.batches()]
    batches = itertools.cycle(pairs)

    def step() -> None:
        x, y = next(batches)
        torch.nn.functional.cross_entropy(net(x), y).backward()
        update()
        optimizer.zero_grad()

    return step


def cases() -> list[Case]:
    label, ours = "RMSprop.step() on ResNet-18's parameters", "opsmith in torch"
    eager, compiled = ({name: partial(_step, name) for name in (ours, *peers)} for peers in (PEERS[:2], PEERS[2:]))
    found = [Case(label, 3, eager), Case(f"{label}, against torch.compile", 3, compiled)]
    names = ("opsmith first:opsmith imported first", "opsmith second:torch imported first", *PEERS)
    for model in (LARGE_MLP, CNN):
        found.append(Case(model.label, 1, {name: partial(_training, name, model) for name in names}, ours=2))
    return found
