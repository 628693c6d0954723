"""float32 matrix products of about a thousand a side."""

from __future__ import annotations

from functools import partial

import numpy as np

from benchmarks.case import Case, Work
from benchmarks.libraries import jitted, normal, paddle_like, with_flags

SHAPES = ((1024, 1024, 1024), (1000, 1000, 1000), (1023, 997, 1031), (769, 1283, 911))


def _work(name: str, m: int, k: int, n: int) -> Work:
    a, b = normal(m, k), normal(k, n, seed=1)
    if name == "numpy":
        return partial(np.matmul, a, b)
    if name == "jax":
        return jitted(lambda x, y: x @ y, a, b)
    if name.startswith("torch"):
        import torch

        x, y = torch.from_numpy(a), torch.from_numpy(b)
        if name == "torch:onednn":
            return partial(torch.nn.functional.linear, x.to_mkldnn(), y.T.contiguous().to_mkldnn())
        return partial(torch.matmul, x, y)
    library = paddle_like(name)
    return with_flags(name, library, partial(library.matmul, library.to_tensor(a), library.to_tensor(b)))


def cases() -> list[Case]:
    names = ("opsmith", "numpy", "jax", "torch", "torch:onednn", "paddle", "paddle:onednn")
    return [Case("x".join(map(str, s)), 1, {name: partial(_work, name, *s) for name in names}) for s in SHAPES]
