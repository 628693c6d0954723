"""Loads, stores and arithmetic on vectors of one dtype, converted to and from the type of the sums."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opsmith.runtime.compiler.intrinsics import cgutils, ir
from opsmith.runtime.cpu import halves
from opsmith.runtime.cpu.emitter import Emitter, Int
from opsmith.runtime.dtypes import DType, float32, float64, uint8

_AHEAD, _LINE = 2048, 64  # bytes


class Elements:
    """Every value is a vector; a single element is a vector of one lane."""

    def __init__(self, emitter: Emitter, stored: DType, compute: DType) -> None:
        self.builder, self.stored, self.compute = emitter.builder, stored, compute
        self.size = stored.itemsize
        self.is_float = stored.kind == "float"

    def zeros(self, lanes: int) -> Any:
        return ir.Constant(_vector(self.compute, lanes), None)

    def load(self, address: Int, lanes: int, count: Int | None = None) -> Any:
        """With a `count`, the later lanes are zeros and their memory is not touched."""
        if count is None:
            return self._widen(self._load_stored(address, lanes))
        return self.load_masked(address, self._mask(count, lanes))

    def load_masked(self, address: Int, mask: Any) -> Any:
        kind = _vector(self.stored, mask.type.count)
        args = [address.pointer(kind), ir.IntType(32)(1), mask, ir.Constant(kind, None)]
        return self._widen(self._call(f"masked.load.{_mangled(kind)}.p0", kind, args))

    def mask_of(self, bits: Int, lanes: int) -> Any:
        return self.builder.bitcast(
            self.builder.trunc(bits.value, ir.IntType(lanes)), ir.VectorType(ir.IntType(1), lanes)
        )

    def load_pieces(self, addresses: Sequence[Int], lanes: int) -> Any:
        """One vector, made of `lanes` elements from each address."""
        pieces = [self._load_stored(address, lanes) for address in addresses]
        while len(pieces) > 1:
            both = range(2 * pieces[0].type.count)
            pieces = [self.shuffle(a, b, both) for a, b in zip(pieces[::2], pieces[1::2], strict=True)]
        return self._widen(pieces[0])

    def load_transposed(self, addresses: Sequence[Int], group: int) -> list[Any]:
        """`group` vectors: the first element at each address, then the second, and so on.

        `group` elements should fill 128 bits, within which shuffles are cheapest.
        """
        lanes, half = len(addresses), group // 2
        vectors = [self.load_pieces(addresses[i::group], group) for i in range(group)]
        low = [i - i % group + i % group // 2 + i % 2 * lanes for i in range(lanes)]
        high = [place + half for place in low]
        for _ in range(half.bit_length()):
            pairs = zip(vectors[:half], vectors[half:], strict=True)
            vectors = [self.shuffle(a, b, places) for a, b in pairs for places in (low, high)]
        return vectors

    def broadcast(self, address: Int, lanes: int) -> Any:
        element = self.load(address, 1)
        return self.shuffle(element, element, [0] * lanes)

    def store(self, value: Any, address: Int, count: Int | None = None) -> None:
        if count is None:
            value = self._narrow(value)
            self.builder.store(value, address.pointer(value.type), align=1)
        else:
            self.store_masked(value, address, self._mask(count, value.type.count))

    def store_masked(self, value: Any, address: Int, mask: Any) -> None:
        value = self._narrow(value)
        args = [value, address.pointer(value.type), ir.IntType(32)(1), mask]
        self._call(f"masked.store.{_mangled(value.type)}.p0", ir.VoidType(), args)

    def prefetch_beyond(self, address: Int, count: int = 1) -> None:
        """Start fetching `count` elements some way on, which need not exist. A loop with long turns would wait."""
        for line in range(_AHEAD, _AHEAD + count * self.size, _LINE):
            pointer = (address + line).pointer(ir.IntType(8))
            self._call("prefetch.p0", ir.VoidType(), [pointer, *map(ir.IntType(32), (0, 3, 1))])

    def shuffle(self, a: Any, b: Any, places: Sequence[int]) -> Any:
        mask = ir.Constant(ir.VectorType(ir.IntType(32), len(places)), list(places))
        return self.builder.shuffle_vector(a, b, mask)

    def add(self, a: Any, b: Any) -> Any:
        return self.builder.fadd(a, b) if self.is_float else self.builder.add(a, b)

    def mul_add(self, a: Any, b: Any, total: Any) -> Any:
        if self.is_float:
            return self._call(f"fmuladd.{_mangled(a.type)}", a.type, [a, b, total])
        return self.builder.add(self.builder.mul(a, b), total)

    def sum_lanes(self, value: Any) -> Any:
        while (half := value.type.count // 2) > 0:
            low, high = (self.shuffle(value, value, range(start, start + half)) for start in (0, half))
            value = self.add(low, high)
        return value

    def relu(self, value: Any) -> Any:
        """NaN stays NaN. A narrow integer's sign is that of the part that will be stored."""
        builder, zeros = self.builder, self.zeros(value.type.count)
        if self.is_float:
            return builder.select(builder.fcmp_ordered("<", value, zeros), zeros, value)
        if self.stored is not self.compute:
            value = self._widen(builder.trunc(value, _vector(self.stored, value.type.count)))
        return builder.select(builder.icmp_signed("<", value, zeros), zeros, value)

    def _mask(self, count: Int, lanes: int) -> Any:
        builder, word = self.builder, ir.IntType(32)
        limit = builder.bitcast(builder.trunc(count.value, word), ir.VectorType(word, 1))
        places = ir.Constant(ir.VectorType(word, lanes), list(range(lanes)))
        return builder.icmp_signed("<", places, self.shuffle(limit, limit, [0] * lanes))

    def _load_stored(self, address: Int, lanes: int) -> Any:
        kind = _vector(self.stored, lanes)
        return self.builder.load(address.pointer(kind), align=1, typ=kind)

    def _widen(self, value: Any) -> Any:
        if self.stored is self.compute:
            return value
        if self.stored.is_half:
            return halves.widen(self.builder, value, self.stored)
        extend = self.builder.zext if self.stored is uint8 else self.builder.sext
        return extend(value, _vector(self.compute, value.type.count))

    def _narrow(self, value: Any) -> Any:
        if self.stored is self.compute:
            return value
        if self.stored.is_half:
            return halves.narrow(self.builder, value, self.stored)
        return self.builder.trunc(value, _vector(self.stored, value.type.count))

    def _call(self, name: str, result: Any, args: list[Any]) -> Any:
        signature = ir.FunctionType(result, [arg.type for arg in args])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}"), args)


def _vector(dtype: DType, lanes: int) -> Any:
    if dtype in (float32, float64):
        return ir.VectorType(ir.FloatType() if dtype is float32 else ir.DoubleType(), lanes)
    return ir.VectorType(ir.IntType(8 * dtype.itemsize), lanes)


def _mangled(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"
