"""Native functions that copy a three-dimensional block between any strides and dtypes."""

from __future__ import annotations

import functools
from typing import Any

from opsmith.runtime.compiler.intrinsics import cgutils, ir
from opsmith.runtime.cpu import convert, matrix_copy, native
from opsmith.runtime.cpu.emitter import Emitter, Int, Window
from opsmith.runtime.dtypes import DType, as_dtype


@functools.cache
def mover(source: DType, target: DType) -> int:
    """The address of `move(*source, *target, *sizes)`. Each side is an address and three strides in bytes."""
    if source is target:
        source = target = as_dtype(f"int{8 * source.itemsize}")
    return native.load(_request, source, target).addresses["move"]


def _request(source: DType, target: DType) -> native.Request:
    return native.Request(f"copy ({source} to {target})", ("move", source, target), lambda: _build(source, target))


def _build(source: DType, target: DType) -> native.Built:
    context = native.compiler()
    module = context.create_module("move")
    builder = native.new_function(module, f"opsmith_move_{source}_{target}", 11)
    if source is target:
        given = [Int(builder, value) for value in builder.function.args[2:]]
        (start, step, *strides), (into, into_step, *into_strides), (planes, *shape) = given[:4], given[4:8], given[8:]
        windows = Window(into, *into_strides), Window(start, *strides)
        matrix_copy.move(Emitter(builder), source.itemsize, *windows, *shape, planes, into_step, step)
        builder.ret(ir.IntType(32)(0))
    else:
        _write_conversion(context, builder, source, target)
    return native.finish_module(module, {"move": builder.function.name})


def _write_conversion(context: Any, builder: Any, source: DType, target: DType) -> None:
    start, plane_stride, row_stride, stride = builder.function.args[2:6]
    into, into_plane_stride, into_row_stride, into_stride, planes, rows, columns = builder.function.args[6:]
    word = rows.type

    def element(address: Any, offset: Any, dtype: DType) -> Any:
        byte = builder.gep(builder.inttoptr(address, ir.IntType(8).as_pointer()), [offset])
        return builder.bitcast(byte, convert.memory_type(dtype).as_pointer())

    def load(address: Any, offset: Any) -> Any:
        value = convert.from_memory(builder, builder.load(element(address, offset, source)), source)
        return convert.to_memory(context, builder, value, convert.numba_type(source.compute), target)

    def copy(step: Any, into_step: Any) -> None:
        with cgutils.for_range(builder, planes) as plane, cgutils.for_range(builder, rows) as row:
            here, there = (
                builder.add(first, builder.add(builder.mul(plane.index, deep), builder.mul(row.index, down)))
                for first, deep, down in ((start, plane_stride, row_stride), (into, into_plane_stride, into_row_stride))
            )
            repeated = load(here, word(0)) if step is None else None
            with cgutils.for_range(builder, columns) as column:
                value = repeated or load(here, builder.mul(column.index, step))
                builder.store(value, element(there, builder.mul(column.index, into_step), target))
        builder.ret(ir.IntType(32)(0))

    # Constant strides let the two common cases vectorise.
    dense_target = builder.icmp_signed("==", into_stride, word(target.itemsize))
    for size, step in [(source.itemsize, word(source.itemsize)), (0, None)]:
        with builder.if_then(builder.and_(dense_target, builder.icmp_signed("==", stride, word(size)))):
            copy(step, word(target.itemsize))
    copy(stride, into_stride)
