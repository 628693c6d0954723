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
def add_losses(
    logits: Floats,
    normalizer: Floats,
    label: Integers,
    table: Floats | None,
    ignore_index: int,
    is_mean: bool,
    out: Floats,
) -> None:
    """`out` has one element for the whole, or one for each row."""
    divisor, total = _divisor(label, table, ignore_index, logits.shape[1], is_mean), 0.0
    for row in range(len(label)):
        target, loss = label[row], 0.0
        if target != ignore_index:
            loss = math.log(normalizer[row, 1, 0]) - (logits[row, target, 0] - normalizer[row, 0, 0])
            loss *= _weight(table, target)
        if len(out) > 1:
            out[row] = loss
        total += loss
    if len(out) == 1:
        out[0] = total / divisor


@kernel(check_bounds=False, check_races=False)
def differentiate(
    logits: Floats,
    normalizer: Floats,
    label: Integers,
    table: Floats | None,
    ignore_index: int,
    is_mean: bool,
    out_grad: Floats,
    grads: Floats,
) -> None:
    classes, real = logits.shape[1], grads.dtype.type
    divisor = _divisor(label, table, ignore_index, classes, is_mean)
    for row in prange(len(logits)):
        target = label[row]
        if target == ignore_index:
            for i in range(classes):
                grads[row, i, 0] = 0
            continue
        factor = real(out_grad[row if len(out_grad) > 1 else 0] * (_weight(table, target) / divisor))
        at, peak, share = row * classes, normalizer[row, 0, 0], factor / normalizer[row, 1, 0]
        for i in range(0, classes, LANES):
            shares = exp_nonpositive(load(logits, at + i, classes - i, -math.inf) - peak) * share
            store(grads, at + i, classes - i, shares)
        grads[row, target, 0] -= factor


def _divisor(label: Integers, table: Floats | None, ignore_index: int, classes: int, is_mean: bool) -> float:
    """Checks the labels on its way."""
    total = 0.0
    for row in range(len(label)):
        if label[row] != ignore_index:
            require_class(label[row], classes)
            total += _weight(table, label[row])
    return total if is_mean and total != 0 else 1.0


def _weight(table: Floats | None, target: int) -> float:
    return 1.0 if table is None else float(table[target])


def require_class(target: int, classes: int) -> None:
    if not 0 <= target < classes:
        raise IndexError(f"label {target} is out of range for {classes} classes")
