"""Schedules that fall and rise."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

from opsmith.optimizer.lr.base import LRScheduler
from opsmith.optimizer.lr.decay import linear
from opsmith.utils.hyperparameters import require_choice, require_count, require_positive, require_range


def _cosine(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


class CosineAnnealingDecay(LRScheduler):
    """Follows a cosine down to `eta_min` in `T_max` epochs, and then up again."""

    def __init__(
        self, learning_rate: float, T_max: int, eta_min: float = 0, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self.T_max, self.eta_min = require_count(self, "T_max", T_max), require_range(self, "eta_min", eta_min)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return _cosine(self.base_lr, self.eta_min, self.last_epoch / self.T_max)


class CosineAnnealingWarmRestarts(LRScheduler):
    """Loshchilov and Hutter (2017): a cosine down to `eta_min` in `T_0` epochs, and then again from the top.

    Each period is `T_mult` times as long as the last. `step` takes fractions of an epoch too.
    """

    def __init__(
        self,
        learning_rate: float,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.T_0, self.T_mult = require_count(self, "T_0", T_0), require_count(self, "T_mult", T_mult)
        self.eta_min = require_range(self, "eta_min", eta_min)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        elapsed, period = self.last_epoch, self.T_0
        while elapsed >= period and self.T_mult > 1:
            elapsed, period = elapsed - period, period * self.T_mult
        return _cosine(self.base_lr, self.eta_min, elapsed % period / period)


class OneCycleLR(LRScheduler):
    """Smith and Topin (2018): up from `max_learning_rate / divide_factor`, then down to `end_learning_rate`.

    The rise takes `phase_pct` of the steps. With `three_phase`, as many more lead back to the starting rate first.
    The last rate holds for one step past the end, and a further step is an error.
    """

    def __init__(
        self,
        max_learning_rate: float,
        total_steps: int,
        divide_factor: float = 25.0,
        end_learning_rate: float = 0.0001,
        phase_pct: float = 0.3,
        anneal_strategy: str = "cos",
        three_phase: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        top = require_range(self, "max_learning_rate", max_learning_rate)
        start = top / require_positive(self, "divide_factor", divide_factor)
        self.total_steps = require_count(self, "total_steps", total_steps)
        rise = require_range(self, "phase_pct", phase_pct, 0, 0.5 if three_phase else 1) * total_steps - 1
        self._corners = [(0.0, start), (rise, top), *[(2 * rise, start)] * bool(three_phase)]
        self._corners.append((total_steps - 1, require_range(self, "end_learning_rate", end_learning_rate)))
        is_cosine = require_choice(self, "anneal_strategy", anneal_strategy, "cos", "linear") == "cos"
        self._anneal = _cosine if is_cosine else linear
        super().__init__(start, last_epoch, verbose)

    def get_lr(self) -> float:
        if self.last_epoch > self.total_steps:
            raise ValueError(f"OneCycleLR: step {self.last_epoch} is past total_steps, which is {self.total_steps}")
        for (begin, first), (end, last) in itertools.pairwise(self._corners):
            if self.last_epoch < end:
                return self._anneal(first, last, (self.last_epoch - begin) / (end - begin))
        return self._corners[-1][1]


class CyclicLR(LRScheduler):
    """Smith (2017): triangles between two rates.

    Their height is constant ("triangular"), halves in each cycle ("triangular2"), or shrinks by `exp_gamma` at each
    step ("exp_range"). `scale_fn` replaces the mode, and gets the number of the cycle, from 1, or of the step.
    """

    def __init__(
        self,
        base_learning_rate: float,
        max_learning_rate: float,
        step_size_up: int,
        step_size_down: int | None = None,
        mode: str = "triangular",
        exp_gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.max_lr = require_range(self, "max_learning_rate", max_learning_rate)
        self._up = require_count(self, "step_size_up", step_size_up)
        self._down = self._up if step_size_down is None else require_count(self, "step_size_down", step_size_down)
        if scale_fn is None:
            require_choice(self, "mode", mode, "triangular", "triangular2", "exp_range")
        self.mode, self.gamma, self.scale_fn = mode, require_range(self, "exp_gamma", exp_gamma), scale_fn
        self.scale_mode = require_choice(self, "scale_mode", scale_mode, "cycle", "iterations")
        super().__init__(base_learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        cycles, elapsed = divmod(self.last_epoch, self._up + self._down)
        height = elapsed / self._up if elapsed <= self._up else 1 - (elapsed - self._up) / self._down
        if self.scale_fn is not None:
            height *= self.scale_fn(cycles + 1 if self.scale_mode == "cycle" else self.last_epoch)
        elif self.mode != "triangular":
            height *= 0.5**cycles if self.mode == "triangular2" else self.gamma**self.last_epoch
        return linear(self.base_lr, self.max_lr, height)
