"""What each output along an axis reads, and how the axis is cut into blocks."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from opsmith.kernels.windows.geometry import WindowAxis

_MOST_PHASES = 4096  # each has a table

Array = np.ndarray[Any, Any]


class TapTable(NamedTuple):
    """What the `outputs` along an axis read from the `size` inputs.

    Output `i * period + phase` reads input `i * step + offset` with weight `tap`, for each pair in `taps[phase]`.
    Phases are how the transpose of a strided convolution skips the zeros between its inputs.
    """

    outputs: int
    size: int
    period: int
    step: int
    taps: list[list[tuple[int, int]]]

    @classmethod
    def forward(cls, slide: WindowAxis) -> TapTable:
        taps = [(tap, tap * slide.dilation - slide.before) for tap in range(slide.taps)]
        return cls(slide.count(), slide.size, 1, slide.stride, [taps])

    @classmethod
    def backward(cls, slide: WindowAxis, size: int) -> TapTable:
        if min(slide.stride, slide.size) > _MOST_PHASES:
            raise ValueError(f"a transposed convolution's stride is at most {_MOST_PHASES}, got {slide.stride}")
        taps: list[list[tuple[int, int]]] = [[] for _ in range(min(slide.stride, slide.size))]
        for tap in range(slide.taps):
            offset, phase = divmod(tap * slide.dilation - slide.before, slide.stride)
            if phase < len(taps):
                taps[phase].append((tap, -offset))
        return cls(slide.size, size, slide.stride, 1, taps)

    @property
    def offsets(self) -> range:
        offsets = [offset for phase in self.taps for _, offset in phase] or [0]
        return range(min(offsets), max(offsets) + 1)

    @property
    def is_sampling(self) -> bool:
        """Whether the outputs read every `step`th input, and no padding."""
        return self.period == 1 and self.taps == [[(0, 0)]] and self.outputs == ceil_div(self.size, self.step)

    @property
    def can_use_winograd(self) -> bool:
        return self.period == self.step == 1 and len(self.taps[0]) == len(self.offsets) == 3


class Axis(NamedTuple):
    """A `TapTable` as kernels see it, cut into `blocks` of `block` outputs."""

    outputs: int
    block: int
    blocks: int
    period: int
    step: int
    origin: int
    span: int
    size: int

    @property
    def extent(self) -> int:
        """How many inputs lie under a block."""
        return (self.block - 1) // self.period * self.step + self.span

    @property
    def room(self) -> int:
        """A block's outputs, with the one that may overhang the last of Winograd's squares."""
        return self.block + (self.block % 2 if self.period == self.step == 2 else 0)

    def cut(self, most: int) -> Axis:
        periods = ceil_div(self.outputs, self.period)
        blocks = ceil_div(periods, max(most // self.period, 1))
        block = min(ceil_div(periods, blocks) * self.period, self.outputs)
        return self._replace(block=block, blocks=ceil_div(self.outputs, block))


def ceil_div(size: int, step: int) -> int:
    return -(-size // step)


def round_up(size: int, step: int) -> int:
    return ceil_div(size, step) * step
