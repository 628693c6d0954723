"""Writes finished sums to a matrix of any strides and dtype."""

from __future__ import annotations

from typing import NamedTuple

from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime.cpu.elements import Elements
from opsmith.runtime.cpu.emitter import Emitter, Int, Window
from opsmith.runtime.dtypes import DType


class Destination(NamedTuple):
    """`out = relu(sums + out + bias)`, each step only if asked for. A bias at address 0 is none."""

    out: Window
    bias: Window
    accumulate: Int
    relu: Int

    def at(self, row: Int | int, column: Int | int) -> Destination:
        bias = self.bias.at(row, column)
        bias = bias._replace(address=bias.address.where(self.bias.address.is_set, 0))
        return self._replace(out=self.out.at(row, column), bias=bias)


def finish(e: Emitter, tile: Tile, to: Destination, sums: Window, rows: Int, columns: Int) -> None:
    _store_as(e, tile, tile.dtype, to, sums, rows, columns)


def store_sums(e: Emitter, tile: Tile, to: Destination, sums: Window, rows: Int, columns: Int) -> None:
    _store_as(e, tile, tile.compute, to, sums, rows, columns)


def _store_as(e: Emitter, tile: Tile, dtype: DType, to: Destination, sums: Window, rows: Int, columns: Int) -> None:
    def write(e: Emitter, to: Destination, sums: Window, rows: Int, columns: Int) -> None:
        builder = e.builder
        stored, summed = Elements(e, dtype, tile.compute), Elements(e, tile.compute, tile.compute)
        bias_is_dense = to.bias.column_stride.equals(stored.size)
        is_dense = e.all_of(
            to.out.column_stride.equals(stored.size),
            builder.or_(bias_is_dense, to.bias.column_stride.equals(0)),
        )

        def put(row: Int, column: Int, lanes: int, count: Int | None = None) -> None:
            out, bias = to.out.at(row, column).address, to.bias.at(row, column).address
            total = e.variable(summed.load(sums.at(row, column).address, lanes, count))
            with e.when(to.accumulate.is_set):
                builder.store(stored.add(builder.load(total), stored.load(out, lanes, count)), total)
            with e.when(to.bias.address.is_set):
                for is_spread in e.cases([bias_is_dense]):
                    term = stored.broadcast(bias, lanes) if is_spread else stored.load(bias, lanes, count)
                    builder.store(stored.add(builder.load(total), term), total)
            value = builder.load(total)
            stored.store(builder.select(to.relu.is_set, stored.relu(value), value), out, count)

        for is_scattered in e.cases([e.all_of(is_dense, columns >= 2)]):
            if is_scattered:
                with e.loop(0, columns) as column, e.loop(0, rows) as row:
                    put(row, column, 1)
                continue
            whole = columns.round_down(tile.lanes)
            with e.when(whole.is_set), e.loop(0, rows) as row, e.loop(0, whole, tile.lanes) as column:
                put(row, column, tile.lanes)
            with e.when(whole < columns), e.loop(0, rows) as row:
                put(row, whole, tile.lanes, columns - whole)

    e.call(f"store_{tile.key}_{dtype}", write, to, sums, rows, columns)
