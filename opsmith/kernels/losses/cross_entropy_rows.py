"""The CPU's cross entropy for small batches, whose whole work is less than planning a body for a new shape."""

from __future__ import annotations

import math

from opsmith.kernels.meta import Floats, Integers
from opsmith.kernels.simd.vectors import LANES, combine, exp_nonpositive, fold, load, neutral, store, widen
from opsmith.runtime import kernel, prange


@kernel(check_bounds=False, check_races=False)
def normalize(logits: Floats, normalizer: Floats) -> None:
    classes = logits.shape[1]
    for row in prange(len(logits)):
        at, peaks, totals = row * classes, neutral("peak", logits), neutral("sum", logits)
        for i in range(0, classes, LANES):
            peaks = combine("peak", peaks, load(logits, at + i, classes - i, -math.inf))
        peak = fold("peak", peaks)
        for i in range(0, classes, LANES):
            totals = totals + widen(exp_nonpositive(load(logits, at + i, classes - i, -math.inf) - peak))
        normalizer[row, 0, 0], normalizer[row, 1, 0] = peak, fold("sum", totals)


@kernel(check_bounds=False, check_races=False)
def differentiate(logits: Floats, normalizer: Floats, targets: Integers, factors: Floats, grads: Floats) -> None:
    classes = logits.shape[1]
    for row in prange(len(logits)):
        target, factor = targets[row, 0, 0], factors[row, 0, 0]
        if target < 0:
            for i in range(classes):
                grads[row, i, 0] = 0
            continue
        at, peak, share = row * classes, normalizer[row, 0, 0], factor / normalizer[row, 1, 0]
        for i in range(0, classes, LANES):
            shares = exp_nonpositive(load(logits, at + i, classes - i, -math.inf) - peak) * share
            store(grads, at + i, classes - i, shares)
        grads[row, target, 0] -= factor
