"""The learning rate as tensors, which ops read from memory, so that a new value needs no new plan."""

from __future__ import annotations

import functools
import math
import numbers
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opsmith.runtime.core.mode import handled_by, mode
from opsmith.runtime.dtypes import DType
from opsmith.runtime.eager.placement import device_following_tensor
from opsmith.runtime.planning.copying import copy_into
from opsmith.runtime.tensor import Tensor, tensor_from_array


@dataclass(eq=False)
class Ratio:
    """A further multiple of one parameter's rate, which the user's function is asked for before every step."""

    function: Callable[[Tensor], float]
    param: Tensor
    value: float = field(init=False)

    def __post_init__(self) -> None:
        self.value = self._checked(self.function(self.param))

    def has_changed(self) -> bool:
        """Ask again."""
        old, new = self.value, self.function(self.param)
        if type(new) is not float or new != old:
            self.value = self._checked(new)
        return self.value != old

    def _checked(self, value: object) -> float:
        value = value.item() if isinstance(value, (Tensor, np.ndarray, np.generic)) else value
        if not isinstance(value, numbers.Real) or not float(value) >= 0:
            raise ValueError(f"lr_ratio must return a number of at least 0, got {value!r} for {self.param.name}")
        return float(value)


# A multiple of the rate, its dtype, its device or None for a program's, and any ratio.
_Key = tuple[float, DType, str | None, Ratio | None]


def _rate_in(tensor: Tensor) -> float:
    with handled_by(None):
        if tensor.size != 1 or not float(tensor) >= 0:
            raise ValueError(f"a tensor given as learning_rate must hold one number of at least 0, got {tensor!r}")
        return float(tensor)


def refuse_while_tracing() -> None:
    if not getattr(mode.handler, "makes_variables", True):
        raise RuntimeError("the learning rate cannot change inside to_static, as later calls would not repeat that")


class Rates:
    """One tensor for each device, dtype and multiple of the rate that a recorded step or a program still uses."""

    source: Any  # a float, or a function that gives one

    def __init__(self, source: Any, override: float | None = None) -> None:
        self._tensors: weakref.WeakValueDictionary[_Key, Tensor] = weakref.WeakValueDictionary()
        self.lent: dict[_Key, Tensor] = {}  # in this update
        self._lent_before = self.lent  # kept alive, to be lent again
        self._ratios: weakref.WeakValueDictionary[tuple[int, int], Ratio] = weakref.WeakValueDictionary()
        self._has_ratios = False
        self._take(source)
        self._initial = self.source
        self.restore(override)
        self._written = self.value()

    def __reduce__(self) -> tuple[Any, ...]:
        return Rates, (self.source, None) if self.override is None else (self._initial, self.override)

    def set(self, source: Any) -> None:
        self._take(source)
        self.override = None if callable(source) else self.source

    def restore(self, override: float | None) -> None:
        """Go back to a float that was set after construction, or with None to the constructor's."""
        self.override = override
        if override is not None:
            self.source = override
        elif not callable(self._initial):
            self.source = self._initial

    def _take(self, source: Any) -> None:
        refuse_while_tracing()
        if isinstance(source, Tensor):
            source = functools.partial(_rate_in, source)
        if isinstance(source, bool) or not (isinstance(source, numbers.Real) or callable(source)):
            raise TypeError(f"learning_rate must be a float or a scheduler, got {type(source).__name__}")
        if not callable(source) and not source >= 0:
            raise ValueError(f"learning_rate must be at least 0, got {source}")
        self.source = source if callable(source) else float(source)

    def value(self) -> float:
        source = self.source
        return source if isinstance(source, float) else float(source())

    def begin_update(self) -> None:
        self._lent_before, self.lent = self.lent, {}

    def ratio(self, function: Callable[[Tensor], float], param: Tensor) -> Ratio:
        key, self._has_ratios = (id(function), id(param)), True
        return self._ratios.get(key) or self._ratios.setdefault(key, Ratio(function, param))

    def tensor(self, multiple: float, dtype: DType, backend: str | None, ratio: Ratio | None = None) -> Tensor:
        key = multiple, dtype, backend, ratio
        if key not in self.lent:
            array = np.array([self._rate(multiple, ratio)], dtype.numpy)
            new = device_following_tensor(array) if backend is None else tensor_from_array(array, backend)
            self.lent[key] = self._tensors.setdefault(key, new)
        return self.lent[key]

    def refresh(self) -> None:
        value = self.value()
        if value == self._written and not self._has_ratios:
            return
        with handled_by(None):
            for asked in self._ratios.values() if self._has_ratios else ():
                if asked.has_changed():
                    self._written = math.nan  # stays so if a later one raises
            if value == self._written:
                return
            self._written = value
            for (multiple, dtype, _, ratio), tensor in self._tensors.items():
                rate = self._rate(multiple, ratio)
                if (backend := tensor._layout.backend) == "cpu":
                    tensor._host()[0] = rate
                else:
                    copy_into(tensor, tensor_from_array(np.array([rate], dtype.numpy), backend))

    def _rate(self, multiple: float, ratio: Ratio | None) -> float:
        return self._written * multiple * (1.0 if ratio is None else ratio.value)
