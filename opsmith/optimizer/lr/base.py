"""What all learning-rate schedulers share."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any

from opsmith.optimizer.rates import refuse_while_tracing
from opsmith.utils.hyperparameters import require_count, require_range


class LRScheduler:
    """A learning rate that changes at each `step()`. Calling the scheduler gives the present one.

    A subclass defines `get_lr` from `self.base_lr` and `self.last_epoch`, and sets its own attributes before it
    calls this `__init__`. If it has more state, its `state_keys` adds the attributes' names to `self.keys`.
    """

    last_lr: float

    def __init__(self, learning_rate: float = 0.1, last_epoch: int = -1, verbose: bool = False) -> None:
        self.base_lr = self.last_lr = require_range(self, "learning_rate", learning_rate)
        self.last_epoch: Any = require_count(self, "last_epoch", last_epoch, -1)
        self.verbose = verbose
        self._begin()

    def _begin(self) -> None:
        self.step()

    def __call__(self) -> float:
        return self.last_lr

    def get_lr(self) -> float:
        raise NotImplementedError(f"{type(self).__name__} must define get_lr")

    def step(self, epoch: float | None = None) -> None:
        """Go to the next epoch, or to the one given."""
        refuse_while_tracing()
        if epoch is not None:
            require_range(self, "epoch", epoch)
            epoch = int(epoch) if isinstance(epoch, numbers.Integral) else float(epoch)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._set(self.get_lr())

    def _set(self, rate: float) -> None:
        self.last_lr = float(rate)
        if self.verbose:
            print(f"{type(self).__name__}: the learning rate at epoch {self.last_epoch} is {self.last_lr}")

    def state_keys(self) -> None:
        self.keys = ["last_epoch", "last_lr"]

    def state_dict(self) -> dict[str, Any]:
        self.state_keys()
        return {key: getattr(self, key) for key in self.keys}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from a saved state, or raise ValueError and change nothing if it does not fit."""
        self._check_state(state_dict)
        self._load(state_dict)

    set_dict = set_state_dict

    def _check_state(self, state: Any) -> None:
        own, misfit = self.state_dict(), f"{type(self).__name__}: the state does not fit"
        if not isinstance(state, Mapping) or state.keys() != own.keys():
            found = list(state) if isinstance(state, Mapping) else type(state).__name__
            raise ValueError(f"{misfit}: it must have the keys {list(own)}, got {found}")
        for key, value in own.items():
            if isinstance(value, numbers.Real) and not isinstance(state[key], numbers.Real):
                raise ValueError(f"{misfit}: {key!r} must be a number, got {type(state[key]).__name__}")

    def _load(self, state: Mapping[str, Any]) -> None:
        for key in self.keys:
            setattr(self, key, state[key])
