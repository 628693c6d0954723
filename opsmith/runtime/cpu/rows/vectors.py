"""Loads, stores, conversions and reductions of vectors, as LLVM IR. A vector holds elements as they lie in memory."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

from opsmith.runtime import dtypes
from opsmith.runtime.compiler.intrinsics import ir
from opsmith.runtime.cpu import halves
from opsmith.runtime.cpu.convert import memory_type
from opsmith.runtime.cpu.emitter import Int
from opsmith.runtime.cpu.target import target
from opsmith.runtime.dtypes import DType

if TYPE_CHECKING:
    from llvmlite import ir as llvm_ir


def lane_count() -> int:
    return target().vector_bytes // 4


def vector_type(dtype: DType) -> llvm_ir.Type:
    return ir.VectorType(memory_type(dtype), lane_count())


def neutral(how: str, dtype: DType) -> llvm_ir.Value:
    largest = math.inf if dtype.kind == "float" else 2**63 - 1
    least = -math.inf if dtype.kind == "float" else -(2**63)
    return _constant(vector_type(dtype), {"sum": 0, "prod": 1, "max": least, "min": largest}[how])


class Vectors:
    def __init__(self, builder: llvm_ir.IRBuilder) -> None:
        self.builder = builder

    def splat(self, scalar: llvm_ir.Value) -> llvm_ir.Value:
        one = self.builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, ir.IntType(32)(0))
        return self._shuffle(one, one, [0] * lane_count())

    def mask(self, count: Int) -> llvm_ir.Value:
        """The first `count` lanes, of which there may be a few more than a vector has."""
        limit = self.splat(self.builder.trunc(count.value, ir.IntType(32)))
        return self.builder.icmp_signed("<", ir.Constant(limit.type, list(range(lane_count()))), limit)

    def load(self, address: Int, dtype: DType, step: int | Int, mask: llvm_ir.Value) -> llvm_ir.Value:
        """`step` counts elements if it is known, and else bytes. Lanes that the mask leaves out repeat the first.

        So a body never sees numbers that are not the caller's, on which it could fail.
        """
        builder, kind = self.builder, vector_type(dtype)
        if step == 1 and mask is None:
            return builder.load(address.pointer(kind), align=1)
        if step == 1:
            return self.load_some(address.pointer(kind.element), dtype, mask)
        first = self.splat(builder.load(address.pointer(kind.element), align=1))
        if isinstance(step, Int):
            pointers = self._pointers(address, step, dtype)
            return self._masked("gather", kind, [pointers, _unaligned(), self._or_all(mask), first])
        wide = self._doubled(first, first)
        wide = self._masked("load", wide.type, [address.pointer(wide.type), _unaligned(), self._even(mask), wide])
        return self._shuffle(wide, wide, range(0, 2 * lane_count(), 2))

    def load_some(self, pointer: llvm_ir.Value, dtype: DType, mask: llvm_ir.Value) -> llvm_ir.Value:
        kind, first = vector_type(dtype), self.splat(self.builder.load(pointer, align=1))
        return self._masked("load", kind, [self.builder.bitcast(pointer, kind.as_pointer()), _unaligned(), mask, first])

    def store(self, value: llvm_ir.Value, address: Int, dtype: DType, step: int | Int, mask: llvm_ir.Value) -> None:
        builder = self.builder
        if step == 1 and mask is None:
            builder.store(value, address.pointer(value.type), align=1)
        elif isinstance(step, Int):
            pointers = self._pointers(address, step, dtype)
            self._masked("scatter", value.type, [value, pointers, _unaligned(), self._or_all(mask)])
        else:
            if step == 2:
                value, mask = self._doubled(value, value), self._even(mask)
            self._masked("store", value.type, [value, address.pointer(value.type), _unaligned(), mask])

    def convert(self, value: llvm_ir.Value, source: DType, dtype: DType) -> llvm_ir.Value:
        """By the rules of `convert.to_memory`."""
        builder, kind = self.builder, vector_type(dtype)
        if source.is_half:
            value, source = halves.widen(builder, value, source), dtypes.float32
        if "bool" in (source.kind, dtype.kind):
            compare = builder.fcmp_unordered if source.kind == "float" else builder.icmp_unsigned
            is_set = compare("!=", value, ir.Constant(value.type, None))
            value, source = builder.zext(is_set, vector_type(dtypes.uint8)), dtypes.uint8
        if dtype.kind == "float":
            if source.kind != "float":
                is_small = source.itemsize <= 2
                real = dtypes.float32 if dtype.is_half and is_small else dtypes.float64 if dtype.is_half else dtype
                value = (builder.uitofp if source is dtypes.uint8 else builder.sitofp)(value, vector_type(real))
                source = real
            if dtype.is_half:
                return halves.narrow(builder, value, dtype)
            resize = builder.fpext if dtype.itemsize > source.itemsize else builder.fptrunc
            return value if source is dtype else resize(value, kind)
        if source.kind == "float":
            source = dtypes.int64 if dtype.itemsize == 8 else dtypes.int32
            wide = vector_type(source)
            value = self._call(f"llvm.fptosi.sat.{_mangled(wide)}.{_mangled(value.type)}", wide, [value])
        if dtype.itemsize > source.itemsize:
            return (builder.zext if source is dtypes.uint8 else builder.sext)(value, kind)
        return value if dtype.itemsize == source.itemsize else builder.trunc(value, kind)

    def combine(self, how: str, a: llvm_ir.Value, b: llvm_ir.Value) -> llvm_ir.Value:
        """An extreme ignores a NaN in `b`."""
        builder, is_float = self.builder, not isinstance(a.type.element, ir.IntType)
        if how == "sum":
            return builder.fadd(a, b) if is_float else builder.add(a, b)
        if how == "prod":
            return builder.fmul(a, b) if is_float else builder.mul(a, b)
        compare = builder.fcmp_ordered if is_float else builder.icmp_signed
        return builder.select(compare(">" if how == "max" else "<", b, a), b, a)

    def across(self, how: str, value: llvm_ir.Value) -> llvm_ir.Value:
        """The lanes combined into one number."""
        while half := value.type.count // 2:
            low, high = (self._shuffle(value, value, range(start, start + half)) for start in (0, half))
            value = self.combine(how, low, high)
        return self.builder.extract_element(value, ir.IntType(32)(0))

    def _pointers(self, address: Int, step: Int, dtype: DType) -> llvm_ir.Value:
        builder, steps = self.builder, self.splat(step.value)
        offsets = builder.mul(steps, ir.Constant(steps.type, list(range(lane_count()))))
        kind = ir.VectorType(memory_type(dtype).as_pointer(), lane_count())
        return builder.inttoptr(builder.add(self.splat(address.value), offsets), kind)

    def _or_all(self, mask: llvm_ir.Value) -> llvm_ir.Value:
        return _constant(ir.VectorType(ir.IntType(1), lane_count()), 1) if mask is None else mask

    def _even(self, mask: llvm_ir.Value) -> llvm_ir.Value:
        mask = self._or_all(mask)
        return self._doubled(mask, ir.Constant(mask.type, None))

    def _doubled(self, even: llvm_ir.Value, odd: llvm_ir.Value) -> llvm_ir.Value:
        return self._shuffle(even, odd, [at // 2 + at % 2 * lane_count() for at in range(2 * lane_count())])

    def _shuffle(self, a: llvm_ir.Value, b: llvm_ir.Value, places: Iterable[int]) -> llvm_ir.Value:
        places = list(places)
        return self.builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(ir.IntType(32), len(places)), places))

    def _masked(self, name: str, kind: llvm_ir.Type, arguments: list[llvm_ir.Value]) -> llvm_ir.Value:
        pointer = f"v{kind.count}p0" if name in ("gather", "scatter") else "p0"
        result = kind if name in ("load", "gather") else ir.VoidType()
        return self._call(f"llvm.masked.{name}.{_mangled(kind)}.{pointer}", result, arguments)

    def _call(self, name: str, result: llvm_ir.Type, arguments: list[llvm_ir.Value]) -> llvm_ir.Value:
        module = self.builder.module
        if name not in module.globals:
            ir.Function(module, ir.FunctionType(result, [x.type for x in arguments]), name)
        return self.builder.call(module.globals[name], arguments)


def _constant(kind: llvm_ir.Type, number: float) -> llvm_ir.Value:
    return ir.Constant(kind, [number] * kind.count)


def _mangled(vector: llvm_ir.Type) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _unaligned() -> llvm_ir.Value:
    return ir.IntType(32)(1)
