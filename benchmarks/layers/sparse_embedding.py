"""A training step on a sparse embedding, which should cost what its rows do, however tall the table is."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.case import Case, Work
from benchmarks.libraries import Array, normal, paddle_like

IDS = 4096


def _batches(height: int) -> Iterator[Array]:
    """Enough of them that their rows do not stay in the cache."""
    return itertools.cycle(np.random.default_rng(0).integers(height, size=(256, IDS)))


def _ours(height: int, width: int) -> Work:
    paddle = paddle_like("opsmith")
    table = paddle.nn.Embedding(height, width, sparse=True)
    optimizer = paddle.optimizer.Adam(parameters=table.parameters(), lazy_mode=True)
    batches, slope = _batches(height), paddle.to_tensor(normal(IDS, width))

    def step() -> None:
        table(paddle.to_tensor(next(batches))).backward(slope)
        optimizer.step()
        optimizer.clear_grad()

    return step


def _torch(height: int, width: int) -> Work:
    import torch

    table = torch.nn.Embedding(height, width, sparse=True)
    optimizer = torch.optim.SparseAdam(table.parameters())
    batches, slope = _batches(height), torch.from_numpy(normal(IDS, width))

    def step() -> None:
        table(torch.from_numpy(next(batches))).backward(slope)
        optimizer.step()
        optimizer.zero_grad()

    return step


def cases() -> list[Case]:
    usual = {"opsmith": partial(_ours, 10**6, 64), "torch": partial(_torch, 10**6, 64)}
    # Narrow, since Adam's three tables would otherwise take 7 GiB.
    taller = {"opsmith": partial(_ours, 10**7, 16), "opsmith:1,000,000 rows": partial(_ours, 10**6, 16)}
    return [
        Case("sparse embedding with lazy Adam, 4,096 ids of 1,000,000 x 64", 1.5, usual),
        Case("sparse embedding with lazy Adam, 10,000,000 x 16 against a tenth of the rows", 1.0, taller),
    ]
