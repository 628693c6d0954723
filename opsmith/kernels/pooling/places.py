"""Max pooling once its mask is known. Images are [outer, pixels, inner], and a place numbers a pixel."""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith.runtime import kernel, prange


@kernel
def spread(grad: Any, places: Any, out: Any) -> None:
    _, pixels, inner = out.shape
    for item in prange(len(out)):
        sums, grads, where = out[item].reshape(-1), grad[item].reshape(-1), places[item].reshape(-1)
        for i in range(len(sums)):
            sums[i] = 0
        channel = 0
        for i in range(len(grads)):
            if not 0 <= where[i] < pixels:
                raise IndexError(f"mask holds {where[i]}, which is out of range for {pixels} pixels")
            sums[np.uint64(where[i] * inner + channel)] += grads[i]
            channel = channel + 1 if channel + 1 < inner else 0


@kernel
def pick(x: Any, places: Any, out: Any) -> None:
    _, pixels, inner = x.shape
    for item in prange(len(out)):
        for i in range(out.shape[1]):
            for channel in range(inner):
                place = places[item, i, channel]
                if not 0 <= place < pixels:
                    raise IndexError(f"mask holds {place}, which is out of range for {pixels} pixels")
                out[item, i, channel] = x[item, place, channel]
