"""Random tensors."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from opsmith.generated import _C_ops
from opsmith.kernels.random.distributions import forks, read_state, write_state
from opsmith.runtime.backend import as_place
from opsmith.runtime.dtypes import get_default_dtype
from opsmith.runtime.eager.methods import as_operands, method, named
from opsmith.runtime.tensor import TensorBase

__all__ = [
    "bernoulli",
    "get_rng_state",
    "normal",
    "normal_",
    "rand",
    "rand_like",
    "randint",
    "randn",
    "randn_like",
    "randperm",
    "seed",
    "set_rng_state",
    "standard_normal",
    "uniform",
]


def seed(seed: int) -> None:
    """Restart every device's generator, from which eager ops and programs draw alike."""
    set_rng_state([_restarted(operator.index(seed) % 2**63)])


def _restarted(seed: int) -> np.ndarray[Any, Any]:
    return np.array([seed, 0])


def get_rng_state(device: Any = None) -> list[Any]:
    """Where one device's generator stands, or by default every one: a list of arrays, which `save` can store.

    The CPU's comes first. The GPU's follows, unless it has drawn nothing since they were seeded together.
    """
    if device is not None:
        return [_state_of(as_place(device))]
    cpu, gpu = _state_of("cpu"), _state_of("cuda")
    return [cpu] if np.array_equal(gpu, _restarted(cpu[0])) else [cpu, gpu]


def _state_of(backend: str) -> np.ndarray[Any, Any]:
    """The seed and the counter. The CPU's also counts the forked children, if any, since their seeds depend on that."""
    state = read_state(backend)
    return np.append(state, forks.count) if backend == "cpu" and forks.count else state


def set_rng_state(state_list: list[Any], device: Any = None) -> None:
    """Take the generators back to where `get_rng_state` found them, given the same `device`."""
    backends = ["cpu", "cuda"] if device is None else [as_place(device)]
    states = [np.asarray(state) for state in state_list]
    if not 0 < len(states) <= len(backends) or any(s.shape not in ((2,), (3,)) or s.dtype != "int64" for s in states):
        raise ValueError("set_rng_state: state_list must be a result of get_rng_state")
    for backend, state in zip(backends, [*states, _restarted(states[0][0])], strict=False):
        write_state(backend, state[:2])
        if backend == "cpu":
            forks.count = int(state[2]) if len(state) == 3 else 0


def uniform(
    shape: Any, dtype: Any = None, min: float = 0.0, max: float = 1.0, seed: int = 0, name: str | None = None
) -> Any:
    """Uniform samples from [min, max). A seed other than 0 gives the same samples on every call."""
    _check_range(min, max)
    return named(_C_ops.uniform(shape, dtype or get_default_dtype(), min, max, seed), name)


@method
def uniform_(x: Any, min: float = 0.0, max: float = 1.0, seed: int = 0, name: str | None = None) -> Any:
    """Overwrite x with uniform samples from [min, max)."""
    _check_range(min, max)
    return named(_C_ops.uniform_inplace_(x, min, max, seed), name)


def _check_range(low: Any, high: Any) -> None:
    if not (isinstance(low, TensorBase) or isinstance(high, TensorBase) or low <= high):
        raise ValueError(f"uniform: min must not exceed max, got {low} and {high}")


def rand(shape: Any, dtype: Any = None, name: str | None = None) -> Any:
    """Uniform samples from [0, 1)."""
    return uniform(shape, dtype, 0.0, 1.0, name=name)


def rand_like(input: Any, name: str | None = None, *, dtype: Any = None) -> Any:
    return named(_C_ops.uniform_inplace(_like(input, dtype)), name)


def randn(shape: Any, dtype: Any = None, name: str | None = None) -> Any:
    """Standard normal samples."""
    return named(_C_ops.gaussian(shape, 0.0, 1.0, 0, dtype or get_default_dtype()), name)


standard_normal = randn


def randn_like(x: Any, dtype: Any = None, name: str | None = None) -> Any:
    return named(_C_ops.gaussian_inplace(_like(x, dtype)), name)


def _like(x: Any, dtype: Any) -> Any:
    return x if dtype is None else _C_ops.full_like(x, 0.0, dtype)


def normal(mean: Any = 0.0, std: Any = 1.0, shape: Any = None, name: str | None = None) -> Any:
    """Normal samples, of `shape` if `mean` and `std` are numbers, and otherwise of the shape that they broadcast to."""
    _check_spread(std)
    if not (isinstance(mean, TensorBase) or isinstance(std, TensorBase)):
        if shape is None:
            raise ValueError("normal: shape is needed when mean and std are both numbers")
        return named(_C_ops.gaussian(shape, mean, std, 0, get_default_dtype()), name)
    if shape is not None:
        raise ValueError("normal: shape cannot be given when mean or std is a tensor")
    mean, std = as_operands(mean, std)
    return named(mean + std * randn_like(mean + std), name)


@method
def normal_(x: Any, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> Any:
    """Overwrite x with normal samples."""
    _check_spread(std)
    return named(_C_ops.gaussian_inplace_(x, mean, std), name)


def _check_spread(std: Any) -> None:
    if not (isinstance(std, TensorBase) or std >= 0):
        raise ValueError(f"normal: std cannot be negative, got {std}")


def randint(
    low: int = 0, high: int | None = None, shape: Any = (1,), dtype: Any = None, name: str | None = None
) -> Any:
    """Whole numbers from [low, high), or without `high` from [0, low)."""
    if high is None:
        low, high = 0, low
    return named(_C_ops.randint(low, high, shape, dtype or "int64"), name)


def randperm(n: int, dtype: Any = "int64", name: str | None = None) -> Any:
    """The numbers from 0 to n - 1 in a random order."""
    return named(_C_ops.randperm(n, dtype or "int64"), name)


@method
def bernoulli(x: Any, p: float | None = None, name: str | None = None) -> Any:
    """Zeros and ones shaped like x, each a one with probability `p`, or without it the one that x gives."""
    return named(_C_ops.bernoulli(x if p is None else _C_ops.full_like(x, p)), name)
