"""What the norms with a weight for each channel share."""

from __future__ import annotations

import math
from typing import TypeAlias

import numpy as np

from opsmith.kernels.simd.vectors import LANES
from opsmith.runtime import Meta

Real: TypeAlias = float | np.floating

CHANNEL_AXES = {"NC": 1, "NCL": 1, "NCHW": 1, "NCDHW": 1, "NLC": -1, "NHWC": -1, "NDHWC": -1}
AHEAD = 512  # elements to prefetch ahead
SMALL_PLANE = LANES // 2  # smaller planes would leave too many lanes idle


def channels_of(x: Meta, data_format: str) -> int:
    if data_format not in CHANNEL_AXES:
        raise ValueError(f"data_format must be one of {', '.join(CHANNEL_AXES)}, not {data_format!r}")
    if x.ndim < 2:
        raise ValueError("x needs a batch axis and a channel axis")
    return x.shape[CHANNEL_AXES[data_format]]


def other_axes(rank: int, data_format: str) -> tuple[int, ...]:
    """All but that of the channels."""
    return tuple(axis for axis in range(rank) if axis != CHANNEL_AXES[data_format] % rank)


def affine_terms(
    high: Real, mean: float, variance: float, scale: float, bias: float, epsilon: float
) -> tuple[Real, Real]:
    """The result is `(x - high) * factor + offset`, where `high` is the mean as nearly as x's type can hold it."""
    factor = scale / math.sqrt(variance + epsilon)
    return factor, bias - (mean - high) * factor


def gradient_terms(
    high: Real, mean: float, variance: float, scale: float, total: float, product: float, share: float, epsilon: float
) -> tuple[Real, Real, Real]:
    """x's gradient is `(grad + (x - high) * slope + offset) * factor`. `slope * factor` alone may vanish."""
    inverse = 1 / math.sqrt(variance + epsilon)
    slope = -inverse * inverse * product * share if share else 0.0
    return scale * inverse, slope, -total * share - (mean - high) * slope if share else 0.0
