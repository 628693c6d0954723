"""Which inputs each output of an interpolation mixes, along one axis."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from opsmith.kernels.meta import Array

_SHARPNESS, _ANTIALIASED_SHARPNESS = -0.75, -0.5  # the parameter a of Keys's cubic (1981)


class Taps(NamedTuple):
    """A sparse matrix of [outputs, inputs]: output `targets[i]` adds up `weights[i]` times input `sources[i]`.

    The taps are sorted by target, and then by source.
    """

    outputs: int
    inputs: int
    targets: Array
    sources: Array
    weights: Array

    @classmethod
    def of(cls, inputs: int, sources: Array, weights: Array) -> Taps:
        """From a row of candidates for each output. Those beyond the ends repeat the first or the last input."""
        targets, columns = np.nonzero(weights)
        kept = sources[targets, columns].astype(np.int64)
        return cls(len(sources), inputs, targets, kept.clip(0, inputs - 1), weights[targets, columns])

    @classmethod
    def identity(cls, size: int) -> Taps:
        return cls(size, size, np.arange(size), np.arange(size), np.ones(size))

    @property
    def starts(self) -> Array:
        """Where the taps of each output begin, and then where the last ones end."""
        return np.searchsorted(self.targets, np.arange(self.outputs + 1))

    @property
    def is_identity(self) -> bool:
        is_square = self.outputs == self.inputs == len(self.targets)
        return is_square and bool(np.all((self.targets == self.sources) & (self.weights == 1)))

    def kron(self, inner: Taps) -> Taps:
        """Along this axis and the next, `inner`, as if the two were flattened into one."""
        targets = np.add.outer(self.targets * inner.outputs, inner.targets).ravel()
        sources = np.add.outer(self.sources * inner.inputs, inner.sources).ravel()
        order, weights = np.lexsort((sources, targets)), np.outer(self.weights, inner.weights).ravel()
        return Taps(
            self.outputs * inner.outputs, self.inputs * inner.inputs, targets[order], sources[order], weights[order]
        )

    def transposed(self) -> Taps:
        order = np.argsort(self.sources, kind="stable")
        return Taps(self.inputs, self.outputs, self.sources[order], self.targets[order], self.weights[order])


def nearest(inputs: int, outputs: int, step: float, align_corners: bool) -> Taps:
    # Rounding decides between two pixels, so it is done in float32, as in Paddle and PyTorch.
    positions = np.arange(outputs, dtype=np.float32) * np.float32(step)
    sources = np.floor(positions.astype(np.float64) + 0.5 * align_corners)
    return Taps.of(inputs, sources[:, None], np.ones((outputs, 1)))


def linear(inputs: int, positions: Array) -> Taps:
    positions = positions.clip(0, inputs - 1)[:, None]
    sources = np.floor(positions) + np.arange(2)
    return Taps.of(inputs, sources, _triangle(sources - positions))


def cubic(inputs: int, positions: Array) -> Taps:
    sources = np.floor(positions)[:, None] + np.arange(-1, 3)
    return Taps.of(inputs, sources, _keys(sources - positions[:, None], _SHARPNESS))


def antialiased(inputs: int, outputs: int, step: float, is_cubic: bool) -> Taps:
    """The filter widens with the step, so that every input counts. What lies beyond the ends is left out."""
    width = max(step, 1)
    reach = int(np.ceil(width * (2 if is_cubic else 1)))
    positions = (np.arange(outputs)[:, None] + 0.5) * step - 0.5
    sources = np.floor(positions) + np.arange(-reach, reach + 1)
    distances = (sources - positions) / width
    weights = _keys(distances, _ANTIALIASED_SHARPNESS) if is_cubic else _triangle(distances)
    weights[(sources < 0) | (sources >= inputs)] = 0
    totals = weights.sum(1, keepdims=True)
    return Taps.of(inputs, sources, weights / np.where(totals == 0, 1, totals))


def _triangle(distances: Array) -> Array:
    return np.asarray(np.maximum(1 - abs(distances), 0))


def _keys(distances: Array, a: float) -> Array:
    d = abs(distances)
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4)
    return np.where(d <= 1, near, np.where(d < 2, far, 0))
