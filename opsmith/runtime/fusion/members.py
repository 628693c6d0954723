"""A launch that may become part of a row kernel."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from opsmith.runtime.fusion.grouping import Unfit
from opsmith.runtime.fusion.windows import as_rows, breaks
from opsmith.runtime.plans.buffer import Buffer
from opsmith.runtime.plans.plan import Copy, Launch, Loop, PerTensor, Reduce, Sweep


class Windows(NamedTuple):
    length: int
    inputs: list[Buffer]
    outputs: list[Buffer]


@dataclass
class Member:
    """Its `inputs` and `outputs` are the launch's buffers, all broadcast to one shape."""

    launch: Launch
    position: int
    inputs: list[Buffer]
    outputs: list[Buffer]
    size: int
    breaks: frozenset[int]
    _seen: dict[tuple[int, ...], Windows] = field(default_factory=dict)

    @classmethod
    def of(cls, launch: Launch, position: int) -> Member:
        if isinstance(launch, Loop):
            raise Unfit  # its body is fused by itself
        if not isinstance(launch, (Sweep, Copy, Reduce)):
            raise Unfit("it has a kernel of its own")
        if any(isinstance(x, PerTensor) for x in launch.outputs):
            raise Unfit("it writes a number for the whole tensor")
        shape = launch.shape if isinstance(launch, Sweep) else launch.inputs[0].shape
        lanes = [x.buffer.reshape() if isinstance(x, PerTensor) else x for x in launch.inputs]
        inputs = [x.broadcast_to(shape) for x in lanes if isinstance(x, Buffer)]
        outputs = [x.broadcast_to(shape) for x in launch.outputs if x is not None]
        return cls(launch, position, inputs, outputs, math.prod(shape), frozenset(breaks(inputs + outputs)))

    def seen_as(self, rows: tuple[int, ...]) -> Windows:
        if rows not in self._seen:
            length = self.size // math.prod(rows)
            inputs, outputs = ([as_rows(x, rows, length) for x in side] for side in (self.inputs, self.outputs))
            self._seen[rows] = Windows(length, inputs, outputs)
        return self._seen[rows]


def spans_rows(reduce: Reduce, length: int, out: Buffer) -> bool:
    """Whether a reduction takes in several rows. A batch of one counts, so that it gets the same kernel as others."""
    is_batched = reduce.inputs[0].ndim > 1 and 0 in reduce.axes and length > 1
    return 0 in out.strides[:-1] or (out.ndim == 1 and is_batched)
