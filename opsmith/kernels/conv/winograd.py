"""The transforms of Winograd's F(2 x 2, 3 x 3), which spends 16 multiplications where the direct form spends 36.

    out = A' [(G filter G') * (B' image B)] A          filter_grad = G' [sum of (A out_grad A') * (B' image B)] G

See Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks" (2016). Only sums and halves appear, so
the rounding error is about that of the direct form.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from opsmith.kernels.conv.tile import Table
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime.compiler.intrinsics import ir
from opsmith.runtime.cpu.elements import Elements
from opsmith.runtime.cpu.emitter import Emitter, Int, Window

POINTS = 16
CENTRE = 5  # this point adds to all four pixels of a square, and is the sum of their gradients

_IMAGE = (1, 0, -1, 0), (0, 1, 1, 0), (0, -1, 1, 0), (0, 1, 0, -1)
_FILTER = (1, 0, 0), (0.5, 0.5, 0.5), (0.5, -0.5, 0.5), (0, 0, 1)
_OUT = (1, 1, 1, 0), (0, 1, -1, -1)
_MATRICES = {
    "image": _IMAGE,
    "filter": _FILTER,
    "out": _OUT,
    "filter_grad": tuple(zip(*_FILTER, strict=True)),
    "out_grad": tuple(zip(*_OUT, strict=True)),
}


def transform(
    name: str, e: Emitter, tile: Tile, to: Window, source: Window, targets: Table, sources: Table, channels: Int
) -> None:
    """Write `M square M'` for each of the squares whose offsets come first in the pairs of the two tables."""

    def write(e: Emitter, to: Window, source: Window, targets: Table, sources: Table, channels: Int) -> None:
        matrix, items = _MATRICES[name], Elements(e, tile.compute, tile.compute)
        given = range(len(matrix[0]))
        with e.loop(0, sources.length) as square, e.loop(0, channels * items.size, tile.vector_bytes) as offset:
            here, there = (offset + table.pair(square)[0] for table in (sources, targets))
            rows = [[items.load(address, tile.lanes) for address in _row(source, here, i, len(given))] for i in given]
            for i, row in enumerate(transformed(e.builder, name, rows)):
                for value, address in zip(row, _row(to, there, i, len(matrix)), strict=True):
                    items.store(value, address)

    e.call(f"winograd_{name}_{tile.key}", write, to, source, targets, sources, channels)


def transformed(builder: ir.IRBuilder, name: str, square: Sequence[Sequence[ir.Value]]) -> list[list[ir.Value]]:
    """`M square M'`, for a square of vectors."""
    matrix = _MATRICES[name]
    rows = [[_combine(builder, factors, row) for factors in matrix] for row in square]
    return [[_combine(builder, factors, column) for column in zip(*rows, strict=True)] for factors in matrix]


def _row(window: Window, offset: Int, row: int, count: int) -> list[Int]:
    start = (window.at(row, 0).address + offset).opaque()
    return [start + window.column_stride * column for column in range(count)]


def _combine(builder: Any, factors: Sequence[float], vectors: Sequence[Any]) -> Any:
    """The sum of the products. Terms whose factors differ only in sign share a multiplication."""
    parts = []
    for scale in sorted({abs(factor) for factor in factors} - {0}):
        plus, minus = ([v for f, v in zip(factors, vectors, strict=True) if f == sign] for sign in (scale, -scale))
        part = functools.reduce(builder.fadd, plus) if plus else builder.fneg(minus.pop())
        part = functools.reduce(builder.fsub, minus, part)
        parts.append(part if scale == 1 else builder.fmul(part, ir.Constant(part.type, [scale] * part.type.count)))
    return functools.reduce(builder.fadd, parts)
