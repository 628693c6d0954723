"""Random tensors."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from opsmith.generated import _C_ops
from opsmith.kernels.random import generator_state
from opsmith.runtime.copying import copy_into
from opsmith.runtime.dtypes import get_default_dtype
from opsmith.runtime.methods import named
from opsmith.runtime.tensor import tensor_from_array

__all__ = ["rand", "randn", "seed", "uniform"]


def seed(seed: int) -> None:
    """Restart the global generator, from which eager ops and programs draw alike."""
    copy_into(generator_state(), tensor_from_array(np.array([operator.index(seed) % 2**63, 0])))


def uniform(
    shape: Any, dtype: Any = None, min: float = -1.0, max: float = 1.0, seed: int = 0, name: str | None = None
) -> Any:
    """Uniform samples from [min, max)."""
    return named(_C_ops.uniform(shape, dtype or get_default_dtype(), min, max, seed), name)


def rand(shape: Any, dtype: Any = None, name: str | None = None) -> Any:
    """Uniform samples from [0, 1)."""
    return uniform(shape, dtype, 0.0, 1.0, name=name)


def randn(shape: Any, dtype: Any = None, name: str | None = None) -> Any:
    """Standard normal samples."""
    return named(_C_ops.gaussian(shape, 0.0, 1.0, 0, dtype or get_default_dtype()), name)
