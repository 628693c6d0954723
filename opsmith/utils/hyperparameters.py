"""Checks of the numbers that optimizers, schedulers, clips and regularizers are made with."""

from __future__ import annotations

import math
import numbers
from typing import Any

from opsmith.runtime.core.mode import handled_by
from opsmith.runtime.tensor import Tensor, TensorBase


def require_range(owner: object, name: str, value: Any, low: float = 0, high: float = math.inf) -> float:
    """A hyperparameter as a float, if it lies in [low, high)."""
    number = value if type(value) is float else require_float(owner, name, value)
    if not low <= number < high:
        raise ValueError(f"{type(owner).__name__}: {name} must be in [{low}, {high}), got {value}")
    return number


def require_float(owner: object, name: str, value: Any) -> float:
    if isinstance(value, TensorBase):
        raise NotImplementedError(f"{type(owner).__name__}: {name} cannot be a tensor; give a float")
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{type(owner).__name__}: {name} must be a float, got {type(value).__name__}")
    return float(value)


def number_in(owner: object, name: str, tensor: Tensor) -> float:
    """What a tensor holds now, even while a function is being traced."""
    if tensor.size != 1:
        raise ValueError(f"{type(owner).__name__}: {name} must have one element, got {tensor.meta}")
    with handled_by(None):
        number: float = tensor.item()
    return number


def require_positive(owner: object, name: str, value: Any) -> float:
    number = require_float(owner, name, value)
    if not number > 0:
        raise ValueError(f"{type(owner).__name__}: {name} must be above 0, got {value}")
    return number


def require_count(owner: object, name: str, value: Any, low: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{type(owner).__name__}: {name} must be an int, got {type(value).__name__}")
    if int(value) < low:
        raise ValueError(f"{type(owner).__name__}: {name} must be at least {low}, got {value}")
    return int(value)


def require_choice(owner: object, name: str, value: Any, *choices: str) -> str:
    if value not in choices:
        raise ValueError(f"{type(owner).__name__}: {name} must be one of {list(choices)}, got {value!r}")
    return str(value)
