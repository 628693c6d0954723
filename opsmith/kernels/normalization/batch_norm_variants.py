"""batch_norm over all ranks, and with an activation. These ops also move the running statistics."""

from __future__ import annotations

import math
from types import ModuleType

from opsmith.kernels.normalization.channels import other_axes
from opsmith.runtime import composite
from opsmith.runtime.core.mpi import world
from opsmith.runtime.tensor import Tensor

_LEAST_COUNT = 1e-100  # if every rank's batch is empty, their running statistics are averaged, and so stay as they are


@composite
def sync_batch_norm(
    ops: ModuleType,
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    is_test: bool,
    momentum: float,
    epsilon: float,
    data_format: str,
    use_global_stats: bool,
    trainable_statistics: bool,
) -> tuple[Tensor, ...]:
    is_test = use_global_stats or (is_test and not trainable_statistics)
    mean, variance = mean.detach(), variance.detach()
    if is_test or world.size == 1:
        out, *used = ops.batch_norm(x, mean, variance, scale, bias, is_test, epsilon, data_format)
    else:
        out, *used = _over_ranks(ops, x, mean, variance, scale, bias, epsilon, data_format)
    return out, *_statistics(ops, mean, variance, used, 1.0 if is_test else momentum, epsilon)


def _over_ranks(
    ops: ModuleType,
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
    data_format: str,
) -> tuple[Tensor, Tensor, Tensor]:
    """Each rank standardises its own batch, and then corrects that by the pooled statistics (Chan et al., 1979)."""
    wide = ops.cast(x, "float32") if x.dtype.is_half else x
    # The correction undoes this epsilon of 1, which serves for a rank with a single sample too.
    standard, own_mean, own_variance = ops.batch_norm(wide, mean, variance, None, None, False, 1.0, data_format)
    count = ops.clip(ops.cast(ops.numel(x), "float64"), _LEAST_COUNT, math.inf)
    total, counts = ops.unbind(ops.sum_over_ranks(ops.stack([own_mean * count, ops.expand_as(count, own_mean)])))
    mean = total / counts
    shift = own_mean - mean
    variance = ops.sum_over_ranks((own_variance + shift * shift) * count) / counts
    factor = ops.rsqrt(variance + epsilon)
    if scale is not None:
        factor = factor * ops.cast(scale, "float64")
    offset = shift * factor if bias is None else shift * factor + ops.cast(bias, "float64")
    terms = factor * ops.sqrt(own_variance + 1.0), offset
    slope, offset = (ops.unsqueeze(ops.cast(term, wide.dtype), other_axes(x.ndim, data_format)) for term in terms)
    out = standard * slope + offset
    return ops.cast(out, x.dtype) if x.dtype.is_half else out, mean, variance


def _statistics(
    ops: ModuleType, mean: Tensor, variance: Tensor, used: list[Tensor], momentum: float, epsilon: float
) -> tuple[Tensor, ...]:
    """The outputs that follow the result."""
    used_mean, used_variance = (x.detach() for x in used)
    moved = ops.update_running_stats_(ops.assign(mean), ops.assign(variance), used_mean, used_variance, momentum)
    saved = (ops.cast(x, mean.dtype) for x in (used_mean, ops.rsqrt(used_variance + epsilon)))
    return *moved, *saved, ops.assign(mean[:0])


@composite
def batch_norm_add_relu(
    ops: ModuleType,
    x: Tensor,
    z: Tensor | None,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    momentum: float,
    epsilon: float,
) -> tuple[Tensor, ...]:
    mean, variance = mean.detach(), variance.detach()
    out, *used = ops.batch_norm(x, mean, variance, scale, bias, False, epsilon, "NHWC")
    return ops.relu(out if z is None else out + z), *_statistics(ops, mean, variance, used, momentum, epsilon)


@composite
def batch_norm_relu(
    ops: ModuleType,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    momentum: float,
    epsilon: float,
) -> tuple[Tensor, ...]:
    return batch_norm_add_relu(ops, x, None, scale, bias, mean, variance, momentum, epsilon)
