"""The register tile of a matrix product, with its operands found through tables, so that no patch is copied.

A table is pairs of byte offsets. With `rows[i] = (r, o)` and `depth[k] = (s, t)`, and vectors along `:`,

    out[o + :] = start[:] + sum over k of image[r + s] * weights[t + :]

Rows are pixels and the depth is taps for a convolution. Swapped, the same tables give its filter's gradient.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

from opsmith.kernels.simd.prefetching import prefetch
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime.compiler.intrinsics import ir
from opsmith.runtime.cpu.elements import Elements
from opsmith.runtime.cpu.emitter import Emitter, Int

PAIR_BYTES = 16
# Each row's address takes a register. The taps of a 3 x 3 filter fill these heights exactly.
_TALLEST = {"dense": 9, "lanewise": 3, "totals": 1}
_SHORT = 2  # the height of the strips that finish a few last rows
LINES_AT_ONCE, _STEPS_BETWEEN = 6, 16  # more prefetches at a time would hold up the tile's own loads


def word_at(address: Int) -> Int:
    word = ir.IntType(64)
    return Int(address.builder, address.builder.load(address.pointer(word), typ=word))


class Table(NamedTuple):
    address: Int
    length: Int

    def pair(self, index: Int) -> tuple[Int, Int]:
        return word_at(self.address + index * PAIR_BYTES), word_at(self.address + index * PAIR_BYTES + 8)


class Operands(NamedTuple):
    """Addresses. A `start` equal to `out` stands for what each row of `out` holds."""

    out: Int
    start: Int
    image: Int
    weights: Int


class Ahead(NamedTuple):
    """Lines to prefetch: an address, and the bounds of a list of offsets from it, in whole `LINES_AT_ONCE`."""

    address: Int
    start: Int
    stop: Int


def multiply(
    mode: str, e: Emitter, tile: Tile, at: Operands, rows: Table, depth: Table, ahead: Ahead, columns: Int
) -> None:
    """`mode` "dense" is the formula above. "lanewise" reads `image[r + s + :]`, and "totals" takes it to be ones."""

    def write(e: Emitter, at: Operands, rows: Table, depth: Table, ahead: Ahead, columns: Int) -> None:
        between = _prefetcher(e, ahead) if mode == "dense" else None

        def strips(first: Int | int, stop: Int, height: int, vectors: int) -> None:
            with e.loop(first, stop, height) as top:
                # Rows past the end repeat the last one.
                pairs = [rows.pair((top + i).at_most(rows.length - 1)) for i in range(height)]
                _strip(e, tile, mode, at, pairs, depth, vectors, between)

        for case in e.cases([columns < limit * tile.lanes + 1 for limit in range(1, tile.vectors)]):
            vectors = case + 1
            height = min(_TALLEST[mode], tile.rows * tile.vectors // vectors)
            if mode == "dense" and vectors == tile.vectors:
                left = rows.length % height
                tall = rows.length - left.where(left < vectors + 1, 0)
                strips(0, tall, height, vectors)
                strips(tall, rows.length, _SHORT, vectors)
            else:
                strips(0, rows.length, height, vectors)

    e.call(f"{mode}_{tile.key}", write, at, rows, depth, ahead, columns)


def _prefetcher(e: Emitter, ahead: Ahead) -> Callable[[], None]:
    """Each call of the result writes code that asks for the next few lines, if any are left."""
    builder, cursor = e.builder, e.variable(ahead.start.value)

    def ask() -> None:
        place = Int(builder, builder.load(cursor))
        with e.when(place < ahead.stop):
            for line in range(LINES_AT_ONCE):
                prefetch(e, ahead.address + word_at(place + 8 * line), 1)
            builder.store((place + 8 * LINES_AT_ONCE).value, cursor)

    return ask


@contextlib.contextmanager
def _steps(e: Emitter, count: Int, between: Callable[[], None] | None) -> Iterator[Int]:
    if between is None:
        with e.loop(0, count) as k:
            yield k
        return
    with e.loop(0, count, _STEPS_BETWEEN) as first:
        between()
        with e.loop(first, (first + _STEPS_BETWEEN).at_most(count)) as k:
            yield k


def _strip(
    e: Emitter,
    tile: Tile,
    mode: str,
    at: Operands,
    rows: list[tuple[Int, Int]],
    depth: Table,
    vectors: int,
    between: Callable[[], None] | None,
) -> None:
    builder, items, lanes = e.builder, Elements(e, tile.compute, tile.compute), tile.lanes
    columns = range(0, vectors * tile.vector_bytes, tile.vector_bytes)
    sums = {(i, j): e.variable(items.zeros(lanes)) for i in range(len(rows)) for j in columns}
    origins = [(at.image + offset).opaque() for offset, _ in rows]
    with _steps(e, depth.length, between) as k:
        in_image, in_weights = depth.pair(k)
        weights = {j: items.load(at.weights + in_weights + j, lanes) for j in columns}
        for i, origin in enumerate(origins):
            factor = items.broadcast(origin + in_image, lanes) if mode == "dense" else None
            for j, weight in weights.items():
                if mode == "lanewise":
                    factor = items.load(origin + in_image + j, lanes)
                total = builder.load(sums[i, j])
                total = items.add(weight, total) if factor is None else items.mul_add(factor, weight, total)
                builder.store(total, sums[i, j])
    accumulates = at.start.equals(at.out)
    starts = [at.start + offset.where(accumulates, 0) for _, offset in rows]
    results = {(i, j): items.add(builder.load(slot), items.load(starts[i] + j, lanes)) for (i, j), slot in sums.items()}
    for (i, j), result in results.items():
        items.store(result, at.out + rows[i][1] + j)
