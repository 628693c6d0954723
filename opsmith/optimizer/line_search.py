"""A step along a direction that meets the strong Wolfe conditions (Nocedal and Wright, algorithms 3.5 and 3.6)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from opsmith.runtime.tensor import Tensor

_DECREASE, _CURVATURE = 1e-4, 0.9
_MOST_TRIALS = 25


class Point(NamedTuple):
    """The objective at some distance along the line. `slope` is its derivative by that distance."""

    step: float
    loss: float
    slope: float
    grad: Tensor


def strong_wolfe(probe: Callable[[float], Point], start: Point, step: float, resolution: float) -> Point:
    """The search ends early, with the best point so far, if it has narrowed to steps within `resolution`."""

    def is_too_high(point: Point) -> bool:  # as is a loss that has overflowed into NaN
        return not point.loss <= start.loss + _DECREASE * point.step * start.slope

    def is_flat(point: Point) -> bool:
        return abs(point.slope) <= -_CURVATURE * start.slope

    last, point = start, probe(step)
    for trials in range(_MOST_TRIALS):
        if is_too_high(point) or (trials > 1 and point.loss >= last.loss):
            break
        if is_flat(point):
            return point
        if point.slope >= 0:
            break
        nearest, farthest = point.step + 0.01 * (point.step - last.step), 10 * point.step
        last, point = point, probe(_cubic_minimum(last, point, nearest, farthest))
    else:
        return point if point.loss < start.loss else start

    best, other = (point, last) if point.loss < last.loss else (last, point)
    was_at_edge = False
    for _ in range(trials, _MOST_TRIALS):
        low, high = sorted((best.step, other.step))
        if high - low < resolution:
            break
        step, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
        inside = min(max(step, low + margin), high - margin)
        # A trial near an end hardly narrows the interval, so there are never two in a row.
        was_at_edge = inside != step and not was_at_edge and low < step < high
        point = probe(step if was_at_edge else inside)
        if is_too_high(point) or point.loss >= best.loss:
            best, other = (point, best) if point.loss < best.loss else (best, point)
        elif is_flat(point):
            return point
        else:
            best, other = point, best if point.slope * (other.step - best.step) >= 0 else other
    return best


def _cubic_minimum(a: Point, b: Point, low: float, high: float) -> float:
    """Where the cubic through two points is least, within bounds. The middle, if it has no minimum."""
    a, b = (a, b) if a.step <= b.step else (b, a)
    try:
        bend = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.step - b.step)
        root = math.sqrt(bend * bend - a.slope * b.slope)
        step = b.step - (b.step - a.step) * (b.slope + root - bend) / (b.slope - a.slope + 2 * root)
    except (ValueError, ZeroDivisionError):
        step = math.nan
    return (low + high) / 2 if math.isnan(step) else min(max(step, low), high)
