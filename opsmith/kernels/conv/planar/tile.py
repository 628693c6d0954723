"""The two register tiles. With `taps[k] = (s, t)`, for each filter f and along a run of places p,

out[f][p] = bias[f] + sum over k of weights[f][t] * image[s + p]
totals[f][k] += sum over the live p of grad[f][p] * image[s + p], as a vector that is yet to be folded
"""

from __future__ import annotations

from typing import Any, NamedTuple

from opsmith.kernels.conv.tile import Table
from opsmith.kernels.simd.routines import typed_routine
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime.compiler.intrinsics import intrinsic
from opsmith.runtime.cpu.elements import Elements
from opsmith.runtime.cpu.emitter import Emitter, Int

# By the number of filters, what fills sixteen registers: vectors of outputs, and taps of the gradient.
_VECTORS, TAPS_AT_ONCE = {1: 8, 2: 4, 3: 4, 4: 2}, {1: 9, 2: 5, 3: 3, 4: 3}
MOST_FILTERS, MOST_VECTORS = max(_VECTORS), _VECTORS[1]


class Rows(NamedTuple):
    """Things at even distances, such as one for each filter."""

    address: Int
    stride: Int

    def of(self, index: Int | int) -> Int:
        return self.address + self.stride * index


def _each_count(e: Emitter, filters: Int) -> Any:
    return (case + 1 for case in e.cases([filters.equals(count) for count in range(1, MOST_FILTERS)]))


def _write_slide(e: Emitter, tile: Tile, out: Rows, weights: Rows, bias: Rows, taps: Table, *rest: Int) -> None:
    image, filters, run, rectify = rest
    builder, items, lanes = e.builder, Elements(e, tile.compute, tile.compute), tile.lanes
    for count in _each_count(e, filters):
        columns = range(0, _VECTORS[count] * tile.vector_bytes, tile.vector_bytes)
        with e.loop(0, run, columns.stop) as place:
            sums = {(f, j): e.variable(items.broadcast(bias.of(f), lanes)) for f in range(count) for j in columns}
            with e.loop(0, taps.length) as k:
                in_image, in_weights = taps.pair(k)
                factors = [items.broadcast(weights.of(f) + in_weights, lanes) for f in range(count)]
                start = (image + place + in_image).opaque()
                for j in columns:
                    values = items.load(start + j, lanes)
                    for f, factor in enumerate(factors):
                        builder.store(items.mul_add(factor, values, builder.load(sums[f, j])), sums[f, j])
            with e.when(rectify.is_set):
                for slot in sums.values():
                    builder.store(items.relu(builder.load(slot)), slot)
            for (f, j), slot in sums.items():
                items.store(builder.load(slot), out.of(f) + place + j)


def _write_match(e: Emitter, tile: Tile, totals: Rows, grad: Rows, taps: Table, *rest: Int) -> None:
    image, live, filters, run = rest
    builder, items, lanes = e.builder, Elements(e, tile.compute, tile.compute), tile.lanes
    for count in _each_count(e, filters):
        together = range(TAPS_AT_ONCE[count])
        with e.loop(0, taps.length, len(together)) as first:
            # Taps past the end repeat the last one.
            starts = [(image + taps.pair((first + k).at_most(taps.length - 1))[0]).opaque() for k in together]
            sums = {(f, k): e.variable(items.zeros(lanes)) for f in range(count) for k in together}
            with e.loop(0, run, tile.vector_bytes) as place:
                shared = place.opaque()
                # A zero in the gradient would not do between rows, since the pixel there may be infinite.
                is_live = builder.fcmp_ordered("!=", items.load(live + shared, lanes), items.zeros(lanes))
                values = [builder.select(is_live, items.load(at + shared, lanes), items.zeros(lanes)) for at in starts]
                for f in range(count):
                    factor = items.load(grad.of(f) + shared, lanes)
                    for k in together:
                        builder.store(items.mul_add(factor, values[k], builder.load(sums[f, k])), sums[f, k])
            for (f, k), slot in sums.items():
                address = totals.of(f) + (first + k) * tile.vector_bytes
                items.store(items.add(builder.load(slot), items.load(address, lanes)), address)


@intrinsic
def slide(
    typing: Any,
    key: Any,
    out: Any,
    weights: Any,
    bias: Any,
    taps: Any,
    image: Any,
    filters: Any,
    run: Any,
    rectify: Any,
) -> Any:
    """The first formula, for a run of that many bytes. It writes whole tiles."""
    operands = out, weights, bias, taps, image, filters, run, rectify
    return typed_routine(_write_slide, (Rows, Rows, Rows, Table), key, *operands)


@intrinsic
def match(
    typing: Any, key: Any, totals: Any, grad: Any, taps: Any, image: Any, live: Any, filters: Any, run: Any
) -> Any:
    """The second formula. It reads whole vectors, and adds to whole sets of `TAPS_AT_ONCE`."""
    return typed_routine(_write_match, (Rows, Rows, Table), key, totals, grad, taps, image, live, filters, run)
