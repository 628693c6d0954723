"""In a row kernel: loads, stores and conversions. A value of half precision is held as its bits."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from opsmith.runtime import dtypes
from opsmith.runtime.compiler.intrinsics import Intrinsic, ir, types
from opsmith.runtime.cpu import convert
from opsmith.runtime.cuda import memory
from opsmith.runtime.cuda.rows.teams import COLUMNS
from opsmith.runtime.dtypes import DType


def held_as(dtype: DType) -> DType:
    return dtypes.int16 if dtype.is_half else dtype


def _misalignment(dtype: DType) -> int:
    """The bits that must be clear in a vector's address."""
    return min(memory.VECTOR_BYTES, COLUMNS * dtype.itemsize) - 1


@functools.cache
def column_loader(dtype: DType) -> Callable[..., tuple[float, ...]]:
    one, vector = memory.load(dtype, dtype), memory.load_vector(dtype, dtype, COLUMNS)
    itemsize, misalignment = dtype.itemsize, _misalignment(dtype)

    def load_columns(row: int, step: int, column: int, count: int) -> tuple[float, ...]:
        """Beyond `count` it repeats the first, on which a body fails only if it would anyway."""
        address = row + column * step
        if step == itemsize and count >= COLUMNS and not address & misalignment:
            values: tuple[float, ...] = vector(address, step)
            return values
        a = one(address)
        b = one(address + step) if count > 1 else a
        c = one(address + 2 * step) if count > 2 else a
        return a, b, c, one(address + 3 * step) if count > 3 else a

    return load_columns


@functools.cache
def column_storer(dtype: DType) -> Callable[..., None]:
    one, vector = memory.store(dtype), memory.store_vector(dtype, COLUMNS)
    itemsize, misalignment = dtype.itemsize, _misalignment(dtype)

    def store_columns(row: int, step: int, column: int, count: int, a: float, b: float, c: float, d: float) -> None:
        address = row + column * step
        if step == itemsize and count >= COLUMNS and not address & misalignment:
            vector(address, (a, b, c, d))
            return
        one(address, a)
        if count > 1:
            one(address + step, b)
        if count > 2:
            one(address + 2 * step, c)
        if count > 3:
            one(address + 3 * step, d)

    return store_columns


@functools.cache
def converter(dtype: DType, half: DType | None = None) -> Intrinsic:
    """`convert(value)`, as a store would: any number, or the bits of one of the type `half`."""

    def convert_number(typing: object, value: types.Type) -> tuple[object, Callable[..., ir.Value]]:
        def emit(context: types.Context, builder: ir.IRBuilder, _: object, values: Sequence[ir.Value]) -> ir.Value:
            number, source = values[0], value
            if half:
                number, source = memory.widen(context, builder, number, half, dtypes.float32), types.float32
            return convert.from_memory(builder, memory.narrow(context, builder, number, source, dtype), held_as(dtype))

        return convert.numba_type(held_as(dtype))(value), emit

    def simulated(value: np.generic) -> object:
        number = np.float32(value.view(half.numpy)) if half else value
        return memory.storable(number, dtype).view(held_as(dtype).numpy)[()]

    return Intrinsic(convert_number, simulated)
