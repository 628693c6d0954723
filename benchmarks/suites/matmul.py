"""Matrix products of about a thousand a side, in float32 and in half precision."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.case import Case, Work
from benchmarks.libraries import jitted, normal, paddle_like, with_flags

SHAPES = ((1024, 1024, 1024), (1000, 1000, 1000), (1023, 997, 1031), (769, 1283, 911))
HALF_SHAPES = SHAPES[::2]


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


def _typed_work(name: str, m: int, k: int, n: int) -> Work:
    """`name` is `library:dtype`."""
    library_name, _, dtype = name.partition(":")
    a, b = normal(m, k), normal(k, n, seed=1)
    if library_name == "torch":
        import torch

        return partial(torch.matmul, *(torch.from_numpy(x).to(getattr(torch, dtype)) for x in (a, b)))
    library = paddle_like(name)
    return partial(library.matmul, *(library.to_tensor(x).astype(dtype) for x in (a, b)))


def _label(shape: tuple[int, int, int]) -> str:
    return "x".join(map(str, shape))


def _has_bfloat16_dot() -> bool:
    """Read without LLVM, since every library's process lists the cases."""
    flags = Path("/proc/cpuinfo")
    return flags.exists() and "avx512_bf16" in flags.read_text().split()


def _half_cases(dtype: str) -> list[Case]:
    def case(shape: tuple[int, int, int], against: str, peer: str, target: float) -> Case:
        contenders = {name: partial(_typed_work, name, *shape) for name in (f"opsmith:{dtype}", peer)}
        return Case(f"{_label(shape)} in {dtype}, against {against}", target, contenders)

    speedup = 1.5 if dtype == "bfloat16" and _has_bfloat16_dot() else 1 / 1.15
    ours = [case(shape, "float32", "opsmith:float32", speedup) for shape in HALF_SHAPES]
    # One shape only: without instructions for the dtype, PyTorch takes seconds for each product.
    return [*ours, case(HALF_SHAPES[0], "PyTorch", f"torch:{dtype}", 1)]


def cases() -> list[Case]:
    names = ("opsmith", "numpy", "jax", "torch", "torch:onednn", "paddle", "paddle:onednn")
    singles = [Case(_label(s), 1, {name: partial(_work, name, *s) for name in names}) for s in SHAPES]
    return [*singles, *_half_cases("bfloat16"), *_half_cases("float16")]
