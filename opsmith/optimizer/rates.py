"""The learning rate as tensors, which ops read from memory, so that a new value needs no new plan."""

from __future__ import annotations

import numbers
import weakref
from typing import Any

import numpy as np

from opsmith.runtime.copying import copy_into
from opsmith.runtime.dtypes import DType
from opsmith.runtime.mode import handled_by, mode
from opsmith.runtime.places import follower
from opsmith.runtime.tensor import Tensor, tensor_from_array

_Key = tuple[float, DType, str | None]  # a multiple of the rate, its dtype, and its device or None for a program's


def refuse_while_tracing() -> None:
    if not getattr(mode.handler, "makes_variables", True):
        raise RuntimeError("the learning rate cannot change inside to_static, as later calls would not repeat that")


class Rates:
    """One tensor for each device, dtype and multiple of the rate that a recorded step or a program still uses."""

    def __init__(self, source: Any) -> None:
        self._tensors: weakref.WeakValueDictionary[_Key, Tensor] = weakref.WeakValueDictionary()
        self.lent: dict[_Key, Tensor] = {}  # in this update
        self._lent_before = self.lent  # kept alive, to be lent again
        self.set(source)
        self._written = self.value()

    def __reduce__(self) -> tuple[Any, ...]:
        return Rates, (self.source,)

    def set(self, source: Any) -> None:
        refuse_while_tracing()
        if isinstance(source, bool) or not (isinstance(source, numbers.Real) or callable(source)):
            raise TypeError(f"learning_rate must be a float or a scheduler, got {type(source).__name__}")
        if not callable(source) and not source >= 0:
            raise ValueError(f"learning_rate must be at least 0, got {source}")
        self.source: Any = source if callable(source) else float(source)

    def value(self) -> float:
        source = self.source
        return source if isinstance(source, float) else float(source())

    def begin_update(self) -> None:
        self._lent_before, self.lent = self.lent, {}

    def tensor(self, multiple: float, dtype: DType, backend: str | None) -> Tensor:
        key = multiple, dtype, backend
        if key not in self.lent:
            array = np.array([self._written * multiple], dtype.numpy)
            new = follower(array) if backend is None else tensor_from_array(array, backend)
            self.lent[key] = self._tensors.setdefault(key, new)
        return self.lent[key]

    def refresh(self) -> None:
        value = self.value()
        if value != self._written:
            self._written = value
            for (multiple, dtype, _), tensor in self._tensors.items():
                with handled_by(None):
                    if (backend := tensor._layout.backend) == "cpu":
                        np.asarray(tensor)[0] = value * multiple
                    else:
                        copy_into(tensor, tensor_from_array(np.array([value * multiple], dtype.numpy), backend))
