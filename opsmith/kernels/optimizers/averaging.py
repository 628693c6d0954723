"""Averages of a parameter over its steps."""

from __future__ import annotations

import numpy as np

from opsmith.kernels.meta import Array
from opsmith.kernels.optimizers.checks import check_scalars, check_update
from opsmith.runtime import Meta, arraywise, elementwise, infer_meta

_SPILL_EVERY = 16384  # steps, after which the first sum moves into the second


@infer_meta
def AverageAccumulatesInferMeta(param: Meta, first: Meta, second: Meta, third: Meta, *counts: Meta) -> list[Meta]:
    check_update(param, None, False, in_sum_1=first, in_sum_2=second, in_sum_3=third)
    if any(count.size != 1 or count.dtype != "int64" for count in counts):
        raise ValueError("each count must be one int64")
    return [first, second, third, *counts]


@arraywise
def average_accumulates(
    param: Array,
    first: Array,
    second: Array,
    third: Array,
    count: Array,
    old_count: Array,
    updates: Array,
    rate: float,
    longest: int,
    shortest: int,
) -> tuple[Array, ...]:
    first, count, updates = first + param, count + 1, updates + 1
    window = np.minimum((updates.astype(np.float32) * rate).astype(np.int64), longest)
    ends = ((count >= shortest) & (count >= window)).reshape(())
    spills = (updates % _SPILL_EVERY == 0).reshape(())
    return (
        np.where(ends | spills, 0, first),
        np.where(ends, 0, np.where(spills, first + second, second)),
        np.where(ends, first + second, third),
        np.where(ends, 0, count),
        np.where(ends, count.reshape(()), old_count),
        updates,
    )


@infer_meta
def LookaheadInferMeta(param: Meta, slow: Meta, phase: Meta) -> None:
    check_update(param, None, False, slow=slow)
    check_scalars(phase=phase)


@elementwise
def lookahead(param: float, slow: float, phase: float, alpha: float, k: float) -> tuple[float, float, float]:
    slow = param if phase == 0 else slow
    phase = 1.0 if phase >= k else phase + 1
    mean = alpha * param + (1 - alpha) * slow
    return mean if phase == k else param, mean if phase == k else slow, phase
