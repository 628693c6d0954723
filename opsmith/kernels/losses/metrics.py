# NumPy's stubs give most results no type.
# mypy: no-warn-return-any
"""How good a classifier is."""

from __future__ import annotations

import numpy as np

from opsmith.kernels.meta import Array, check_integers, check_shape
from opsmith.runtime import arraywise


@arraywise(dtypes=("int32", "int64"))
def accuracy(indices: Array, label: Array) -> tuple[Array, Array, Array]:
    check_shape("indices", indices, "samples", "guesses")
    check_integers("label", label)
    rows = indices.shape[0]
    if label.size != rows:
        raise ValueError("label needs an element for each row of indices")
    correct, total = (indices == label.reshape(rows, 1)).any(1).sum(), np.full((), rows, np.int32)
    return (correct / np.maximum(total, 1)).astype(np.float32), correct.astype(np.int32), total


def _counted(state: Array, counts: Array, slide_steps: int) -> tuple[Array, Array]:
    """The histogram to judge by, and the next state."""
    flat, bins = state.ravel(), len(counts)
    if flat.size != (size := (slide_steps + 1) * bins + (slide_steps > 0)):
        raise ValueError(f"stat_pos and stat_neg must have {size} elements")
    if not slide_steps:
        return flat + counts, (flat + counts).reshape(state.shape)
    is_oldest = np.arange(slide_steps)[:, None] == flat[-1] % slide_steps
    batches = np.where(is_oldest, counts, flat[: slide_steps * bins].reshape(slide_steps, bins))
    total = batches.sum(0)
    return total, np.concatenate([batches.ravel(), total, flat[-1:] + 1]).reshape(state.shape)


@arraywise(dtypes=("int64",))
def auc(
    x: Array, label: Array, stat_pos: Array, stat_neg: Array, weight: Array | None, thresholds: int, slide_steps: int
) -> tuple[Array, Array, Array]:
    check_shape("x", x, "samples", "classes")
    if label.size != x.shape[0]:
        raise ValueError("label needs an element for each row of x")
    chance, label, is_real = x[:, -1], label.ravel(), True if weight is None else weight.ravel()[0] != 0
    bins = np.where((chance >= 0) & (chance <= 1), chance * thresholds, thresholds + 1).astype(np.int64)

    def histogram(is_counted: Array) -> Array:
        counts = np.zeros(thresholds + 1, np.int64)
        np.add.at(counts, bins, (is_counted & is_real).astype(np.int64))  # IndexError for what is no probability
        return counts

    positives, stat_pos = _counted(stat_pos, histogram(label > 0), slide_steps)
    negatives, stat_neg = _counted(stat_neg, histogram(label == 0), slide_steps)
    # A positive sample beats the negative ones in lower bins, and half of those in its own.
    wins = (positives * (np.cumsum(negatives) - negatives / 2)).sum()
    return wins / np.maximum(positives.sum(), 1) / np.maximum(negatives.sum(), 1), stat_pos, stat_neg
