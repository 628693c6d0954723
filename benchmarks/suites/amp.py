"""Mixed precision: a training step, and the activations that a forward pass keeps for the backward one."""

from __future__ import annotations

import itertools
from functools import partial
from typing import Any

from benchmarks.case import Case, Work
from benchmarks.models import CNN, LARGE_MLP, RATE, TRANSFORMER, Model, build


def _opsmith(traced: bool) -> Work:
    import opsmith

    net = build(LARGE_MLP, opsmith)
    optimizer = opsmith.optimizer.Adam(RATE, parameters=net.parameters())
    opsmith.amp.decorate(net, optimizer, "O2", "bfloat16")

    def step(x: Any, y: Any) -> Any:
        with opsmith.amp.auto_cast(level="O2", dtype="bfloat16"):
            loss = opsmith.nn.functional.cross_entropy(net(x), y)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad(False)
        return loss

    run = opsmith.jit.to_static(step) if traced else step
    batches = itertools.cycle([tuple(map(opsmith.to_tensor, batch)) for batch in LARGE_MLP.batches()])
    return lambda: run(*next(batches))


def _torch(compiled: bool) -> Work:
    import torch

    net = build(LARGE_MLP, torch)
    optimizer = torch.optim.Adam(net.parameters(), RATE, fused=True)

    def loss(x: Any, y: Any) -> Any:
        with torch.autocast("cpu", torch.bfloat16):
            return torch.nn.functional.cross_entropy(net(x), y)

    run = torch.compile(loss, dynamic=False) if compiled else loss
    batches = itertools.cycle([tuple(map(torch.from_numpy, batch)) for batch in LARGE_MLP.batches()])

    def step() -> None:
        run(*next(batches)).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def kept_bytes(loss: Any, parameters: list[Any]) -> int:
    """The memory that the gradient nodes behind `loss` hold, other than the parameters'."""
    sizes: dict[object, int] = {}
    nodes = [loss._edge[0]]
    for node in nodes:
        nodes += {edge[0] for edge in node.edges if isinstance(edge, tuple)} - set(nodes)
        for saved in node.saved:
            for tensor in saved if isinstance(saved, list) else [saved]:
                if hasattr(tensor, "_storage"):
                    reach = sum(abs(step) * (size - 1) for size, step in zip(tensor.shape, tensor.strides, strict=True))
                    sizes[tensor._storage] = max(sizes.get(tensor._storage, 0), (reach + 1) * tensor.element_size())
    return sum(size for storage, size in sizes.items() if storage not in {p._storage for p in parameters})


def _activations(model: Model, level: str) -> Work:
    import opsmith

    net = opsmith.amp.decorate(build(model, opsmith), level=level, dtype="bfloat16")
    x, y = map(opsmith.to_tensor, model.batches()[0])
    with opsmith.amp.auto_cast(level=level, dtype="bfloat16"):
        loss = opsmith.nn.functional.cross_entropy(net(x), y)
    return lambda: kept_bytes(loss, net.parameters())


def cases() -> list[Case]:
    ours = {"opsmith:eager": partial(_opsmith, False), "opsmith:to_static": partial(_opsmith, True)}
    peers = {"torch:autocast": partial(_torch, False), "torch:compile": partial(_torch, True)}
    found = [Case(f"{LARGE_MLP.label}, O2 bfloat16", 1.5, ours | peers, ours=2)]
    for model in (LARGE_MLP, CNN, TRANSFORMER):
        both = {"opsmith": partial(_activations, model, "O2"), "opsmith:float32": partial(_activations, model, "O0")}
        found.append(Case(f"{model.label}: activations kept under O2", 1 / 0.6, both, counted=True))
    return found
