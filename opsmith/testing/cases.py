"""A call described by shapes, dtypes and ranges, from which arguments can be drawn."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opsmith.runtime.core.meta import Meta
from opsmith.runtime.dtypes import DType
from opsmith.runtime.ops.definition import OpDefinition
from opsmith.runtime.tensor import Tensor, tensor_from_array

Range = tuple[float, float]
# In the order in which they are tried: the first reaches both sides of a branch at zero, and the last suits acosh.
RANGES: tuple[Range, ...] = ((-2.0, 2.0), (0.25, 2.0), (0.1, 0.9), (1.25, 3.0), (-2.0, -0.25))


@dataclass(frozen=True, slots=True)
class Draw:
    """One tensor of a case. Without `range` or `values`, the case's range holds."""

    shape: tuple[int, ...]
    dtype: DType
    range: Range | None = None
    values: tuple[float, ...] | None = None

    @property
    def meta(self) -> Meta:
        return Meta(self.shape, self.dtype)


@dataclass(frozen=True, slots=True)
class Case:
    """`values` has a Draw, a list of them or None for each input, and then the attributes."""

    op: OpDefinition
    values: tuple[Any, ...]
    range: Range = RANGES[0]
    seed: int = 0
    declared: bool = False  # the spec gives all its shapes, so the op has to accept it

    def map(self, function: Callable[[Draw], Any]) -> list[Any]:
        return map_inputs(self.op, self.values, function)

    def draws(self) -> list[Draw]:
        return [draw for _, draw in named_inputs(self.op, self.values)]

    def arguments(self) -> list[Any]:
        """New tensors on every call, holding the same numbers."""
        rng = np.random.default_rng(self.seed)
        floats = [draw for draw in self.draws() if draw.dtype.is_inexact]
        # An integer tensor beside floats is most likely an index, so it has to be in range on every axis.
        below = min((size for draw in floats for size in draw.shape if size > 1), default=2)
        whole = (0, below - 1) if floats else (0, 1) if self.range == RANGES[2] else (1, 6)

        def tensor(draw: Draw) -> Tensor:
            if draw.values is not None:
                array = np.array(draw.values).reshape(draw.shape)
            elif draw.dtype.is_inexact:
                array = rng.uniform(*(draw.range or self.range), draw.shape)
                if draw.dtype.is_complex:
                    array = array + 1j * rng.uniform(*(draw.range or self.range), draw.shape)
            else:
                low, high = draw.range or ((0, 1) if draw.dtype.kind == "bool" else whole)
                array = rng.integers(int(low), int(high), draw.shape, endpoint=True)
            return tensor_from_array(np.asarray(array).astype(draw.dtype.numpy), "cpu")

        return self.map(tensor)

    def in_each_range(self) -> list[Case]:
        is_open = any(draw.range is None and draw.values is None for draw in self.draws())
        return [replace(self, range=bounds) for bounds in RANGES] if is_open else [self]

    def __str__(self) -> str:
        def show(draw: Draw) -> str:
            bounds = draw.range or (self.range if draw.dtype.is_inexact and draw.values is None else None)
            return f"{draw.meta}" + (f" in {bounds[0]:g}..{bounds[1]:g}" if bounds else "")

        shown = [f"[{', '.join(value)}]" if isinstance(value, list) else value for value in self.map(show)]
        return ", ".join(f"{name}={value}" for name, value in zip(self.op.argument_names, shown, strict=True))


def map_inputs(op: OpDefinition, arguments: Sequence[Any], function: Callable[[Any], Any]) -> list[Any]:
    """The arguments of a call, with `function` applied to each tensor."""
    inputs = [
        None if value is None else list(map(function, value)) if spec.is_list else function(value)
        for spec, value in zip(op.inputs, arguments, strict=False)
    ]
    return [*inputs, *arguments[len(op.inputs) :]]


def named_inputs(op: OpDefinition, arguments: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    for spec, value in zip(op.inputs, arguments, strict=False):
        if spec.is_list:
            yield from ((f"{spec.name}[{index}]", item) for index, item in enumerate(value or ()))
        elif value is not None:
            yield spec.name, value
