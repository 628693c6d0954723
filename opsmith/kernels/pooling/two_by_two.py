"""Pooling of planes by 2 x 2 squares, in vectors. A byte for each square says which corner held its maximum."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

from opsmith.kernels.pooling.general import beats
from opsmith.kernels.simd.routines import address_of, typed_routine
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime import kernel, prange
from opsmith.runtime.compiler.intrinsics import intrinsic, ir
from opsmith.runtime.cpu.elements import Elements
from opsmith.runtime.cpu.emitter import Emitter, Int, Window
from opsmith.runtime.dtypes import int32, uint8


@kernel(check_bounds=False, check_races=False)
def shrink(key: str, x: Any, out: Any, corners: Any) -> None:
    """The maxima, or with no `corners` the means. Each argument is [planes, height, width]."""
    for plane in prange(len(x)):
        whole, half = _window(x, plane), _window(out, plane)
        if corners is None:
            _means(key, whole, half, out.shape[1], out.shape[2])
        else:
            _maxima(key, whole, half, _window(corners, plane), out.shape[1], out.shape[2])


@kernel(check_bounds=False, check_races=False)
def grow(key: str, grad: Any, corners: Any, out: Any) -> None:
    """The gradient of `shrink`. An odd last row or column of `out` is left alone."""
    for plane in prange(len(out)):
        whole, half = _window(out, plane), _window(grad, plane)
        if corners is None:
            _means_grad(key, whole, half, grad.shape[1], grad.shape[2])
        else:
            _maxima_grad(key, whole, half, _window(corners, plane), grad.shape[1], grad.shape[2])


def _window(planes: Any, plane: int) -> tuple[int, int, int]:
    return address_of(planes) + plane * planes.strides[0], planes.strides[1], planes.strides[2]


class _Squares:
    """`lanes` squares side by side. Their corners are four vectors, in reading order."""

    def __init__(self, e: Emitter, tile: Tile, whole: Window, row: Int, column: Int, lanes: int) -> None:
        self.items, self.bytes = Elements(e, tile.compute, tile.compute), Elements(e, uint8, int32)
        self.lanes, self.row, self.column = lanes, row, column
        self.lines = [whole.at(row * 2 + i, column * 2).address for i in range(2)]
        for line in self.lines:
            self.items.prefetch_beyond(line)

    def load_corners(self) -> list[Any]:
        lines = [self.items.load(address, 2 * self.lanes) for address in self.lines]
        return [self.items.shuffle(line, line, range(side, 2 * self.lanes, 2)) for line in lines for side in range(2)]

    def store_corners(self, corners: list[Any]) -> None:
        places = [i // 2 + i % 2 * self.lanes for i in range(2 * self.lanes)]
        for address, left, right in zip(self.lines, corners[::2], corners[1::2], strict=True):
            self.items.store(self.items.shuffle(left, right, places), address)

    def load(self, items: Elements, window: Window) -> Any:
        return items.load(window.at(self.row, self.column).address, self.lanes)

    def store(self, items: Elements, value: Any, window: Window) -> None:
        items.store(value, window.at(self.row, self.column).address)

    def filled(self, items: Elements, number: float) -> Any:
        return ir.Constant(items.zeros(self.lanes).type, [number] * self.lanes)


def _sweep(e: Emitter, tile: Tile, whole: Window, rows: Int, columns: Int) -> Iterator[_Squares]:
    """Uses the widest vectors that a row fills. The last of a row overlaps the one before, so none needs a mask."""
    widths = [tile.lanes >> shift for shift in range(tile.lanes.bit_length())]
    for case in e.cases([columns >= lanes for lanes in widths[:-1]]):
        lanes = widths[case]
        with e.loop(0, rows) as row, e.loop(0, columns, lanes) as column:
            yield _Squares(e, tile, whole, row, column.at_most(columns - lanes), lanes)


def _write_maxima(e: Emitter, tile: Tile, whole: Window, half: Window, corners: Window, *size: Int) -> None:
    builder = e.builder
    for squares in _sweep(e, tile, whole, *size):
        (best, *others), where = squares.load_corners(), squares.filled(squares.bytes, 0)
        for corner, value in enumerate(others, 1):
            takes = beats(builder, value, best)
            best = builder.select(takes, value, best)
            where = builder.select(takes, squares.filled(squares.bytes, corner), where)
        squares.store(squares.items, best, half)
        squares.store(squares.bytes, where, corners)


def _write_maxima_grad(e: Emitter, tile: Tile, whole: Window, half: Window, corners: Window, *size: Int) -> None:
    for squares in _sweep(e, tile, whole, *size):
        grad, where = squares.load(squares.items, half), squares.load(squares.bytes, corners)
        chosen = (e.builder.icmp_signed("==", where, squares.filled(squares.bytes, corner)) for corner in range(4))
        squares.store_corners([e.builder.select(is_it, grad, squares.filled(squares.items, 0)) for is_it in chosen])


def _write_means(e: Emitter, tile: Tile, whole: Window, half: Window, *size: Int) -> None:
    for squares in _sweep(e, tile, whole, *size):
        total = functools.reduce(squares.items.add, squares.load_corners())
        squares.store(squares.items, e.builder.fmul(total, squares.filled(squares.items, 0.25)), half)


def _write_means_grad(e: Emitter, tile: Tile, whole: Window, half: Window, *size: Int) -> None:
    for squares in _sweep(e, tile, whole, *size):
        squares.store_corners(
            [e.builder.fmul(squares.load(squares.items, half), squares.filled(squares.items, 0.25))] * 4
        )


@intrinsic
def _maxima(typing_context: Any, key: Any, whole: Any, half: Any, corners: Any, rows: Any, columns: Any) -> Any:
    return typed_routine(_write_maxima, [Window] * 3, key, whole, half, corners, rows, columns)


@intrinsic
def _maxima_grad(typing_context: Any, key: Any, whole: Any, half: Any, corners: Any, rows: Any, columns: Any) -> Any:
    return typed_routine(_write_maxima_grad, [Window] * 3, key, whole, half, corners, rows, columns)


@intrinsic
def _means(typing_context: Any, key: Any, whole: Any, half: Any, rows: Any, columns: Any) -> Any:
    return typed_routine(_write_means, [Window] * 2, key, whole, half, rows, columns)


@intrinsic
def _means_grad(typing_context: Any, key: Any, whole: Any, half: Any, rows: Any, columns: Any) -> Any:
    return typed_routine(_write_means_grad, [Window] * 2, key, whole, half, rows, columns)
