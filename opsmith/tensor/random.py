"""Random tensors."""

from __future__ import annotations

import operator
from collections.abc import Sequence

import numpy as np

from opsmith.generated import _C_ops
from opsmith.kernels.random.distributions import forks, read_state, write_state
from opsmith.runtime.backend import as_place
from opsmith.runtime.dtypes import get_default_dtype
from opsmith.runtime.eager.methods import as_operands, method, named
from opsmith.runtime.ops.argument_types import Array, DTypeLike, IntArray, PlaceLike
from opsmith.runtime.tensor import Tensor, TensorBase

__all__ = [
    "bernoulli",
    "get_cuda_rng_state",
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
    "set_cuda_rng_state",
    "set_rng_state",
    "standard_normal",
    "uniform",
]


def seed(seed: int) -> None:
    """Restart every device's generator, from which eager ops and programs draw alike."""
    set_rng_state([_restarted(operator.index(seed) % 2**63)])


def _restarted(seed: int) -> Array:
    return np.array([seed, 0])


def get_rng_state(device: PlaceLike | None = None) -> list[Array]:
    """Where one device's generator stands, or by default every one: a list of arrays, which `save` can store.

    The CPU's comes first. The GPU's follows, unless it has drawn nothing since they were seeded together.
    """
    if device is not None:
        return [_state_of(as_place(device))]
    cpu, gpu = _state_of("cpu"), _state_of("cuda")
    return [cpu] if np.array_equal(gpu, _restarted(cpu[0])) else [cpu, gpu]


def _state_of(backend: str) -> Array:
    """The seed and the counter. The CPU's also counts the forked children, if any, since their seeds depend on that."""
    state = read_state(backend)
    return np.append(state, forks.count) if backend == "cpu" and forks.count else state


def set_rng_state(state_list: Sequence[Array | Tensor], device: PlaceLike | None = None) -> None:
    """Take the generators back to where `get_rng_state` found them, given the same `device`."""
    _restore(state_list, ["cpu", "cuda"] if device is None else [as_place(device)])


def _restore(state_list: Sequence[Array | Tensor], backends: Sequence[str]) -> None:
    states = [np.asarray(state) for state in state_list]
    if not 0 < len(states) <= len(backends) or any(s.shape not in ((2,), (3,)) or s.dtype != "int64" for s in states):
        raise ValueError("set_rng_state: state_list must be a result of get_rng_state")
    for backend, state in zip(backends, [*states, _restarted(states[0][0])], strict=False):
        write_state(backend, state[:2])
        if backend == "cpu":
            forks.count = int(state[2]) if len(state) == 3 else 0


def get_cuda_rng_state() -> list[Array]:
    """Where the GPU's generator stands. This does not start the GPU."""
    return [_state_of("cuda")]


def set_cuda_rng_state(state_list: Sequence[Array | Tensor]) -> None:
    _restore(state_list, ["cuda"])


def uniform(
    shape: IntArray,
    dtype: DTypeLike | None = None,
    min: float = 0.0,
    max: float = 1.0,
    seed: int = 0,
    name: str | None = None,
) -> Tensor:
    """Uniform samples from [min, max). A seed other than 0 gives the same samples on every call."""
    _check_range(min, max)
    return named(_C_ops.uniform(shape, dtype or get_default_dtype(), min, max, seed), name)


@method
def uniform_(x: Tensor, min: float = 0.0, max: float = 1.0, seed: int = 0, name: str | None = None) -> Tensor:
    """Overwrite x with uniform samples from [min, max)."""
    _check_range(min, max)
    return named(_C_ops.uniform_inplace_(x, min, max, seed), name)


def _check_range(low: float, high: float) -> None:
    if not (isinstance(low, TensorBase) or isinstance(high, TensorBase) or low <= high):
        raise ValueError(f"uniform: min must not exceed max, got {low} and {high}")


def rand(shape: IntArray, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """Uniform samples from [0, 1)."""
    return uniform(shape, dtype, 0.0, 1.0, name=name)


def rand_like(input: Tensor, name: str | None = None, *, dtype: DTypeLike | None = None) -> Tensor:
    return named(_C_ops.uniform_inplace(_like(input, dtype)), name)


def randn(shape: IntArray, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """Standard normal samples."""
    return named(_C_ops.gaussian(shape, 0.0, 1.0, 0, dtype or get_default_dtype()), name)


standard_normal = randn


def randn_like(x: Tensor, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    return named(_C_ops.gaussian_inplace(_like(x, dtype)), name)


def _like(x: Tensor, dtype: DTypeLike | None) -> Tensor:
    return x if dtype is None else _C_ops.full_like(x, 0.0, dtype)


def normal(
    mean: float | Tensor = 0.0, std: float | Tensor = 1.0, shape: IntArray | None = None, name: str | None = None
) -> Tensor:
    """Normal samples, of `shape` if `mean` and `std` are numbers, and otherwise of the shape that they broadcast to."""
    _check_spread(std)
    if not (isinstance(mean, TensorBase) or isinstance(std, TensorBase)):
        if shape is None:
            raise ValueError("normal: shape is needed when mean and std are both numbers")
        return named(_C_ops.gaussian(shape, mean, std, 0, get_default_dtype()), name)
    if shape is not None:
        raise ValueError("normal: shape cannot be given when mean or std is a tensor")
    center, spread = as_operands(mean, std)
    samples: Tensor = center + spread * randn_like(center + spread)
    return named(samples, name)


@method
def normal_(x: Tensor, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> Tensor:
    """Overwrite x with normal samples."""
    _check_spread(std)
    return named(_C_ops.gaussian_inplace_(x, mean, std), name)


def _check_spread(std: float | Tensor) -> None:
    if not (isinstance(std, TensorBase) or std >= 0):
        raise ValueError(f"normal: std cannot be negative, got {std}")


def randint(
    low: int = 0,
    high: int | None = None,
    shape: IntArray = (1,),
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """Whole numbers from [low, high), or without `high` from [0, low)."""
    if high is None:
        low, high = 0, low
    return named(_C_ops.randint(low, high, shape, dtype or "int64"), name)


def randperm(n: int, dtype: DTypeLike = "int64", name: str | None = None) -> Tensor:
    """The numbers from 0 to n - 1 in a random order."""
    return named(_C_ops.randperm(n, dtype or "int64"), name)


@method
def bernoulli(x: Tensor, p: float | None = None, name: str | None = None) -> Tensor:
    """Zeros and ones shaped like x, each a one with probability `p`, or without it the one that x gives."""
    return named(_C_ops.bernoulli(x if p is None else _C_ops.full_like(x, p)), name)
