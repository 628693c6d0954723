"""Normalisation."""

from __future__ import annotations

import numbers
from typing import Literal

from opsmith.generated import _C_ops, definitions
from opsmith.nn.argument_types import DataFormat
from opsmith.runtime.core.meta import shapes_agree
from opsmith.runtime.core.mode import no_grad
from opsmith.runtime.eager.methods import named
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.ops.argument_types import Ints
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.tensor.precision import in_float32
from opsmith.tensor.reduction import refuse_out

__all__ = [
    "batch_norm",
    "cosine_similarity",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "normalize",
    "pairwise_distance",
    "rms_norm",
]


def normalize(
    x: Tensor, p: float = 2, axis: int = 1, epsilon: float = 1e-12, out: None = None, name: str | None = None
) -> Tensor:
    """x divided by its p-norm along `axis`, or by `epsilon` if that is larger."""
    refuse_out("normalize", out)

    def normalized(x: Tensor) -> Tensor:
        norm = _C_ops.p_norm(x, p, axis, True)
        return x / _C_ops.maximum(norm, _C_ops.full((), epsilon, norm.dtype, place_of(x)))

    return named(in_float32(definitions.divide, normalized, x), name)


def cosine_similarity(x1: Tensor, x2: Tensor, axis: int = 1, eps: float = 1e-08) -> Tensor:
    """The inner product along `axis`, divided by the product of the norms, or by `eps` if that is larger."""

    def cosine(x1: Tensor, x2: Tensor) -> Tensor:
        whole = _C_ops.multiply(x1.detach(), x2.detach())  # for its shape
        a, b = (_C_ops.p_norm(_C_ops.expand_as(x, whole), 2.0, axis, True) for x in (x1, x2))
        # Each vector is divided by its own norm first, since the products of large ones overflow.
        is_small = a.detach() * b.detach() < eps
        one = _C_ops.full_like(a, 1)
        terms = (x1 / _C_ops.where(is_small, one, a)) * (x2 / _C_ops.where(is_small, one, b))
        total = terms.sum(axis, keepdim=True)
        cosines: Tensor = (total / _C_ops.where(is_small, _C_ops.full_like(a, eps), one)).squeeze(axis)
        return cosines

    return in_float32(definitions.divide, cosine, x1, x2)


def pairwise_distance(
    x: Tensor, y: Tensor, p: float = 2.0, epsilon: float = 1e-06, keepdim: bool = False, name: str | None = None
) -> Tensor:
    """The p-norm of `x - y + epsilon` along the last axis."""

    def distance(x: Tensor, y: Tensor) -> Tensor:
        return _C_ops.p_norm(_C_ops.subtract(x, y) + epsilon, p, -1, keepdim)

    return named(in_float32(definitions.p_norm, distance, x, y), name)


def group_norm(
    x: Tensor,
    num_groups: int,
    epsilon: float = 1e-05,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    data_format: DataFormat = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Standardise each sample's groups of channels, then scale and shift each channel."""
    if isinstance(num_groups, int) and num_groups < 1:
        raise ValueError(f"group_norm: the channels cannot make {num_groups} equal groups")
    return named(_C_ops.group_norm(x, weight, bias, epsilon, num_groups, data_format), name)


def instance_norm(
    x: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.9,
    eps: float = 1e-05,
    data_format: DataFormat | Literal["NC"] = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Standardise each channel of each sample, then scale and shift it. Running statistics are not read or moved."""
    if not use_input_stats:
        raise NotImplementedError("instance_norm: use_input_stats=False is not supported; use batch_norm")
    return named(_C_ops.group_norm(x, weight, bias, eps, -1, data_format), name)


def layer_norm(
    x: Tensor,
    normalized_shape: Ints,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-05,
    name: str | None = None,
) -> Tensor:
    """Standardise x over its last axes, whose sizes are `normalized_shape`, then scale and shift it."""
    return named(_C_ops.layer_norm(x, weight, bias, epsilon, _first_axis("layer_norm", x, normalized_shape)), name)


def rms_norm(
    input: Tensor, normalized_shape: Ints, weight: Tensor | None = None, eps: float = 1e-05, name: str | None = None
) -> Tensor:
    """Divide by the root mean square over the last axes, whose sizes are `normalized_shape`, then scale."""
    return named(_C_ops.rms_norm(input, weight, eps, _first_axis("rms_norm", input, normalized_shape)), name)


def as_sizes(function: str, normalized_shape: Ints) -> tuple[int, ...]:
    sizes = tuple(normalized_shape) if isinstance(normalized_shape, (list, tuple)) else (normalized_shape,)
    if not sizes or not all(isinstance(size, (int, numbers.Integral)) for size in sizes):
        raise TypeError(f"{function}: normalized_shape must be an int or a list of them, got {normalized_shape!r}")
    return sizes


def _first_axis(function: str, x: Tensor, normalized_shape: Ints) -> int:
    sizes = as_sizes(function, normalized_shape)
    if isinstance(x, TensorBase) and not shapes_agree(tuple(x.shape[-len(sizes) :]), sizes):
        raise ValueError(f"{function}: the input's shape {x.shape} does not end in normalized_shape {list(sizes)}")
    return -len(sizes)


def _constant(x: Tensor) -> Tensor:
    return x.detach() if isinstance(x, TensorBase) and not x.stop_gradient else x


def batch_norm(
    x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-05,
    data_format: DataFormat | Literal["NC"] = "NCHW",
    use_global_stats: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """Standardise each channel, then scale and shift it.

    In training it uses the batch's mean and biased variance, and moves the running ones `1 - momentum` of the way
    towards them. Otherwise it uses the running ones. `use_global_stats` makes that choice whatever `training` is.
    """
    is_test = not training if use_global_stats is None else bool(use_global_stats)
    if not is_test:  # the result does not depend on them then
        running_mean, running_var = _constant(running_mean), _constant(running_var)
    out, mean, variance = _C_ops.batch_norm(x, running_mean, running_var, weight, bias, is_test, epsilon, data_format)
    if not is_test:
        with no_grad():
            _C_ops.update_running_stats_(running_mean, running_var, mean, variance, momentum, is_test)
    return named(out, name)
