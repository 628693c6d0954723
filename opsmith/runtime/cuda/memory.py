"""Loads and stores at raw device addresses: each as NVVM IR, and as Python for the simulator."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opsmith.runtime import dtypes
from opsmith.runtime.compiler.gpu_intrinsics import GLOBAL, Simulated, assembly, make_array
from opsmith.runtime.compiler.intrinsics import Intrinsic, cgutils, ir, types
from opsmith.runtime.cpu import convert, halves
from opsmith.runtime.dtypes import DType

VECTOR_BYTES = 16


def host_array(address: int, count: int, dtype: DType) -> np.ndarray[Any, Any]:
    """The simulator's device memory is the host's."""
    memory: Any = (ctypes.c_char * (count * dtype.itemsize)).from_address(int(address))
    return np.frombuffer(memory, dtype.numpy)


def pointer_to(builder: Any, address: Any, kind: Any, offset: int = 0) -> Any:
    return builder.inttoptr(builder.add(address, address.type(offset)), kind.as_pointer(GLOBAL))


def widen(context: Any, builder: Any, value: Any, dtype: DType, wanted: DType) -> Any:
    if dtype is dtypes.float16:
        value = assembly(builder, "cvt.f32.f16 $0, $1;", "=f,h", ir.FloatType(), value)
    else:
        value = convert.from_memory(builder, value, dtype)
    return context.cast(builder, value, convert.numba_type(dtype.compute), convert.numba_type(wanted))


def narrow(context: Any, builder: Any, value: Any, source: Any, dtype: DType) -> Any:
    source = types.unliteral(source)
    if dtype.is_half and not isinstance(source, types.Float):
        wide = types.float64 if getattr(source, "bitwidth", 8) > 16 else types.float32  # so that it rounds only once
        value, source = context.cast(builder, value, source, wide), wide
    if dtype is dtypes.float16:
        register = "f" if source.bitwidth == 32 else "d"
        return assembly(builder, f"cvt.rn.f16.f{source.bitwidth} $0, $1;", f"=h,{register}", ir.IntType(16), value)
    if dtype is dtypes.bfloat16:
        return halves.narrow(builder, value, dtype)
    if dtype.kind == "int" and isinstance(source, types.Float):
        wide = types.int64 if dtype.itemsize == 8 else types.int32
        # PTX saturates, as a CPU kernel does, but turns NaN into the least integer if either type has 64 bits.
        value = builder.select(builder.fcmp_unordered("uno", value, value), value.type(0), value)
        value, source = context.cast(builder, value, source, wide), wide
    return convert.to_memory(context, builder, value, source, dtype)


def storable(value: Any, dtype: DType) -> Any:
    if dtype.kind == "int" and isinstance(value, (float, np.floating)):
        limit = 1 << (63 if dtype.itemsize == 8 else 31)
        value = np.int64(0 if math.isnan(value) else int(max(-limit, min(float(value), limit - 1))))
    return np.asarray(value).astype(dtype.numpy)


def _pieces(dtype: DType, count: int) -> tuple[Any, int, int]:
    """A vector of words that one instruction moves, its size in bytes, and how many of them hold `count` elements."""
    size = min(VECTOR_BYTES, count * dtype.itemsize)
    word = min(size, max(dtype.itemsize, 4))
    return ir.VectorType(ir.IntType(8 * word), size // word), size, count * dtype.itemsize // size


@functools.cache
def load(dtype: DType, wanted: DType) -> Intrinsic:
    """`load(address)`: one element, as a number of the type `wanted`."""

    def load_element(typing: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            place = pointer_to(builder, values[0], convert.memory_type(dtype))
            return widen(context, builder, builder.load(place, align=dtype.itemsize), dtype, wanted)

        return convert.numba_type(wanted)(types.int64), emit

    return Intrinsic(load_element, lambda address: wanted.numpy.type(host_array(address, 1, dtype)[0]))


@functools.cache
def store(dtype: DType) -> Intrinsic:
    """`store(address, value)`, converting any number."""

    def store_element(typing: Any, address: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            place = pointer_to(builder, values[0], convert.memory_type(dtype))
            builder.store(narrow(context, builder, values[1], value, dtype), place, align=dtype.itemsize)
            return context.get_dummy_value()

        return types.void(types.int64, value), emit

    def simulated(address: int, value: Any) -> None:
        host_array(address, 1, dtype)[0] = storable(value, dtype)

    return Intrinsic(store_element, simulated)


def _require_aligned(address: int, dtype: DType, count: int) -> None:
    if address % min(VECTOR_BYTES, count * dtype.itemsize):
        raise RuntimeError(f"a vector of {count} {dtype} at the misaligned address {address:#x}")


@functools.cache
def load_vector(dtype: DType, wanted: DType, count: int) -> Intrinsic:
    """`load_vector(address, stride)`: a tuple of neighbours from an aligned address, or with no stride one repeated."""

    def load_elements(typing: Any, address: Any, stride: Any) -> Any:
        result, element = types.UniTuple(convert.numba_type(wanted), count), convert.memory_type(dtype)

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            (vector, size, pieces), bits = _pieces(dtype, count), ir.IntType(8 * dtype.itemsize)
            places = [cgutils.alloca_once(builder, element) for _ in range(count)]
            with builder.if_else(cgutils.is_null(builder, values[1])) as (repeated, dense):
                with repeated:
                    one = builder.load(pointer_to(builder, values[0], element), align=dtype.itemsize)
                    for place in places:
                        builder.store(one, place)
                with dense:
                    targets = iter(places)
                    for piece in range(pieces):
                        words = builder.load(pointer_to(builder, values[0], vector, piece * size), align=size)
                        for at in range(vector.count):
                            word = builder.extract_element(words, ir.IntType(32)(at))
                            for shift in range(0, word.type.width, bits.width):
                                part = builder.trunc(builder.lshr(word, word.type(shift)), bits)
                                builder.store(builder.bitcast(part, element), next(targets))
            items = [widen(context, builder, builder.load(place), dtype, wanted) for place in places]
            return context.make_tuple(builder, result, items)

        return result(types.int64, types.int64), emit

    def simulated(address: int, stride: int) -> tuple[Any, ...]:
        if not stride:
            return (load(dtype, wanted)(address),) * count
        _require_aligned(address, dtype, count)
        return tuple(host_array(address, count, dtype).astype(wanted.numpy))

    return Intrinsic(load_elements, simulated)


@functools.cache
def store_vector(dtype: DType, count: int) -> Intrinsic:
    """`store_vector(address, values)`: a tuple of neighbours to an aligned address."""

    def store_elements(typing: Any, address: Any, items: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            (vector, size, pieces), bits = _pieces(dtype, count), ir.IntType(8 * dtype.itemsize)
            pairs = zip(cgutils.unpack_tuple(builder, values[1], count), items, strict=True)
            parts = iter([builder.bitcast(narrow(context, builder, *pair, dtype), bits) for pair in pairs])
            for piece in range(pieces):
                words = ir.Constant(vector, ir.Undefined)
                for at in range(vector.count):
                    word = vector.element(0)
                    for shift in range(0, word.type.width, bits.width):
                        word = builder.or_(word, builder.shl(builder.zext(next(parts), word.type), word.type(shift)))
                    words = builder.insert_element(words, word, ir.IntType(32)(at))
                builder.store(words, pointer_to(builder, values[0], vector, piece * size), align=size)
            return context.get_dummy_value()

        return types.void(types.int64, items), emit

    def simulated(address: int, items: tuple[Any, ...]) -> None:
        _require_aligned(address, dtype, count)
        host_array(address, count, dtype)[:] = [storable(item, dtype) for item in items]

    return Intrinsic(store_elements, simulated)


def _word(typing: Any, table: Any, index: Any) -> Any:
    """`word(table, index)`: one int64 of a launch's table."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(builder.gep(pointer_to(builder, values[0], values[0].type), [values[1]]), align=8)

    return types.int64(types.int64, types.int64), emit


