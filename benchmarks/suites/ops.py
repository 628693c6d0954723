"""Single float32 ops on about a million elements."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.case import Case, Work
from benchmarks.libraries import jitted, normal, paddle_like, with_flags

SHAPES = ((1024, 1024), (16384, 64), (32, 128, 256))


def _eager(functional: Any, op: str, axis: int, x: Any, weight: Any, bias: Any) -> Work:
    works: dict[str, Work] = {
        "gelu": partial(functional.gelu, x),
        "softmax": partial(functional.softmax, x, -1),
        "layer_norm": partial(functional.layer_norm, x, list(weight.shape), weight, bias),
        "sum": partial(x.sum, axis),
    }
    return works[op]


def _work(name: str, op: str, shape: tuple[int, ...], axis: int) -> Work:
    arrays = normal(*shape), normal(shape[-1], seed=1), normal(shape[-1], seed=2)
    if name == "jax":
        import jax

        functions: dict[str, Callable[..., Any]] = {
            "gelu": lambda x, *_: jax.nn.gelu(x, approximate=False),
            "softmax": lambda x, *_: jax.nn.softmax(x),
            "layer_norm": lambda x, weight, bias: jax.nn.standardize(x) * weight + bias,
            "sum": lambda x, *_: x.sum(axis),
        }
        return jitted(functions[op], *arrays)
    if name == "torch":
        import torch

        return _eager(torch.nn.functional, op, axis, *map(torch.from_numpy, arrays))
    library = paddle_like(name)
    return with_flags(name, library, _eager(library.nn.functional, op, axis, *map(library.to_tensor, arrays)))


def cases() -> list[Case]:
    runs = [("gelu", SHAPES[0], -1)]
    runs += [(op, shape, -1) for op in ("softmax", "layer_norm") for shape in SHAPES]
    runs += [("sum", shape, axis) for shape in SHAPES for axis in range(len(shape))]
    names = ("opsmith", "torch", "jax", "paddle", "paddle:onednn")
    return [
        Case(
            f"{op} {list(shape)}" + (f", axis {axis}" if op == "sum" else ""),
            1,
            {name: partial(_work, name, op, shape, axis) for name in names},
        )
        for op, shape, axis in runs
    ]
