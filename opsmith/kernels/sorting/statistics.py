# NumPy's stubs give most results no type.
# mypy: no-warn-return-any
"""The mode and the median."""

from __future__ import annotations

import math
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from opsmith.kernels.meta import Array
from opsmith.runtime import NUMBERS, arraywise, composite, normalize_axes, normalize_axis

if TYPE_CHECKING:
    from opsmith.runtime.tensor import Tensor

Ints = tuple[int, ...]


def _reduced(x: Array, axis: Ints) -> Ints:
    return tuple(sorted(normalize_axes(axis, x.ndim)))[: x.ndim] or tuple(range(x.ndim))


def _lines(x: Array, axes: Ints) -> Array:
    """x with `axes` merged into a last one."""
    kept = x.ndim - len(axes)
    moved = np.moveaxis(x, axes, range(kept, x.ndim))
    return moved.reshape((*moved.shape[:kept], math.prod(moved.shape[kept:])))


@arraywise(dtypes=NUMBERS)
def mode(x: Array, axis: int, keepdim: bool) -> tuple[Array, Array]:
    axes = _reduced(x, (axis,))
    lines = _lines(x, axes)
    if lines.shape[-1] == 0:
        raise ValueError("an axis of size 0 has no mode")
    ranked, order, places = np.sort(lines), np.argsort(lines), np.arange(lines.shape[-1])
    run_starts = np.maximum.accumulate(np.where(ranked != np.roll(ranked, 1, -1), places, 0), -1)
    end = np.argmax(places - run_starts, -1, keepdims=True)  # of the first run that is longest
    out, indices = (np.take_along_axis(a, end, -1)[..., 0] for a in (ranked, order))
    return (np.expand_dims(out, axes), np.expand_dims(indices, axes)) if keepdim else (out, indices)


@composite
def mode_grad(ops: ModuleType, x: Tensor, indices: Tensor, out_grad: Tensor, axis: int, keepdim: bool) -> object:
    if x.ndim and not keepdim:
        indices, out_grad = (ops.unsqueeze(a, normalize_axis(axis, x.ndim)) for a in (indices, out_grad))
    return ops.take_along_axis_grad(x, indices, out_grad, axis)


@arraywise(dtypes=NUMBERS)
def median(x: Array, axis: Ints, keepdim: bool, mode: str, skips_nan: bool) -> tuple[Array, Array]:
    axes = _reduced(x, axis)
    lines = _lines(x, axes)
    if mode == "avg" and x.dtype.kind != "f":
        lines = lines.astype(np.float64)
    if lines.shape[-1] == 0:
        if lines.dtype.kind != "f":
            raise ValueError("an axis of size 0 has no median")
        lines = np.full((*lines.shape[:-1], 1), np.nan, lines.dtype)
    count = np.sum(lines == lines, -1, keepdims=True)
    ranks = np.maximum(count - 1 + np.arange(2), 0) // 2
    if not skips_nan:
        ranks = np.where(count < lines.shape[-1], count, ranks)  # the first NaN
    positions = np.take_along_axis(np.argsort(lines), ranks, -1)
    middle = np.take_along_axis(lines, positions, -1)
    low, high = middle[..., 0], middle[..., 1]
    out = low if mode == "min" else np.where(low == high, low, low / 2 + high / 2)
    if mode == "avg" and x.dtype.kind != "f":
        out = out.astype(np.float32)
    if skips_nan:
        positions = np.where(count == 0, -1, positions)
    positions = positions[..., 0] if mode == "min" else positions
    return (np.expand_dims(out, axes), np.expand_dims(positions, axes)) if keepdim else (out, positions)


@arraywise
def median_grad(x: Array, medians: Array, out_grad: Array, axis: Ints, mode: str) -> Array:
    """Elements that equal a middle one share its gradient, unless the caller is told which one it was."""
    axes = _reduced(x, axis)
    lines, count = _lines(x, axes), 1 if mode == "min" else 2
    if lines.shape[-1] == 0:
        return np.zeros_like(x)
    positions, grad = medians.reshape((*lines.shape[:-1], count)), out_grad.reshape((*lines.shape[:-1], 1))
    total = np.zeros_like(lines)
    for side in range(count):
        position = positions[..., side : side + 1]
        is_middle = np.arange(lines.shape[-1]) == position
        if mode == "avg" or not axis:
            is_middle = is_middle | (lines == np.take_along_axis(lines, position, -1))
        sharers = np.maximum(is_middle.sum(-1, keepdims=True), 1) * count
        total = total + np.where(is_middle, grad / sharers.astype(x.dtype), 0)
    last = range(x.ndim - len(axes), x.ndim)
    return np.moveaxis(total.reshape(np.moveaxis(x, axes, last).shape), last, axes)
