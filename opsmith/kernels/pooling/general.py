"""Pooling over any windows, on images [outer, height, width * inner] where `inner` channels lie side by side.

A row of `down` or `across` is where a window starts, where it stops, and its factor of the divisor. Windows are
reduced first down the image, in vectors, into a worker's `lines`, and then across. A place is row * width + column.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith.runtime import kernel, prange


def _beats(value: Any, best: Any) -> Any:
    """NaN beats every number, and nothing beats NaN."""
    return (not value <= best) & (best == best)


@kernel
def largest(x: Any, down: Any, across: Any, inner: int, lines: Any, line_places: Any, out: Any, places: Any) -> None:
    """Of equal elements, the first in the image is taken."""
    length, tasks = x.shape[2], len(x) * len(down)
    for worker in prange(len(lines)):
        line, line_place = lines[worker], line_places[worker]
        for task in range(tasks * worker // len(lines), tasks * (worker + 1) // len(lines)):
            item, row = task // len(down), task % len(down)
            for y in range(down[row, 0], down[row, 1]):
                values, place, is_first = x[item, y], np.int32(y * (length // inner)), y == down[row, 0]
                for i in range(length):
                    value, best, best_place = values[i], line[i], line_place[i]
                    takes = is_first | _beats(value, best)
                    line[i], line_place[i] = value if takes else best, place if takes else best_place
            results, result_places = out[item, row], places[item, row]
            for column in range(len(across)):
                start, stop = across[column, 0], across[column, 1]
                for channel in range(inner):
                    at = np.uint64(start * inner + channel)
                    best, where = line[at], line_place[at] + start
                    for j in range(start + 1, stop):
                        at += np.uint64(inner)
                        value, here = line[at], line_place[at] + j
                        takes = _beats(value, best) | ((value == best) & (here < where))
                        best, where = value if takes else best, here if takes else where
                    at = np.uint64(column * inner + channel)
                    results[at], result_places[at] = best, where


@kernel
def average(x: Any, down: Any, across: Any, inner: int, divisor: float, lines: Any, out: Any) -> None:
    length, tasks = x.shape[2], len(x) * len(down)
    for worker in prange(len(lines)):
        line = lines[worker]
        for task in range(tasks * worker // len(lines), tasks * (worker + 1) // len(lines)):
            item, row = task // len(down), task % len(down)
            for i in range(length):
                line[i] = 0
            for y in range(down[row, 0], down[row, 1]):
                values = x[item, y]
                for i in range(length):
                    line[i] += values[i]
            results = out[item, row]
            for column in range(len(across)):
                count = divisor if divisor else down[row, 2] * across[column, 2]
                for channel in range(inner):
                    total = 0.0
                    for j in range(across[column, 0], across[column, 1]):
                        total += line[np.uint64(j * inner + channel)]
                    results[np.uint64(column * inner + channel)] = total / count


@kernel
def spread_evenly(grad: Any, down: Any, across: Any, inner: int, divisor: float, lines: Any, out: Any) -> None:
    """The transpose of `average`."""
    length = out.shape[2]
    for worker in prange(len(lines)):
        line = lines[worker]
        for item in range(len(out) * worker // len(lines), len(out) * (worker + 1) // len(lines)):
            written = 0
            for row in range(len(down)):
                for i in range(length):
                    line[i] = 0
                grads = grad[item, row]
                for column in range(len(across)):
                    count = divisor if divisor else down[row, 2] * across[column, 2]
                    for channel in range(inner):
                        share = grads[np.uint64(column * inner + channel)] / count
                        for j in range(across[column, 0], across[column, 1]):
                            line[np.uint64(j * inner + channel)] += share
                last = down[row, 1] if row + 1 < len(down) else out.shape[1]
                for y in range(min(written, down[row, 0]), last):
                    sums, is_new, is_inside = out[item, y], y >= written, down[row, 0] <= y < down[row, 1]
                    for i in range(length):
                        sums[i] = (out.dtype.type(0) if is_new else sums[i]) + (
                            line[i] if is_inside else out.dtype.type(0)
                        )
                written = last


@kernel
def spread_to_places(grad: Any, places: Any, out: Any) -> None:
    """Here and in `pick`, images are [outer, pixels, inner]."""
    _, pixels, inner = out.shape
    for item in prange(len(out)):
        sums, grads, where = out[item].reshape(-1), grad[item].reshape(-1), places[item].reshape(-1)
        for i in range(len(sums)):
            sums[i] = 0
        for i in range(len(grads)):
            if not 0 <= where[i] < pixels:
                raise IndexError(f"mask holds {where[i]}, which is out of range for {pixels} pixels")
            sums[np.uint64(where[i] * inner + (i % inner if inner > 1 else 0))] += grads[i]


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
