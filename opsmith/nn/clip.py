"""Gradient clipping. A parameter whose `need_clip` is False is neither clipped nor counted in a norm."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from typing import Any

from opsmith import _C_ops
from opsmith.runtime.autograd.selected_rows import Rows, has_rows
from opsmith.runtime.core.mode import no_grad
from opsmith.runtime.eager.group import Group
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.tensor import Tensor
from opsmith.utils.hyperparameters import require_float, require_positive

__all__ = ["ClipGradByGlobalNorm", "ClipGradByNorm", "ClipGradByValue"]

Pair = tuple[Tensor, Tensor]  # a parameter and its gradient


@dataclass(slots=True)
class Adjustment:
    """What is to be done to one gradient: the arguments of `adjust_gradient_`."""

    param: Any
    grad: Any
    factor: Any = None
    low: float = -math.inf
    high: float = math.inf
    weights: Any = None  # what decays: the parameter or its master copy
    l1: float = 0.0
    l2: float = 0.0
    result: Any = None
    rows: Rows | None = None  # where `grad` is only the values of these

    def adjusted(self) -> Tensor:
        values: Tensor = self.grad if self.result is None else self.result
        return values if self.rows is None else self.rows.with_values(values).as_tensor()


class Scratch:
    """Tensors for intermediate results. An update gets those of the last one, so that its calls look the same."""

    def __init__(self, last: Scratch | None = None) -> None:
        self._spare: dict[Any, Tensor] = {} if last is None else last._taken
        self._taken: dict[Any, Tensor] = {}

    def take(self, key: object, make: Callable[[], Any]) -> Any:
        tensor = self._spare.pop(key) if key in self._spare else make()
        if isinstance(tensor, Tensor):  # a value belongs to one program
            self._taken[key] = tensor
        return tensor


class Adjustments:
    """Clipping and decay in two parts: `allocate` makes every tensor, so that `apply` can join a group's launch."""

    def __init__(self, pairs: Iterable[Pair], scratch: Scratch, needed_whole: Container[Tensor] = ()) -> None:
        """A gradient that is stored as rows stays so, unless its parameter is among those `needed_whole`."""
        self._scratch = scratch
        self.items = [Adjustment(param, grad) for param, grad in pairs]
        for item in self.items:
            if has_rows(item.grad) and item.param not in needed_whole:
                item.rows = item.grad._rows.merged()
                item.grad = item.rows.values
        self._norms: list[tuple[Any, list[Any], float]] = []

    def clippable(self) -> list[Adjustment]:
        return [item for item in self.items if item.grad is not None and item.param.need_clip]

    def limit_norm(self, items: list[Adjustment], max_norm: float) -> None:
        if items:
            make = functools.partial(_C_ops.full, [1], 1.0, "float64", place_of(items[0].grad))
            factor = self._scratch.take((id(items[0].param), place_of(items[0].grad)), make)
            self._norms.append((factor, [item.grad for item in items], max_norm))
            for item in items:
                item.factor = factor

    def allocate(self, *, widen: bool) -> None:
        """`widen` gives half-precision gradients float32 results, in which a small decay is not rounded away."""
        for item in self.items:
            if item.factor is not None or item.weights is not None or (item.low, item.high) != (-math.inf, math.inf):
                dtype = item.grad.dtype.compute if widen else item.grad.dtype
                make = functools.partial(_C_ops.full_like, item.grad, 0.0, dtype)
                item.result = self._scratch.take((id(item.param), item.grad.meta, place_of(item.grad)), make)

    def apply(self) -> list[Pair]:
        for norm in self._norms:
            _C_ops.clip_factor_(*norm)
        for x in self.items:
            if x.result is None:
                continue
            numbers = x.factor, x.low, x.high, x.l1, x.l2
            if x.weights is None or x.weights is x.param:
                _C_ops.adjust_gradient_(x.result, x.grad, x.weights, *numbers)
            else:
                _C_ops.adjust_master_gradient_(x.result, x.grad, x.param, x.weights, *numbers)
        return [(item.param, item.adjusted()) for item in self.items]


class ClipGradBase:
    """Called on (parameter, gradient) pairs, a clip returns new pairs, and leaves the gradients as they were."""

    def __call__(self, params_grads: Iterable[Pair]) -> list[Pair]:
        with no_grad():
            pairs = list(params_grads)
            adjustments = Adjustments(pairs, Scratch(), self._needed_whole(pairs))
            self._plan(adjustments)
            adjustments.allocate(widen=False)
            with Group():
                return adjustments.apply()

    def _needed_whole(self, pairs: list[Pair]) -> set[Tensor]:
        """The parameters in whose gradients it changes zeros, and so the rows that are not stored."""
        return set()

    def _plan(self, adjustments: Adjustments) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


class ClipGradByValue(ClipGradBase):
    """Keeps every element within [min, max]. By default `min` is `-max`."""

    def __init__(self, max: float, min: float | None = None) -> None:
        self.max = require_float(self, "max", max)
        self.min = -self.max if min is None else require_float(self, "min", min)
        if not self.min <= self.max:
            raise ValueError(f"ClipGradByValue: min must not exceed max, got {self.min} and {self.max}")

    def _needed_whole(self, pairs: list[Pair]) -> set[Tensor]:
        return set() if self.min <= 0 <= self.max else {param for param, _ in pairs if param.need_clip}

    def _plan(self, adjustments: Adjustments) -> None:
        for item in adjustments.clippable():
            item.low, item.high = self.min, self.max


class ClipGradByNorm(ClipGradBase):
    """Scales each gradient whose L2 norm is above `clip_norm` down to it."""

    def __init__(self, clip_norm: float) -> None:
        self.clip_norm = require_positive(self, "clip_norm", clip_norm)

    def _plan(self, adjustments: Adjustments) -> None:
        for item in adjustments.clippable():
            adjustments.limit_norm([item], self.clip_norm)


class ClipGradByGlobalNorm(ClipGradBase):
    """Scales all gradients alike, if their joint L2 norm is above `clip_norm`. Each parameter group has its own norm.

    `group_name` is a label, and `auto_skip_clip` changes no result: below the limit the factor is exactly 1.
    """

    def __init__(self, clip_norm: float, group_name: str = "default_group", auto_skip_clip: bool = False) -> None:
        self.clip_norm = require_positive(self, "clip_norm", clip_norm)
        self.group_name, self.auto_skip_clip = group_name, auto_skip_clip

    def _plan(self, adjustments: Adjustments) -> None:
        adjustments.limit_norm(adjustments.clippable(), self.clip_norm)
