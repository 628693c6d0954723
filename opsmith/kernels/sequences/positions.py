"""The sinusoids that tell a transformer where each token stands (Vaswani et al., 2017)."""

from __future__ import annotations

import numpy as np

from opsmith.kernels.meta import Array
from opsmith.runtime import FLOATS, arraywise


@arraywise(dtypes=FLOATS)
def add_position_encoding(x: Array, alpha: float, beta: float) -> Array:
    if x.ndim != 3 or x.shape[2] % 2:
        raise ValueError("x must be [batch, steps, features], with an even number of features")
    half = x.shape[2] // 2
    exponents = np.arange(half) / (half - 1) if half > 1 else np.ones(half)
    angles = np.arange(x.shape[1])[:, None] / 10000.0**exponents  # in float64, since they grow with the position
    encoded: Array = alpha * x + beta * np.concatenate([np.sin(angles), np.cos(angles)], 1).astype(x.dtype)
    return encoded
