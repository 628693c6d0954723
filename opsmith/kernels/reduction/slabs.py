"""Cuts a large input into slabs, so that a reduction which must convert it holds one slab's copy at a time."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

from opsmith.runtime import Buffer, Context

SMALLEST = {"cpu": 1 << 20, "cuda": 1 << 24}  # elements: fewer would not pay for their launches
_MOST = 64  # about this many slabs at most, which bounds the length of a plan
_RUN = 256  # results that a slab keeps side by side, for the vectors


class Slab(NamedTuple):
    """Where it lies in each array."""

    inputs: tuple[slice, ...]
    results: tuple[slice, ...]  # in an array whose reduced axes have size 1
    partials: tuple[slice, ...]  # in one whose reduced axes have a place for each cut


class Slabs:
    """They come in the order of their indices."""

    def __init__(self, ctx: Context, x: Buffer, axes: Collection[int]) -> None:
        self.shape, self.axes = x.shape, axes
        self.cuts = [1] * x.ndim
        limit, size = max(SMALLEST[ctx.backend], x.size // _MOST), x.size
        # Where results are many, partial ones would be as large as the copy that this avoids.
        keeps_lines_whole = math.prod(x.shape[axis] for axis in axes) * _RUN <= limit
        for axis in sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis])):
            if size > limit and not (keeps_lines_whole and axis in axes):
                self.cuts[axis] = min(x.shape[axis], -(-size // limit))
                size //= self.cuts[axis]

    @property
    def is_whole(self) -> bool:
        return all(cuts == 1 for cuts in self.cuts)

    @property
    def partial_shape(self) -> tuple[int, ...]:
        return tuple(self.cuts[axis] if axis in self.axes else size for axis, size in enumerate(self.shape))

    def __iter__(self) -> Iterator[Slab]:
        for place in itertools.product(*map(range, self.cuts)):
            inputs, results, partials = [], [], []
            for axis, (size, cuts, at) in enumerate(zip(self.shape, self.cuts, place, strict=True)):
                part = slice(size * at // cuts, size * (at + 1) // cuts)
                inputs.append(part)
                results.append(slice(None) if axis in self.axes else part)
                partials.append(slice(at, at + 1) if axis in self.axes else part)
            yield Slab(tuple(inputs), tuple(results), tuple(partials))
