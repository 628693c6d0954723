"""Random tensors that are functions of uniform, normal and exponential samples."""

from __future__ import annotations

import math

from opsmith.generated import _C_ops
from opsmith.runtime.dtypes import as_dtype
from opsmith.runtime.eager.methods import method, named
from opsmith.runtime.ops.argument_types import DTypeLike, IntArray
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.tensor.limits import finfo, iinfo
from opsmith.tensor.random import normal, normal_

__all__ = ["bernoulli_", "cauchy_", "geometric_", "log_normal", "log_normal_", "randint_like"]


def _unit(x: Tensor) -> Tensor:
    """Uniform samples shaped like x, fine enough for the tails of a distribution."""
    return _C_ops.uniform_inplace(_C_ops.full_like(x, 0.0, "float64"))


def _overwritten(x: Tensor, samples: Tensor, name: str | None) -> Tensor:
    return named(_C_ops.assign_out_(_C_ops.cast(samples.detach(), x.dtype), x), name)


@method
def bernoulli_(x: Tensor, p: float | Tensor = 0.5, name: str | None = None) -> Tensor:
    """Overwrite x with zeros and ones, each a one with probability p."""
    if not (isinstance(p, TensorBase) or 0 <= p <= 1):
        raise ValueError(f"bernoulli_: p must be in [0, 1], got {p}")
    return _overwritten(x, _unit(x) < p, name)


@method
def cauchy_(x: Tensor, loc: float | Tensor = 0, scale: float | Tensor = 1, name: str | None = None) -> Tensor:
    """Overwrite x with Cauchy samples, whose median is `loc` and whose quartiles lie `scale` from it."""
    return _overwritten(x, _C_ops.tan((_unit(x) - 0.5) * math.pi) * scale + loc, name)


@method
def geometric_(x: Tensor, probs: float | Tensor, name: str | None = None) -> Tensor:
    """Overwrite x with the number of trials of probability `probs` up to the first success, which counts too."""
    if not (isinstance(probs, TensorBase) or 0 < probs <= 1):
        raise ValueError(f"geometric_: probs must be in (0, 1], got {probs}")
    unit = _unit(x)
    failures = _C_ops.log1p(-unit) / _C_ops.log1p(_C_ops.full_like(unit, 0.0) - probs)
    return _overwritten(x, _C_ops.floor(failures) + 1, name)


def log_normal(
    mean: float | Tensor = 1.0, std: float | Tensor = 2.0, shape: IntArray | None = None, name: str | None = None
) -> Tensor:
    """The exponential of `normal`'s samples."""
    return named(_C_ops.exp(normal(mean, std, shape)), name)


@method
def log_normal_(x: Tensor, mean: float = 1.0, std: float = 2.0, name: str | None = None) -> Tensor:
    """Overwrite x with the exponentials of normal samples."""
    return named(_C_ops.exp_(normal_(x, mean, std)), name)


def randint_like(
    x: Tensor, low: int = 0, high: int | None = None, dtype: DTypeLike | None = None, name: str | None = None
) -> Tensor:
    """Whole numbers from [low, high), or without `high` from [0, low), in x's shape and by default its dtype."""
    low, high = (0, low) if high is None else (low, high)
    shape, place = (x.shape, x.place) if isinstance(x, Tensor) else (_C_ops.shape(x), None)
    return named(_C_ops.cast(_C_ops.randint(low, high, shape, "int64", place), as_dtype(dtype or x.dtype)), name)


@method
def random_(x: Tensor, from_: int = 0, to: int | None = None) -> Tensor:
    """Overwrite x with whole numbers from [from_, to). With no bound, they are any that x holds exactly."""
    if to is None and from_ == 0:
        is_float = x.dtype.kind == "float"
        to = 2 if x.dtype.kind == "bool" else round(2 / finfo(x.dtype).eps) if is_float else iinfo(x.dtype).max
    return _overwritten(x, randint_like(x, from_, to), None)
