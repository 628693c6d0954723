"""The register tile of a matrix product, with its operands found through tables, so that no patch is copied.

A table is pairs of byte offsets. With `rows[i] = (r, o)` and `depth[k] = (s, t)`, and vectors along `:`,

    out[o + :] = start[:] + sum over k of image[r + s] * weights[t + :]

Rows are pixels and the depth is taps for a convolution. Swapped, the same tables give its filter's gradient.
"""

from __future__ import annotations

from typing import NamedTuple

from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime.compiler.intrinsics import ir
from opsmith.runtime.cpu.elements import Elements
from opsmith.runtime.cpu.emitter import Emitter, Int

PAIR_BYTES = 16
# Each row's address takes a register. The taps of a 3 x 3 filter fill these heights exactly.
_TALLEST = {"dense": 9, "lanewise": 3, "totals": 1}


class Table(NamedTuple):
    address: Int
    length: Int

    def pair(self, index: Int) -> tuple[Int, Int]:
        builder, word = self.address.builder, ir.IntType(64)
        places = (self.address + index * PAIR_BYTES + offset for offset in (0, 8))
        first, second = (Int(builder, builder.load(place.pointer(word), typ=word)) for place in places)
        return first, second


class Operands(NamedTuple):
    """Addresses. A `start` equal to `out` stands for what each row of `out` holds."""

    out: Int
    start: Int
    image: Int
    weights: Int


def multiply(mode: str, e: Emitter, tile: Tile, at: Operands, rows: Table, depth: Table, columns: Int) -> None:
    """`mode` "dense" is the formula above. "lanewise" reads `image[r + s + :]`, and "totals" takes it to be ones."""

    def write(e: Emitter, at: Operands, rows: Table, depth: Table, columns: Int) -> None:
        for case in e.cases([columns < limit * tile.lanes + 1 for limit in range(1, tile.vectors)]):
            vectors = case + 1
            height = min(_TALLEST[mode], tile.rows * tile.vectors // vectors)
            with e.loop(0, rows.length, height) as top:
                # Rows past the end repeat the last one.
                pairs = [rows.pair((top + i).at_most(rows.length - 1)) for i in range(height)]
                _strip(e, tile, mode, at, pairs, depth, vectors)

    e.call(f"{mode}_{tile.key}", write, at, rows, depth, columns)


def _strip(
    e: Emitter, tile: Tile, mode: str, at: Operands, rows: list[tuple[Int, Int]], depth: Table, vectors: int
) -> None:
    builder, items, lanes = e.builder, Elements(e, tile.compute, tile.compute), tile.lanes
    columns = range(0, vectors * tile.vector_bytes, tile.vector_bytes)
    sums = {(i, j): e.variable(items.zeros(lanes)) for i in range(len(rows)) for j in columns}
    origins = [(at.image + offset).opaque() for offset, _ in rows]
    with e.loop(0, depth.length) as k:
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
