"""Conversions between float32 and the 16 bits of a float16 or bfloat16, as LLVM IR.

They take scalars or vectors, and have no branches, so that the loops around them vectorise.
"""

from __future__ import annotations

from typing import Any

from opsmith.runtime.compiler.intrinsics import ir
from opsmith.runtime.cpu.target import target
from opsmith.runtime.dtypes import DType, bfloat16

_REBIAS = (127 - 15) << 23  # what turns a float16 exponent, in place in a float32, into a float32 one
_MAGNITUDE = 0x7FFF_FFFF
_SMALLEST_NORMAL = 0x3880_0000  # 2**-14, as float32 bits
_FIRST_OVERFLOW = 0x4780_0000  # 2**16
_ONE_HALF = 0x3F00_0000


def widen(builder: Any, bits: Any, dtype: DType) -> Any:
    """The float (or vector of floats) that the i16 `bits` of `dtype` stand for."""
    single = _like(bits, ir.FloatType())
    if dtype is not bfloat16 and _has_float16_instructions():
        return builder.fpext(builder.bitcast(bits, _like(bits, ir.HalfType())), single)
    word = builder.zext(bits, _like(bits, ir.IntType(32)))
    if dtype is bfloat16:
        return builder.bitcast(builder.shl(word, _splat(word, 16)), single)
    return builder.bitcast(_widen_float16(builder, word), single)


def narrow(builder: Any, value: Any, dtype: DType) -> Any:
    """The i16 bits (or vector of them) of the `dtype` nearest to a float or double, ties to even."""
    short = _like(value, ir.IntType(16))
    if value.type == _like(value, ir.DoubleType()):
        value = _round_to_odd(builder, value)
    if dtype is bfloat16:
        return builder.trunc(_narrow_bfloat16(builder, value), short)
    if _has_float16_instructions():
        return builder.bitcast(builder.fptrunc(value, _like(value, ir.HalfType())), short)
    return builder.trunc(_narrow_float16(builder, value), short)


def _has_float16_instructions() -> bool:
    # Elsewhere LLVM calls run-time library functions that the JIT cannot resolve.
    return target().is_arm or "f16c" in target().features


def _like(value: Any, element: Any) -> Any:
    return ir.VectorType(element, value.type.count) if isinstance(value.type, ir.VectorType) else element


def _splat(like: Any, number: float) -> Any:
    is_vector = isinstance(like.type, ir.VectorType)
    return ir.Constant(like.type, [number] * like.type.count if is_vector else number)


def _widen_float16(b: Any, word: Any) -> Any:
    magnitude = b.and_(word, _splat(word, 0x7FFF))
    normal = b.add(b.shl(magnitude, _splat(word, 13)), _splat(word, _REBIAS))
    special = b.add(normal, _splat(word, _REBIAS))
    count = b.sitofp(magnitude, _like(word, ir.FloatType()))
    subnormal = b.bitcast(b.fmul(count, _splat(count, 2.0**-24)), word.type)
    result = b.select(b.icmp_signed("<", magnitude, _splat(word, 0x0400)), subnormal, normal)
    result = b.select(b.icmp_signed(">=", magnitude, _splat(word, 0x7C00)), special, result)
    return b.or_(result, b.shl(b.xor(word, magnitude), _splat(word, 16)))


def _narrow_float16(b: Any, value: Any) -> Any:
    word = b.bitcast(value, _like(value, ir.IntType(32)))
    magnitude = b.and_(word, _splat(word, _MAGNITUDE))
    normal = _shift_to_nearest_even(b, b.sub(magnitude, _splat(word, _REBIAS)), 13)
    # The last place of 0.5 is worth 2**-24, so this sum rounds just as a float16 subnormal does.
    shifted = b.fadd(b.bitcast(magnitude, value.type), _splat(value, 0.5))
    subnormal = b.sub(b.bitcast(shifted, word.type), _splat(word, _ONE_HALF))
    # A NaN keeps the top of its payload and becomes quiet, as it does in hardware.
    quiet_nan = b.or_(b.and_(b.lshr(word, _splat(word, 13)), _splat(word, 0x01FF)), _splat(word, 0x7E00))
    special = b.select(b.fcmp_unordered("uno", value, value), quiet_nan, _splat(word, 0x7C00))
    result = b.select(b.icmp_signed("<", magnitude, _splat(word, _SMALLEST_NORMAL)), subnormal, normal)
    result = b.select(b.icmp_signed(">=", magnitude, _splat(word, _FIRST_OVERFLOW)), special, result)
    return b.or_(result, b.lshr(b.xor(word, magnitude), _splat(word, 16)))


def _narrow_bfloat16(b: Any, value: Any) -> Any:
    word = b.bitcast(value, _like(value, ir.IntType(32)))
    # A NaN keeps only its sign, as in ml_dtypes.
    quiet_nan = b.or_(b.and_(b.lshr(word, _splat(word, 16)), _splat(word, 0x8000)), _splat(word, 0x7FC0))
    return b.select(b.fcmp_unordered("uno", value, value), quiet_nan, _shift_to_nearest_even(b, word, 16))


def _shift_to_nearest_even(b: Any, word: Any, places: int) -> Any:
    is_odd = b.and_(b.lshr(word, _splat(word, places)), _splat(word, 1))
    below_half = _splat(word, (1 << places - 1) - 1)
    return b.lshr(b.add(b.add(word, below_half), is_odd), _splat(word, places))


def _round_to_odd(b: Any, double: Any) -> Any:
    """Truncate to float, and set the last bit if any was lost: rounding that again is not double rounding."""
    single = b.fptrunc(double, _like(double, ir.FloatType()))
    back = b.fpext(single, double.type)
    word = b.bitcast(single, _like(double, ir.IntType(32)))
    inexact = b.fcmp_ordered("!=", back, double)
    overshot = b.xor(b.fcmp_ordered(">", back, double), b.fcmp_ordered("<", double, _splat(double, 0.0)))
    truncated = b.sub(word, b.zext(b.and_(inexact, overshot), word.type))
    return b.bitcast(b.or_(truncated, b.zext(inexact, word.type)), single.type)
