"""The register tile of a product with one packed panel.

A row of A is read where it lies, as some *runs* of adjacent elements: the lines under a convolution's window, or
the one row of a matrix. Weights mostly come from memory, so the tile fetches the next panel while it works on this one.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

from opsmith.kernels.gemm.prepacked.finish import Finish, finish
from opsmith.kernels.simd.prefetching import LINE, prefetch
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime.compiler.intrinsics import ir
from opsmith.runtime.cpu.elements import Elements
from opsmith.runtime.cpu.emitter import Emitter, Int

_TALLEST = 8  # each row's address takes a register
_STRIPS_AHEAD = 2  # a short product would otherwise wait for the memory of its results


class Rows(NamedTuple):
    """Row `i` has the bytes from `address + offsets[i] + start` to the same `+ stop`, for each such pair in `runs`."""

    address: Int
    offsets: Int
    length: Int
    runs: Int
    run_count: Int


class Panel(NamedTuple):
    """A row of `pitch` bytes for each element of the runs, of which `columns` count.

    The next is at `following`. If that is 0, it is in the cache, and the next strip's rows are fetched in its place.
    """

    address: Int
    pitch: Int
    columns: Int
    following: Int


def multiply(e: Emitter, tile: Tile, to: Finish, a: Rows, b: Panel) -> None:
    def write(e: Emitter, to: Finish, a: Rows, b: Panel) -> None:
        for case in e.cases([b.columns < limit * tile.lanes + 1 for limit in range(1, tile.vectors)]):
            vectors = case + 1
            # Strips of two heights cover almost any number of rows exactly.
            height = min(_TALLEST, tile.rows * tile.vectors // vectors)
            strips = (a.length + (height - 1)) // height
            tall = strips - (strips * height - a.length).at_most(strips)
            for rows, first, stop in (height, 0, tall), (height - 1, tall, strips):
                top = e.constant(first) * height
                writer = functools.partial(_strips, tile, rows, vectors)
                e.call(f"packed_{tile.key}_{rows}_{vectors}", writer, to, a, b, top, e.constant(first), stop, strips)

    e.call(f"packed_{tile.key}", write, to, a, b)


def _word(address: Int) -> Int:
    kind = ir.IntType(64)
    return Int(address.builder, address.builder.load(address.pointer(kind), typ=kind))


def _strips(
    tile: Tile,
    height: int,
    vectors: int,
    e: Emitter,
    to: Finish,
    a: Rows,
    b: Panel,
    top: Int,
    first: Int,
    stop: Int,
    strips: Int,
) -> None:
    builder, items, lanes = e.builder, Elements(e, tile.compute, tile.compute), tile.lanes
    columns = range(0, vectors * tile.vector_bytes, tile.vector_bytes)
    # Each strip fetches its share of the next panel, a little on every turn.
    advance = ((b.pitch + strips - 1) // strips).at_most(LINE).where(b.following.is_set, height * items.size)
    share = (b.following - b.address) // b.pitch * advance
    with e.loop(first, stop) as strip:
        rows = [(top + (strip - first) * height + i).at_most(a.length - 1) for i in range(height)]
        for address, stride in (to.out, to.out_stride), (to.residual, to.residual_stride):
            with e.when(address.is_set):
                for row in rows:
                    prefetch(
                        e, address + stride * (row + _STRIPS_AHEAD * height), columns.stop, to_write=address is to.out
                    )
        origins = [(a.address + _word(a.offsets + row * 8)).opaque() for row in rows]
        sums = {(i, j): e.variable(items.zeros(lanes)) for i in range(height) for j in columns}
        wanted = (b.following + share * strip).where(b.following.is_set, origins[-1] + _word(a.runs + 8))
        cursors = e.variable(b.address.value), e.variable(wanted.value)
        with (
            e.loop(a.runs, a.runs + a.run_count * 16, 16) as run,
            e.loop(_word(run), _word(run + 8), items.size) as place,
        ):
            line, ahead = (Int(builder, builder.load(cursor)) for cursor in cursors)
            prefetch(e, ahead, 1)
            weights, offset = {j: items.load(line + j, lanes) for j in columns}, place.opaque()
            for i, origin in enumerate(origins):
                factor = items.broadcast(origin + offset, lanes)
                for j, weight in weights.items():
                    builder.store(items.mul_add(factor, weight, builder.load(sums[i, j])), sums[i, j])
            for cursor, moved in zip(cursors, (line + b.pitch, ahead + advance), strict=True):
                builder.store(moved.value, cursor)
        last = b.columns - (vectors - 1) * lanes
        for is_whole in e.cases([] if tile.has_masks else [last < lanes]):  # elsewhere masked stores are slow
            finish(e, tile, to, sums, rows, e.constant(0), None if is_whole else last)
