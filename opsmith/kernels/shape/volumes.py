# The ops that a rule calls have no types.
# mypy: no-warn-return-any
"""Padding with the arguments of Paddle's op for volumes."""

from __future__ import annotations

from collections.abc import Sequence

from opsmith.kernels.meta import Ops
from opsmith.runtime import composite
from opsmith.runtime.tensor import Tensor


@composite
def pad3d(ops: Ops, x: Tensor, paddings: Sequence[int], mode: str, pad_value: float, data_format: str) -> Tensor:
    if x.ndim != 5 or len(paddings) != 6:
        raise ValueError(f"x must have five axes and paddings six widths, got {x.shape} and {len(paddings)}")
    widths = [paddings[side] for side in (4, 5, 2, 3, 0, 1)]
    return ops.pad(x, [0, 0, *widths, 0, 0] if data_format == "NDHWC" else [0, 0, 0, 0, *widths], pad_value, mode)
