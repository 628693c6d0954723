"""A schedule that follows a metric."""

from __future__ import annotations

import sys
from typing import cast

from opsmith.optimizer.lr.base import LRScheduler
from opsmith.runtime.ops.argument_types import Operand
from opsmith.utils.hyperparameters import require_choice, require_count, require_range


class ReduceOnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once the metric has failed to improve more than `patience` times in a row.

    An improvement must exceed `threshold`, which is relative to the best value ("rel") or absolute ("abs"). After a
    cut, `cooldown` epochs are not counted. A cut smaller than `epsilon` is not made.
    """

    def __init__(
        self,
        learning_rate: float,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float = 0,
        epsilon: float = 1e-8,
        verbose: bool = False,
    ) -> None:
        self.mode = require_choice(self, "mode", mode.lower(), "min", "max")
        self.threshold_mode = require_choice(self, "threshold_mode", threshold_mode.lower(), "rel", "abs")
        self.factor = require_range(self, "factor", factor, 0, 1)
        self.threshold = require_range(self, "threshold", threshold)
        self.patience = require_count(self, "patience", patience, 0)
        self.cooldown = require_count(self, "cooldown", cooldown, 0)
        self.min_lr, self.epsilon = require_range(self, "min_lr", min_lr), require_range(self, "epsilon", epsilon)
        super().__init__(learning_rate, 0, verbose)

    def _begin(self) -> None:
        self.best = sys.float_info.max if self.mode == "min" else -sys.float_info.max
        self.cooldown_counter = self.num_bad_epochs = 0

    def state_keys(self) -> None:
        super().state_keys()
        self.keys += ["best", "cooldown_counter", "num_bad_epochs"]

    def step(self, metrics: Operand, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take this epoch's metric: a number, or a tensor or array with one element."""
        metric = float(cast(float, metrics.item() if hasattr(metrics, "item") else metrics))
        self.last_epoch = self.last_epoch + 1 if epoch is None else require_count(self, "epoch", epoch, 0)
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
        elif self._improves(metric):
            self.best, self.num_bad_epochs = metric, 0
        elif self.num_bad_epochs < self.patience:
            self.num_bad_epochs += 1
        else:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            lower = max(self.last_lr * self.factor, self.min_lr)
            if self.last_lr - lower > self.epsilon:
                self._set(lower)

    def _improves(self, metric: float) -> bool:
        gain = self.best - metric if self.mode == "min" else metric - self.best
        is_first = abs(self.best) == sys.float_info.max
        return gain > (0 if is_first else self.threshold * (abs(self.best) if self.threshold_mode == "rel" else 1))
