"""Products of bfloat16 pairs, as AVX512-BF16's `vdpbf16ps` takes them.

A pair is two neighbours along K in one 32-bit lane, the first in the low half. It travels as a float32 that is
only loaded, shuffled and stored, so a panel of pairs is laid out like a float32 panel of half the depth.

The instruction reads subnormal factors and sums as zero, and flushes subnormal results: below 1.2e-38, these
products differ from the widening tile's. It does twice the work of a multiply-add, so the gain depends on how
often a core can issue it: Intel's may gain less than AMD's, or nothing.
"""

from __future__ import annotations

from typing import Any

from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime.compiler.intrinsics import cgutils, ir

_SIGN, _EXPONENT, _HIGH_HALF = 0x8000_0000, 0x7F80_0000, 0xFFFF_0000


def join(builder: Any, first: Any, second: Any) -> Any:
    """The pairs of two vectors that were widened from bfloat16."""
    low, high = _bits(builder, first), _bits(builder, second)
    return builder.bitcast(builder.or_(builder.lshr(low, _splat(low, 16)), high), first.type)


def dot2(builder: Any, tile: Tile, total: Any, a: Any, b: Any) -> Any:
    """`total` plus, in each lane, both products of a pair of `a` with a pair of `b`."""
    a, b = _bits(builder, a), _bits(builder, b)
    if tile.pairing == "emulated":
        return _emulated_dot2(builder, total, a, b)
    # llvmlite has no bfloat type, and LLVM upgrades this older form, which takes words.
    return _call(builder, f"x86.avx512bf16.dpbf16ps.{8 * tile.vector_bytes}", total, a, b)


def _emulated_dot2(builder: Any, total: Any, a: Any, b: Any) -> Any:
    """What the instruction is specified to do: two fused multiply-adds, the high halves first."""
    kind = total.type

    def flushed(word: Any) -> Any:
        is_tiny = builder.icmp_unsigned("==", builder.and_(word, _splat(word, _EXPONENT)), _splat(word, 0))
        return builder.bitcast(builder.select(is_tiny, builder.and_(word, _splat(word, _SIGN)), word), kind)

    high = [builder.and_(word, _splat(word, _HIGH_HALF)) for word in (a, b)]
    low = [builder.shl(word, _splat(word, 16)) for word in (a, b)]
    for factors in (high, low):
        total = _call(builder, f"fma.v{kind.count}f32", *map(flushed, (*factors, _bits(builder, total))))
    return flushed(_bits(builder, total))


def _bits(builder: Any, vector: Any) -> Any:
    return builder.bitcast(vector, ir.VectorType(ir.IntType(32), vector.type.count))


def _splat(like: Any, number: int) -> Any:
    return ir.Constant(like.type, [number] * like.type.count)


def _call(builder: Any, name: str, *args: Any) -> Any:
    signature = ir.FunctionType(args[0].type, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), args)
