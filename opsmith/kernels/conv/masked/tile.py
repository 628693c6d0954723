"""The vector code: a plane's results, and a channel's filter gradient. See `table` for its entries."""

from __future__ import annotations

from typing import Any, NamedTuple

from opsmith.kernels.conv.masked import table
from opsmith.kernels.conv.masked.table import FORMS, TAPS, Form
from opsmith.kernels.conv.planar.tile import Rows
from opsmith.kernels.simd.routines import with_choice
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime.compiler.intrinsics import intrinsic, ir
from opsmith.runtime.cpu.elements import Elements
from opsmith.runtime.cpu.emitter import Emitter, Int

Tap = tuple[int, int]
_WINDOW = [(i, j) for i in range(TAPS) for j in range(TAPS)]


class Entries(NamedTuple):
    """A table, and the bytes of a row of inputs and of a row of results."""

    address: Int
    length: Int
    source_row: Int
    target_row: Int


class _Vector:
    """The loads and stores of one entry."""

    def __init__(self, items: Elements, lanes: int, form: Form, entries: Entries, index: Int) -> None:
        self.items, self.lanes, self.form, self.entries = items, lanes, form, entries
        self.address = entries.address + index * (4 * table.ENTRY_WORDS)

    def word(self, index: int) -> Int:
        builder, kind = self.address.builder, ir.IntType(32)
        return Int(
            builder, builder.sext(builder.load((self.address + 4 * index).pointer(kind), typ=kind), ir.IntType(64))
        )

    def rows(self, plane: Int) -> list[Any]:
        """The inputs under each row of the lanes' squares."""
        items, (step, _, span), rows = self.items, self.form, []
        for i in range(span):
            start = plane + self.word(table.SOURCE) + self.entries.source_row * i
            rows.append(items.load_masked(start, items.mask_of(self.word(table.ROW_MASKS + i), self.lanes * step)))
            if i >= span - step:  # no earlier vector has read this row
                items.prefetch_beyond(start, self.lanes * step)
        return rows

    def column(self, row: Any, j: int) -> Any:
        """Each lane's input in that column of its square."""
        return self.items.shuffle(row, row, [(i * self.form.step + j) % row.type.count for i in range(self.lanes)])

    def where_live(self, j: int, values: Any, otherwise: Any) -> Any:
        """`values` in the lanes for which that column is not padding."""
        mask = self.items.mask_of(self.word(table.COLUMN_MASKS + j), self.lanes)
        return self.items.builder.select(mask, values, otherwise)

    def results(self, plane: Int, row: int) -> tuple[Int, Any]:
        """The address and the mask of a row of results."""
        start = plane + self.word(table.TARGET) + self.entries.target_row * row
        self.items.prefetch_beyond(start, self.lanes * self.form.period)
        return start, self.items.mask_of(self.word(table.TARGET_MASKS + row), self.lanes * self.form.period)


def _gathered(vector: _Vector, rows: list[Any], factors: dict[Tap, Any], total: Any) -> list[Any]:
    """Each column is summed apart. If lanes are one input apart, that sum is shifted, rather than its three terms."""
    items, is_unit = vector.items, vector.form.step == 1
    for j in range(TAPS):
        part = items.zeros(vector.lanes)
        for i, row in enumerate(rows):
            part = items.mul_add(factors[i, j], row if is_unit else vector.column(row, j), part)
        total = vector.where_live(j, items.add(total, vector.column(part, j) if is_unit else part), total)
    return [total]


def _spread(vector: _Vector, rows: list[Any], factors: dict[Tap, Any], start: Any) -> list[Any]:
    """Two rows of results, each woven from its even and its odd columns."""
    items, lanes, sums = vector.items, vector.lanes, dict[Tap, Any]()
    for (i, j), factor in factors.items():
        values = vector.where_live(1 - j // 2, vector.column(rows[1 - i // 2], 1 - j // 2), items.zeros(lanes))
        sums[i % 2, j % 2] = items.mul_add(factor, values, sums.get((i % 2, j % 2), start))
    woven = [lane + half for lane in range(lanes) for half in (0, lanes)]
    return [items.shuffle(sums[i, 0], sums[i, 1], woven) for i in range(2)]


def _write_slide(name: str, e: Emitter, tile: Tile, entries: Entries, weights: Rows, *rest: Int) -> None:
    bias, rectify, image, out = rest
    items, lanes = Elements(e, tile.compute, tile.compute), tile.lanes
    combine, start = _spread if name == "spread" else _gathered, items.broadcast(bias, lanes)
    factors = {tap: items.broadcast(weights.of(k), lanes) for k, tap in enumerate(_WINDOW)}
    for is_plain in e.cases([rectify.is_set]):
        with e.loop(0, entries.length) as index:
            vector = _Vector(items, lanes, FORMS[name], entries, index)
            for row, result in enumerate(combine(vector, vector.rows(image), factors, start)):
                items.store_masked(result if is_plain else items.relu(result), *vector.results(out, row))


def _write_match(name: str, e: Emitter, tile: Tile, entries: Entries, images: Rows, grads: Rows, *rest: Int) -> None:
    batch, totals = rest
    builder, items, lanes = e.builder, Elements(e, tile.compute, tile.compute), tile.lanes
    sums = {tap: e.variable(items.zeros(lanes)) for tap in _WINDOW}
    with e.loop(0, batch) as item, e.loop(0, entries.length) as index:
        vector = _Vector(items, lanes, FORMS[name], entries, index)
        factor, rows = items.load_masked(*vector.results(grads.of(item), 0)), vector.rows(images.of(item))
        for (i, j), slot in sums.items():
            total = builder.load(slot)
            builder.store(vector.where_live(j, items.mul_add(factor, vector.column(rows[i], j), total), total), slot)
    for k, slot in enumerate(sums.values()):
        items.store(items.sum_lanes(builder.load(slot)), totals + k * items.size)


@intrinsic
def slide(
    typing: Any, key: Any, form: Any, entries: Any, weights: Any, bias: Any, rectify: Any, image: Any, out: Any
) -> Any:
    """Convolve one plane. `weights` is an address and the stride of the taps."""
    return with_choice(_write_slide, (Entries, Rows), key, form, entries, weights, bias, rectify, image, out)


@intrinsic
def match(typing: Any, key: Any, form: Any, entries: Any, images: Any, grads: Any, batch: Any, totals: Any) -> Any:
    """Store the gradient of one filter. `images` and `grads` are an address and the stride of the items."""
    return with_choice(_write_match, (Entries, Rows, Rows), key, form, entries, images, grads, batch, totals)
