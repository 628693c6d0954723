"""Normalisation."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any

from opsmith.generated import _C_ops
from opsmith.runtime.meta import shapes_agree
from opsmith.runtime.methods import named
from opsmith.runtime.mode import no_grad
from opsmith.runtime.tensor import TensorBase
from opsmith.tensor.reduction import cast_if, refuse_out

__all__ = ["batch_norm", "layer_norm", "normalize", "rms_norm"]


def normalize(
    x: Any, p: float = 2, axis: int = 1, epsilon: float = 1e-12, out: None = None, name: str | None = None
) -> Any:
    """x divided by its p-norm along `axis`, or by `epsilon` if that is larger."""
    refuse_out("normalize", out)
    half = x.dtype if isinstance(x, TensorBase) and x.dtype.is_half else None  # float16 would round epsilon to zero
    x = cast_if(x, half and "float32")
    norm = _C_ops.p_norm(x, p, axis, True)
    return named(cast_if(x / _C_ops.maximum(norm, _C_ops.full((), epsilon, norm.dtype)), half), name)


def layer_norm(
    x: Any,
    normalized_shape: int | Sequence[int],
    weight: Any = None,
    bias: Any = None,
    epsilon: float = 1e-05,
    name: str | None = None,
) -> Any:
    """Standardise x over its last axes, whose sizes are `normalized_shape`, then scale and shift it."""
    return named(_C_ops.layer_norm(x, weight, bias, epsilon, _first_axis("layer_norm", x, normalized_shape)), name)


def rms_norm(
    input: Any, normalized_shape: int | Sequence[int], weight: Any = None, eps: float = 1e-05, name: str | None = None
) -> Any:
    """Divide by the root mean square over the last axes, whose sizes are `normalized_shape`, then scale."""
    return named(_C_ops.rms_norm(input, weight, eps, _first_axis("rms_norm", input, normalized_shape)), name)


def as_sizes(function: str, normalized_shape: Any) -> tuple[int, ...]:
    sizes = tuple(normalized_shape) if isinstance(normalized_shape, (list, tuple)) else (normalized_shape,)
    if not sizes or not all(isinstance(size, (int, numbers.Integral)) for size in sizes):
        raise TypeError(f"{function}: normalized_shape must be an int or a list of them, got {normalized_shape!r}")
    return sizes


def _first_axis(function: str, x: Any, normalized_shape: Any) -> int:
    sizes = as_sizes(function, normalized_shape)
    if isinstance(x, TensorBase) and not shapes_agree(tuple(x.shape[-len(sizes) :]), sizes):
        raise ValueError(f"{function}: the input's shape {x.shape} does not end in normalized_shape {list(sizes)}")
    return -len(sizes)


def batch_norm(
    x: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-05,
    data_format: str = "NCHW",
    use_global_stats: bool | None = None,
    name: str | None = None,
) -> Any:
    """Standardise each channel, then scale and shift it.

    In training it uses the batch's mean and biased variance, and moves the running ones `1 - momentum` of the way
    towards them. Otherwise it uses the running ones. `use_global_stats` makes that choice whatever `training` is.
    """
    is_test = not training if use_global_stats is None else bool(use_global_stats)
    out, mean, variance = _C_ops.batch_norm(x, running_mean, running_var, weight, bias, is_test, epsilon, data_format)
    if not is_test:
        with no_grad():
            _C_ops.update_running_stats_(running_mean, running_var, mean, variance, momentum, is_test)
    return named(out, name)
