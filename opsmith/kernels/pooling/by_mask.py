"""Max pooling once its mask is known. Images are [outer, pixels, inner], and a place numbers a pixel."""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith.kernels.meta import Floats, Integers
from opsmith.runtime import INTEGERS, kernel, prange


@kernel(check_bounds=False, check_races=False)
def spread(grad: Floats, places: Integers, inner: int, out: Floats) -> None:
    """The pixels and `inner` share an axis here."""
    pixels = out.shape[1] // inner
    for item in prange(len(out)):
        sums, grads, where = out[item], grad[item], places[item]
        for i in range(len(sums)):
            sums[i] = 0
        lowest = highest = np.int32(0)
        for i in range(len(where)):
            lowest, highest = min(lowest, where[i]), max(highest, where[i])
        if lowest < 0 or highest >= pixels:
            stray = lowest if lowest < 0 else highest
            raise IndexError(f"mask holds {stray}, which is out of range for {pixels} pixels")
        if inner == 1:
            for i in range(len(grads)):
                sums[np.uint32(where[i])] += grads[i]
        else:
            for start in range(0, len(grads), inner):
                for channel in range(inner):
                    at = np.uint64(start + channel)
                    sums[np.uint64(where[at] * inner + channel)] += grads[at]


@kernel(dtypes=INTEGERS, check_bounds=False, check_races=False)
def pick(x: Any, places: Any, out: Any) -> None:
    _, pixels, inner = x.shape
    for item in prange(len(out)):
        for i in range(out.shape[1]):
            for channel in range(inner):
                place = places[item, i, channel]
                if not 0 <= place < pixels:
                    raise IndexError(f"mask holds {place}, which is out of range for {pixels} pixels")
                out[item, i, channel] = x[item, place, channel]


@kernel(dtypes=INTEGERS, check_bounds=False, check_races=False)
def put(x: Integers, places: Integers, out: Integers) -> None:
    """For [outer, pixels]. The rest is zeros, the last value for a place stays, and a negative place counts back."""
    pixels = out.shape[1]
    for item in prange(len(out)):
        plane = out[item]
        for i in range(pixels):
            plane[i] = 0
        for i in range(x.shape[1]):
            place = places[item, i]
            if not -pixels <= place < pixels:
                raise IndexError(f"index {place} is out of range for {pixels} pixels")
            plane[place] = x[item, i]
