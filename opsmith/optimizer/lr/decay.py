"""Schedules that move one way, each a function of the epoch, which the docstrings call t."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from opsmith.optimizer.lr.base import LRScheduler
from opsmith.utils.hyperparameters import require_count, require_positive, require_range


class _Gamma(LRScheduler):
    def __init__(self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False) -> None:
        self.gamma = require_range(self, "gamma", gamma)
        super().__init__(learning_rate, last_epoch, verbose)


class ExponentialDecay(_Gamma):
    """`learning_rate * gamma**t`."""

    def get_lr(self) -> float:
        return self.base_lr * math.pow(self.gamma, self.last_epoch)


class NaturalExpDecay(_Gamma):
    """`learning_rate * exp(-gamma * t)`."""

    def get_lr(self) -> float:
        return self.base_lr * math.exp(-self.gamma * self.last_epoch)


class InverseTimeDecay(_Gamma):
    """`learning_rate / (1 + gamma * t)`."""

    def get_lr(self) -> float:
        return self.base_lr / (1 + self.gamma * float(self.last_epoch))


class StepDecay(_Gamma):
    """Multiplies the rate by `gamma` after every `step_size` epochs."""

    def __init__(
        self, learning_rate: float, step_size: int, gamma: float = 0.1, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self.step_size = require_count(self, "step_size", step_size)
        super().__init__(learning_rate, gamma, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * math.pow(self.gamma, self.last_epoch // self.step_size)


class MultiStepDecay(_Gamma):
    """Multiplies the rate by `gamma` at each milestone."""

    def __init__(
        self,
        learning_rate: float,
        milestones: Sequence[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.milestones = _rising(self, "milestones", milestones)
        super().__init__(learning_rate, gamma, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** bisect.bisect_right(self.milestones, self.last_epoch)


class PiecewiseDecay(LRScheduler):
    """`values[i]` before `boundaries[i]`, and the last value from the last boundary on."""

    def __init__(
        self, boundaries: Sequence[int], values: Sequence[float], last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self.boundaries = _rising(self, "boundaries", boundaries)
        self.values = [require_range(self, "values", value) for value in values]
        if len(self.values) <= len(self.boundaries):
            raise ValueError(f"PiecewiseDecay: {len(self.boundaries)} boundaries need more than {len(values)} values")
        super().__init__(self.values[0], last_epoch, verbose)

    def get_lr(self) -> float:
        passed = bisect.bisect_right(self.boundaries, self.last_epoch)
        return self.values[passed if passed < len(self.boundaries) else -1]


class PolynomialDecay(LRScheduler):
    """Falls to `end_lr` as `(1 - t / decay_steps)**power`. With `cycle`, decay_steps grows each time t passes it."""

    def __init__(
        self,
        learning_rate: float,
        decay_steps: int,
        end_lr: float = 0.0001,
        power: float = 1.0,
        cycle: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.decay_steps = require_count(self, "decay_steps", decay_steps)
        self.end_lr, self.power = require_range(self, "end_lr", end_lr), require_positive(self, "power", power)
        self.cycle = cycle
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        cycles = max(math.ceil(self.last_epoch / self.decay_steps), 1) if self.cycle else 1
        left = max(1 - self.last_epoch / (self.decay_steps * cycles), 0)
        return self.end_lr + (self.base_lr - self.end_lr) * math.pow(left, self.power)


class LinearLR(LRScheduler):
    """`learning_rate` times a factor that goes from `start_factor` to `end_factor` in `total_steps`."""

    def __init__(
        self,
        learning_rate: float,
        total_steps: int,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.total_steps = require_count(self, "total_steps", total_steps)
        self.start_factor = require_range(self, "start_factor", start_factor)
        self.end_factor = require_range(self, "end_factor", end_factor)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * linear(self.start_factor, self.end_factor, min(self.last_epoch / self.total_steps, 1))


class NoamDecay(LRScheduler):
    """Vaswani et al. (2017): `learning_rate / sqrt(d_model) * min(t**-0.5, t * warmup_steps**-1.5)`."""

    def __init__(
        self, d_model: int, warmup_steps: int, learning_rate: float = 1.0, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self.d_model = require_positive(self, "d_model", d_model)
        self.warmup_steps = require_positive(self, "warmup_steps", warmup_steps)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        t = self.last_epoch
        return self.base_lr / math.sqrt(self.d_model) * float(t and min(t**-0.5, t * self.warmup_steps**-1.5))


class LambdaDecay(LRScheduler):
    """`learning_rate * lr_lambda(t)`."""

    def __init__(
        self, learning_rate: float, lr_lambda: Callable[[int], float], last_epoch: int = -1, verbose: bool = False
    ) -> None:
        if not callable(lr_lambda):
            raise TypeError(f"{type(self).__name__}: lr_lambda must be callable, got {type(lr_lambda).__name__}")
        self.lr_lambda = lr_lambda
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.lr_lambda(self.last_epoch)


class MultiplicativeDecay(LambdaDecay):
    """`learning_rate * lr_lambda(1) * ... * lr_lambda(t)`."""

    _reached = 0, 1.0  # an epoch and its product, so that a step costs one call

    def get_lr(self) -> float:
        start, product = self._reached if self._reached[0] <= self.last_epoch else (0, 1.0)
        product = math.prod(map(self.lr_lambda, range(start + 1, self.last_epoch + 1)), start=product)
        self._reached = self.last_epoch, product
        return self.base_lr * product


class LinearWarmup(LRScheduler):
    """Rises from `start_lr` to `end_lr` in `warmup_steps`. Then `learning_rate`, a float or a scheduler, begins."""

    _INNER = "LinearWarmup_LR"

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        warmup_steps: int,
        start_lr: float,
        end_lr: float,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if not isinstance(learning_rate, LRScheduler):
            learning_rate = require_range(self, "learning_rate", learning_rate)
        elif type(learning_rate).get_lr is LRScheduler.get_lr:
            raise TypeError(f"LinearWarmup: {type(learning_rate).__name__} is not a function of the epoch")
        self.learning_rate, self.warmup_steps = learning_rate, require_count(self, "warmup_steps", warmup_steps, 0)
        self.start_lr = require_range(self, "start_lr", start_lr)
        self.end_lr = require_range(self, "end_lr", end_lr, self.start_lr)
        super().__init__(start_lr, last_epoch, verbose)

    def get_lr(self) -> float:
        if self.last_epoch < self.warmup_steps:
            return linear(self.start_lr, self.end_lr, self.last_epoch / self.warmup_steps)
        if not isinstance(self.learning_rate, LRScheduler):
            return self.learning_rate
        self.learning_rate.step(self.last_epoch - self.warmup_steps)
        return self.learning_rate()

    def state_dict(self) -> dict[str, Any]:
        inner = self.learning_rate
        return super().state_dict() | ({self._INNER: inner.state_dict()} if isinstance(inner, LRScheduler) else {})

    def _load(self, state: Mapping[str, Any]) -> None:
        if isinstance(self.learning_rate, LRScheduler):
            self.learning_rate.set_state_dict(state[self._INNER])  # first, since it may refuse
        super()._load(state)


def linear(start: float, end: float, progress: float) -> float:
    return start + (end - start) * progress


def _rising(owner: object, name: str, epochs: Sequence[float]) -> list[float]:
    checked = [require_range(owner, name, epoch) for epoch in epochs]
    if any(first > second for first, second in itertools.pairwise(checked)):
        raise ValueError(f"{type(owner).__name__}: {name} must be in rising order, got {list(epochs)}")
    return checked
