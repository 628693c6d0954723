"""Measures of a classifier that add up over batches. They count on the host."""

from __future__ import annotations

import abc
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opsmith import _C_ops, tensor
from opsmith.runtime.eager.methods import named
from opsmith.runtime.ops.argument_types import Array
from opsmith.runtime.tensor import Tensor

__all__ = ["Accuracy", "Auc", "Metric", "Precision", "Recall", "accuracy"]


class Metric(abc.ABC):
    """`update` takes what `compute` makes of a batch, and `accumulate` gives the measure since the last `reset`."""

    @abc.abstractmethod
    def reset(self) -> None: ...

    @abc.abstractmethod
    def update(self, *args: Any, **kwargs: Any) -> object: ...

    @abc.abstractmethod
    def accumulate(self) -> object: ...

    @abc.abstractmethod
    def name(self) -> str | list[str]: ...

    def compute(self, *args: Any, **kwargs: Any) -> object:
        """The part of the work that is done with ops. By default there is none."""
        return args


class Accuracy(Metric):
    """For each k of `topk`, the share of the samples whose label is among the k highest scores."""

    def __init__(self, topk: Sequence[int] = (1,), name: str | None = None) -> None:
        if min(topk, default=0) < 1:
            raise ValueError(f"Accuracy: topk must hold positive numbers, got {topk}")
        self.topk, self.maxk, name = topk, max(topk), name or "acc"
        self._name = [name] if self.maxk == 1 else [f"{name}_top{k}" for k in topk]
        self.reset()

    def reset(self) -> None:
        self.total, self.count = [0.0] * len(self.topk), [0] * len(self.topk)

    def compute(self, pred: Tensor, label: Tensor, *args: object) -> Tensor:
        """1 where a sample's nth best class is its label, which is a class or a one-hot row, and else 0."""
        _, best = tensor.topk(pred, self.maxk if pred.shape[-1] < 0 else min(self.maxk, pred.shape[-1]))
        if label.ndim < pred.ndim:
            label = label.unsqueeze(-1)
        elif label.shape[-1] != 1:
            label = label.argmax(-1, keepdim=True)
        return (best == label.astype(best.dtype)).astype("float32")

    def update(self, correct: Tensor | Array, *args: object) -> float | list[float]:
        """Count a result of `compute`, and return the accuracy on it alone."""
        marks = np.asarray(correct)
        hits, samples = [float(marks[..., :k].sum(dtype=float)) for k in self.topk], math.prod(marks.shape[:-1])
        self.total = [old + new for old, new in zip(self.total, hits, strict=True)]
        self.count = [old + samples for old in self.count]
        return _shares(hits, samples)

    def accumulate(self) -> float | list[float]:
        return _shares(self.total, self.count[0])

    def name(self) -> list[str]:
        return self._name


class _Binary(Metric):
    def __init__(self, name: str) -> None:
        self._name = name
        self.reset()

    def name(self) -> str:
        return self._name

    def _paired(self, preds: Tensor | Array, labels: Tensor | Array) -> tuple[Array, Array]:
        scores, truths = np.asarray(preds).ravel(), np.asarray(labels).ravel()
        if scores.size != truths.size:
            raise ValueError(f"{type(self).__name__}: got {scores.size} predictions for {truths.size} labels")
        if not np.all((scores >= 0) & (scores <= 1)):
            raise ValueError(f"{type(self).__name__}: predictions must be probabilities, from 0 to 1")
        return scores, truths == 1


class Precision(_Binary):
    """Of the samples with a prediction of at least 0.5, the share whose label is 1."""

    def __init__(self, name: str = "precision") -> None:
        super().__init__(name)

    def reset(self) -> None:
        self.tp = self.fp = 0

    def update(self, preds: Tensor | Array, labels: Tensor | Array) -> None:
        scores, positive = self._paired(preds, labels)
        self.tp += int(np.sum((scores >= 0.5) & positive))
        self.fp += int(np.sum((scores >= 0.5) & ~positive))

    def accumulate(self) -> float:
        return self.tp / (self.tp + self.fp or 1)


class Recall(_Binary):
    """Of the samples whose label is 1, the share with a prediction above 0.5."""

    def __init__(self, name: str = "recall") -> None:
        super().__init__(name)

    def reset(self) -> None:
        self.tp = self.fn = 0

    def update(self, preds: Tensor | Array, labels: Tensor | Array) -> None:
        scores, positive = self._paired(preds, labels)
        self.tp += int(np.sum((scores > 0.5) & positive))
        self.fn += int(np.sum((scores <= 0.5) & positive))

    def accumulate(self) -> float:
        return self.tp / (self.tp + self.fn or 1)


class Auc(_Binary):
    """The area under the ROC curve, from a histogram of the predictions."""

    def __init__(self, curve: str = "ROC", num_thresholds: int = 4095, name: str = "auc") -> None:
        if curve != "ROC":
            raise NotImplementedError(f"Auc: only the curve 'ROC' is supported, got {curve!r}")
        self._num_thresholds = num_thresholds
        super().__init__(name)

    def reset(self) -> None:
        self._stat_pos, self._stat_neg = np.zeros((2, self._num_thresholds + 1))

    def update(self, preds: Tensor | Array, labels: Tensor | Array) -> None:
        """`preds` has a row for each sample, with the probabilities of the classes 0 and 1."""
        rows = np.asarray(preds)
        if rows.shape[1:] != (2,):
            raise ValueError(f"Auc: preds must have shape [samples, 2], got {list(rows.shape)}")
        scores, positive = self._paired(rows[:, 1], labels)
        bins = (scores * self._num_thresholds).astype(int)
        np.add.at(self._stat_pos, bins[positive], 1)
        np.add.at(self._stat_neg, bins[~positive], 1)

    def accumulate(self) -> float:
        """The share of the pairs in which the positive sample ranks higher. A tie counts half."""
        outranked = np.cumsum(self._stat_neg) - self._stat_neg / 2
        return float(self._stat_pos @ outranked / (self._stat_pos.sum() * self._stat_neg.sum() or 1))


def _shares(hits: Sequence[float], samples: int) -> float | list[float]:
    shares = [count / (samples or 1) for count in hits]
    return shares[0] if len(shares) == 1 else shares


def accuracy(
    input: Tensor,
    label: Tensor,
    k: int = 1,
    correct: Tensor | None = None,
    total: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The share of the rows whose label is among the k highest scores. `correct` and `total` are given the counts."""
    share, *counts = _C_ops.accuracy(*tensor.topk(input, k), label.astype("int64"))
    for count, target in zip(counts, (correct, total), strict=True):
        if target is not None:
            tensor.assign(count, target)
    return named(share, name)
