"""Loads, stores and conversions of single elements, as LLVM IR."""

from __future__ import annotations

from typing import Any

from opsmith.runtime import dtypes
from opsmith.runtime.compiler.intrinsics import cgutils, ir, types
from opsmith.runtime.cpu import halves
from opsmith.runtime.dtypes import DType


def numba_type(dtype: DType) -> Any:
    """How Numba sees an element in memory: half precision is plain bits."""
    if dtype.is_half:
        return types.uint16
    return types.boolean if dtype.kind == "bool" else getattr(types, dtype.name)


def memory_type(dtype: DType) -> Any:
    if dtype.kind == "float" and not dtype.is_half:
        return ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    return ir.IntType(8 * dtype.itemsize)


def from_memory(builder: Any, value: Any, dtype: DType) -> Any:
    """A loaded element as a value of `numba_type(dtype.compute)`."""
    if dtype.is_half:
        return halves.widen(builder, value, dtype)
    return builder.icmp_unsigned("!=", value, value.type(0)) if dtype.kind == "bool" else value


def to_memory(context: Any, builder: Any, value: Any, source: Any, dtype: DType) -> Any:
    """A value of the Numba type `source`, ready to store as `dtype`."""
    source, is_float = types.unliteral(source), isinstance(source, types.Float)
    if dtype.kind == "bool":
        compare = builder.fcmp_unordered if is_float else builder.icmp_unsigned
        return builder.zext(compare("!=", value, value.type(0)), ir.IntType(8))
    if dtype.is_half:
        return halves.narrow(builder, value if is_float else context.cast(builder, value, source, types.float64), dtype)
    if dtype.kind == "int" and is_float:
        # Saturating, because a plain conversion of NaN or a huge value is undefined.
        wide = dtypes.int64 if dtype.itemsize == 8 else dtypes.int32
        name = f"llvm.fptosi.sat.i{8 * wide.itemsize}.f{source.bitwidth}"
        convert = cgutils.get_or_insert_function(builder.module, ir.FunctionType(memory_type(wide), [value.type]), name)
        value, source = builder.call(convert, [value]), numba_type(wide)
    return context.cast(builder, value, source, numba_type(dtype))


def from_word(context: Any, builder: Any, word: Any, kind: str, real: DType) -> Any:
    """A number argument, which travels as an int64 or the bits of a double."""
    if kind == "float":
        double = builder.bitcast(word, ir.DoubleType())
        return context.cast(builder, double, types.float64, numba_type(real))
    if kind == "bool":
        return builder.icmp_unsigned("!=", word, word.type(0))
    return word


def number_type(kind: str, real: DType) -> Any:
    return numba_type({"float": real, "int": dtypes.int64, "bool": dtypes.bool_}[kind])
