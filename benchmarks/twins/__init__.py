"""Ops that PyTorch has too, each on about a million elements. A module here lists a family's in `TWINS`.

A call is written once, with Paddle's names and positional arguments. `torch=` gives another where PyTorch differs.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, ...]
MATRIX, IMAGES, VECTOR = (1024, 1024), (16, 64, 32, 32), (1 << 20,)


@dataclass(frozen=True)
class Input:
    """A tensor that is made only in the process that times it."""

    draw: Callable[[np.random.Generator], NDArray[np.generic]]
    tracked: bool = True  # whether its gradient is taken, if it is of floats


@dataclass(frozen=True)
class Call:
    """A function by its path from the library, such as `nn.functional.elu`, or one of the library and the arguments."""

    function: str | Callable[..., object]
    arguments: tuple[object, ...]

    def bound(self, library: ModuleType) -> Callable[..., object]:
        if not isinstance(self.function, str):
            return lambda *arguments: self.function(library, *arguments)
        found = library
        for name in self.function.split("."):
            found = getattr(found, name)
        return found


@dataclass(frozen=True)
class Twin:
    name: str
    call: Call
    torch: Call
    paddle: bool  # whether Paddle runs it on a CPU within seconds


def twin(
    function: str | Callable[..., object],
    *arguments: object,
    torch: str | Callable[..., object] | None = None,
    name: str = "",
    paddle: bool = True,
) -> Twin:
    """The first result is differentiated, unless no input is tracked or it has no gradient."""
    label = name or str(function).rpartition(".")[2]
    return Twin(label, Call(function, arguments), Call(torch or function, arguments), paddle)


def floats(shape: Shape = MATRIX, low: float = -2, high: float = 2, *, tracked: bool = True) -> Input:
    return Input(lambda rng: rng.uniform(low, high, shape).astype("float32"), tracked)


def integers(shape: Shape, below: int) -> Input:
    return Input(lambda rng: rng.integers(below, size=shape))
