"""Applies an epilogue to sums that are still in registers, and stores them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime.compiler.intrinsics import ir
from opsmith.runtime.cpu.elements import Elements
from opsmith.runtime.cpu.emitter import Emitter, Int

Sums = Mapping[tuple[int, int], "ir.Value"]  # a variable for each row, and each byte offset of a vector in it


class Finish(NamedTuple):
    """`out = clamp((sums + out) * scale + shift + residual, *bounds)`, on dense rows. Strides are in bytes.

    `out` is added only if it `accumulates`. A step whose address is 0 is left out.
    """

    out: Int
    out_stride: Int
    residual: Int
    residual_stride: Int
    scale: Int
    shift: Int
    bounds: Int
    accumulates: Int


def finish(e: Emitter, tile: Tile, to: Finish, sums: Sums, rows: Sequence[Int], left: Int, last: Int | None) -> None:
    """The sums belong in `rows`, from `left` bytes on. A row may be repeated. `last` counts the last vector's lanes."""
    builder, items, lanes = e.builder, Elements(e, tile.compute, tile.compute), tile.lanes
    counts = dict.fromkeys(sorted({j for _, j in sums}), None) | {max(j for _, j in sums): last}

    def starts(address: Int, stride: Int) -> list[Int]:
        return [address + left + stride * row for row in rows]

    def add(address: Int, stride: Int) -> None:
        places = starts(address, stride)
        for (i, j), slot in sums.items():
            builder.store(items.add(builder.load(slot), items.load(places[i] + j, lanes, counts[j])), slot)

    with e.when(to.accumulates.is_set):
        add(to.out, to.out_stride)
    with e.when(to.scale.is_set):
        for j, count in counts.items():
            scale, shift = (items.load(address + left + j, lanes, count) for address in (to.scale, to.shift))
            for slot in (sums[i, j] for i in range(len(rows))):
                builder.store(items.mul_add(builder.load(slot), scale, shift), slot)
    with e.when(to.residual.is_set):
        add(to.residual, to.residual_stride)
    with e.when(to.bounds.is_set):
        low, high = (items.broadcast(to.bounds + offset, lanes) for offset in (0, items.size))
        for slot in sums.values():  # a NaN stays
            value = builder.load(slot)
            value = builder.select(builder.fcmp_ordered(">", low, value), low, value)
            builder.store(builder.select(builder.fcmp_ordered("<", high, value), high, value), slot)
    places = starts(to.out, to.out_stride)
    for (i, j), slot in sums.items():
        items.store(builder.load(slot), places[i] + j, counts[j])
