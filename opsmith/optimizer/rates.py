"""The learning rate as tensors, which ops read from memory, so that a new value needs no new plan."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from opsmith.runtime.dtypes import DType
from opsmith.runtime.tensor import Tensor, tensor_from_array


class Rates:
    """One tensor for each dtype and each multiple of the rate that some parameter asks for."""

    def __init__(self, source: Any) -> None:
        self._tensors: dict[tuple[float, DType], Tensor] = {}
        self.set(source)
        self._written = self.value()

    def set(self, source: Any) -> None:
        if isinstance(source, bool) or not (isinstance(source, numbers.Real) or callable(source)):
            raise TypeError(f"learning_rate must be a float or a scheduler, got {type(source).__name__}")
        if not callable(source) and not source >= 0:
            raise ValueError(f"learning_rate must be at least 0, got {source}")
        self.source: Any = source if callable(source) else float(source)

    def value(self) -> float:
        source = self.source
        return source if isinstance(source, float) else float(source())

    def tensor(self, multiple: float, dtype: DType) -> Tensor:
        if (multiple, dtype) not in self._tensors:
            self._tensors[multiple, dtype] = tensor_from_array(np.array([self._written * multiple], dtype.numpy))
        return self._tensors[multiple, dtype]

    def refresh(self) -> None:
        value = self.value()
        if value != self._written:
            self._written = value
            for (multiple, _), tensor in self._tensors.items():
                np.asarray(tensor)[0] = value * multiple
