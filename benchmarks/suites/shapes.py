"""A sweep over awkward shapes of matrix products, rows, broadcasts and transposes, in float32."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.case import Case, Work
from benchmarks.libraries import jitted, normal, paddle_like, with_flags

FLOOR = 0.8
Shape = tuple[int, ...]
Formula = Callable[..., Any]  # of a library's `Words`, and the operands

PRODUCTS: list[tuple[Shape, Shape]] = [
    ((1, 4096), (4096, 1024)),
    ((4096, 1024), (1024, 1)),
    ((8, 1024), (1024, 1024)),
    ((4096, 512), (512, 10)),
    ((100_000, 3), (3, 3)),
    ((2048, 4), (4, 2048)),
    ((16, 50_000), (50_000, 16)),
    ((10_000, 3, 3), (10_000, 3, 3)),
    ((4096, 8, 8), (4096, 8, 8)),
    ((512, 17, 33), (512, 33, 17)),
    ((64, 64, 32), (64, 32, 64)),
    ((256, 1, 64), (256, 64, 128)),
    ((256, 128, 64), (256, 64, 1)),
]
BROADCASTS: list[tuple[Shape, Shape]] = [
    ((1024, 1024), (1024,)),
    ((1024, 1), (1, 1024)),
    ((300_000, 3), (3,)),
    ((300_000, 3), (300_000, 1)),
    ((64, 256, 7, 7), (256, 1, 1)),
    ((32, 8, 64, 64), (32, 1, 1, 64)),
    ((500, 1, 4), (1, 500, 4)),
    ((20_000, 50), (20_000, 1)),
    ((60_000, 1, 4), (60_000, 4, 1)),
]
TRANSPOSES: list[tuple[Shape, Shape]] = [
    ((1024, 1024), (1, 0)),
    ((300_000, 3), (1, 0)),
    ((32, 64, 28, 28), (0, 2, 3, 1)),
    ((16, 128, 128, 3), (0, 3, 1, 2)),
    ((16, 3, 128, 128), (0, 2, 3, 1)),
    ((16, 128, 8, 64), (0, 2, 1, 3)),
    ((16_384, 8, 8), (0, 2, 1)),
    ((100_000, 3, 3), (0, 2, 1)),
]
SHORT_ROWS = (250_000, 4), (100_000, 10)


class Words:
    """The calls that the libraries spell differently."""

    def __init__(self, library: Any) -> None:
        self.library, self.name = library, library.__name__

    def permuted(self, x: Any, order: Shape) -> Any:
        return x.permute(order) if self.name == "torch" else x.transpose(order)

    def copied(self, x: Any) -> Any:
        return x if self.name == "jax" else x.contiguous()

    def softmax(self, x: Any, axis: int) -> Any:
        return (self.library.nn if self.name == "jax" else self.library.nn.functional).softmax(x, axis)

    def layer_norm(self, x: Any, weight: Any, bias: Any) -> Any:
        if self.name == "jax":
            return self.library.nn.standardize(x) * weight + bias
        return self.library.nn.functional.layer_norm(x, list(weight.shape), weight, bias)

    def max(self, x: Any, axis: int) -> Any:
        return x.amax(axis) if self.name == "torch" else x.max(axis)


def _work(name: str, formula: Formula, shapes: tuple[Shape, ...]) -> Work:
    arrays = [normal(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    if name == "numpy":
        return partial(formula, None, *arrays)
    if name == "jax":
        import jax

        return jitted(partial(formula, Words(jax)), *arrays)
    if name == "torch":
        import torch

        return partial(formula, Words(torch), *map(torch.from_numpy, arrays))
    library = paddle_like(name)
    return with_flags(name, library, partial(formula, Words(library), *map(library.to_tensor, arrays)))


def _case(label: str, formula: Formula, *shapes: Shape, numpy: bool = False) -> Case:
    names = ["opsmith", "torch", "jax", "paddle", "paddle:onednn", *["numpy"] * numpy]
    return Case(
        label.format(*map(list, shapes)), FLOOR, {name: partial(_work, name, formula, shapes) for name in names}
    )


def cases() -> list[Case]:
    found = [_case("{} @ {}", lambda _, x, y: x @ y, *shapes, numpy=True) for shapes in PRODUCTS]
    for shape in SHORT_ROWS:
        found += [
            _case("softmax {}", lambda words, x: words.softmax(x, -1), shape),
            _case("layer_norm {}", Words.layer_norm, shape, shape[1:], shape[1:]),
            _case("sum {}, axis 0", lambda _, x: x.sum(0), shape),
            _case("sum {}, axis 1", lambda _, x: x.sum(1), shape),
            _case("max {}, axis 1", lambda words, x: words.max(x, 1), shape),
            _case("argmax {}, axis 1", lambda _, x: x.argmax(1), shape),
        ]
    found += [
        _case("softmax {}, axis 1", lambda words, x: words.softmax(x, 1), (16, 21, 56, 56)),
        _case("mean {}, axes 2 and 3", lambda _, x: x.mean((2, 3)), (64, 256, 7, 7)),
        _case("sum {}, axes 0, 2 and 3", lambda _, x: x.sum((0, 2, 3)), (64, 256, 7, 7)),
    ]
    found += [_case("{} + {}", lambda _, x, y: x + y, *shapes, numpy=True) for shapes in BROADCASTS]
    found.append(_case("{} + its transpose", lambda _, x: x + x.T, (1000, 1000), numpy=True))
    for shape, order in TRANSPOSES:
        formula = partial(lambda order, words, x: words.copied(words.permuted(x, order)), order)
        found.append(_case(f"transpose {{}} to {list(order)}", formula, shape))
    return found