word = Intrinsic(_word, lambda table, index: ctypes.c_int64.from_address(table + 8 * index).value)


def _count_up(typing: Any, address: Any) -> Any:
    """Add 1 to an int64, atomically, and return what it held."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.atomic_rmw("add", pointer_to(builder, values[0], values[0].type), values[0].type(1), "monotonic")

    return types.int64(types.int64), emit


def _simulated_count_up(address: int) -> int:
    with Simulated.atomics:
        (counter := ctypes.c_int64.from_address(address)).value += 1
        return counter.value - 1


count_up = Intrinsic(_count_up, _simulated_count_up)


@functools.cache
def array(dtype: DType, rank: int, element_type: Callable[[DType], Any] = convert.numba_type) -> Intrinsic:
    """`array(table, index)`: the array whose address is at that word, with its shape after it."""

    def unpack_array(typing: Any, table: Any, index: Any) -> Any:
        kind = types.Array(element_type(dtype), rank, "C")

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            first = builder.gep(pointer_to(builder, values[0], values[0].type), [values[1]])
            address, *shape = (builder.load(builder.gep(first, [ir.IntType(64)(i)]), align=8) for i in range(rank + 1))
            return make_array(context, builder, kind, pointer_to(builder, address, convert.memory_type(dtype)), shape)

        return kind(types.int64, types.int64), emit

    def simulated(table: int, index: int) -> Any:
        address, *shape = host_array(table + 8 * index, rank + 1, dtypes.int64).tolist()
        return host_array(address, math.prod(shape), dtype).reshape(shape)

    return Intrinsic(unpack_array, simulated)
