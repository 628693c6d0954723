"""What the `@arraywise` bodies of the normalisations share, and when a CPU kernel is used in their place."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from opsmith.runtime import Buffer, Context

Floats: TypeAlias = "NDArray[np.floating]"
Step = Callable[[Floats], Floats]

SHORT_ROW = 64  # on shorter rows, a fused kernel takes up to twice as long as one that works on many rows at once
SMALL = 1 << 15  # elements; tracing and fusing a body takes as long as hundreds of calls of this size
_SMALL_IF_SELDOM_RUN = 1 << 23


def is_small(ctx: Context, x: Buffer) -> bool:
    """Whether a body, for the last axis of x, would take longer to plan than it saves."""
    return x.size <= SMALL or (ctx._is_seldom_run and x.shape[-1] <= SMALL and x.size <= _SMALL_IF_SELDOM_RUN)


def mean_and_variance(x: Floats, first: Floats, average: Step, spread: Step) -> tuple[Floats, Floats]:
    """Deviations are taken from each group's first element, in float64. That is ample for float32; float64 goes again.

    `average` gives a number for each group, and `spread` shapes such numbers to meet x.
    """
    mean = first.astype(np.float64)
    for _ in range(x.dtype.itemsize // 4):
        deviation = x - spread(mean)
        shift = average(deviation)
        mean, variance = mean + shift, np.abs(average(deviation * deviation) - shift * shift)
    return mean, variance


def centered(x: Floats, mean: Floats) -> Floats:
    """`x - mean` in the type of x, which a float64 mean enters in two parts."""
    high = mean.astype(x.dtype)
    return (x - high) - (mean - high).astype(x.dtype)
