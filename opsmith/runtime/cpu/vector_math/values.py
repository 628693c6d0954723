"""LLVM values with Python's operators, so that a formula reads as one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from opsmith.runtime.compiler.intrinsics import cgutils, ir


def call_llvm(builder: Any, name: str, *args: Any, flags: Sequence[str] = ()) -> Any:
    """Call the LLVM intrinsic `name`, whose arguments and result are all of one scalar type."""
    kind = args[0].type
    signature = ir.FunctionType(kind, [kind] * len(args))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{kind.intrinsic_name}")
    return builder.call(function, args, fastmath=flags)


@dataclass(frozen=True, eq=False)
class _Value:
    builder: Any
    value: Any

    def like(self, other: Self | float) -> Self:
        """`other` itself, or a Python number as a constant of this type."""
        if isinstance(other, _Value):
            return other
        return type(self)(self.builder, ir.Constant(self.value.type, other))

    def _apply(self, instruction: str, other: Self | float) -> Self:
        emit = getattr(self.builder, instruction)
        return type(self)(self.builder, emit(self.value, self.like(other).value))


class Flag(_Value):
    def __and__(self, other: Flag) -> Flag:
        return self._apply("and_", other)

    def __or__(self, other: Flag) -> Flag:
        return self._apply("or_", other)

    def __invert__(self) -> Flag:
        return self._apply("xor", 1)

    def choose(self, if_set: Real, otherwise: Real | float) -> Real:
        return Real(self.builder, self.builder.select(self.value, if_set.value, if_set.like(otherwise).value))


class Bits(_Value):
    """The bits of a float, as a signed integer that wraps."""

    def __add__(self, other: Bits | int) -> Bits:
        return self._apply("add", other)

    def __sub__(self, other: Bits | int) -> Bits:
        return self._apply("sub", other)

    def __and__(self, other: Bits | int) -> Bits:
        return self._apply("and_", other)

    def __xor__(self, other: Bits | int) -> Bits:
        return self._apply("xor", other)

    def __lshift__(self, places: int) -> Bits:
        return self._apply("shl", places)

    def __rshift__(self, places: int) -> Bits:
        return self._apply("lshr", places)

    def has_bit(self, place: int) -> Flag:
        masked = self & 1 << place
        return Flag(self.builder, self.builder.icmp_signed("!=", masked.value, self.like(0).value))

    def low_word(self) -> Bits:
        return Bits(self.builder, self.builder.trunc(self.value, ir.IntType(32)))

    def as_real(self) -> Real:
        kind = ir.FloatType() if self.value.type.width == 32 else ir.DoubleType()
        return Real(self.builder, self.builder.bitcast(self.value, kind))


class Real(_Value):
    """A float or a double. As in Python, comparisons with NaN are false."""

    @property
    def is_single(self) -> bool:
        return isinstance(self.value.type, ir.FloatType)

    @property
    def fraction_bits(self) -> int:
        return 23 if self.is_single else 52

    @property
    def exponent_bias(self) -> int:
        return 127 if self.is_single else 1023

    @property
    def rounder(self) -> float:
        """Adding this rounds a small number to an integer, and leaves it in the sum's low bits."""
        return 1.5 * 2.0**self.fraction_bits

    def __add__(self, other: Real | float) -> Real:
        return self._apply("fadd", other)

    def __sub__(self, other: Real | float) -> Real:
        return self._apply("fsub", other)

    def __mul__(self, other: Real | float) -> Real:
        return self._apply("fmul", other)

    def __truediv__(self, other: Real | float) -> Real:
        return self._apply("fdiv", other)

    def __rsub__(self, other: float) -> Real:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Real:
        return self.like(other) / self

    def __neg__(self) -> Real:
        return Real(self.builder, self.builder.fneg(self.value))

    def __abs__(self) -> Real:
        return self._call("fabs")

    def __lt__(self, other: Real | float) -> Flag:
        return self._compare("<", other)

    def __gt__(self, other: Real | float) -> Flag:
        return self._compare(">", other)

    def equals(self, other: Real | float) -> Flag:
        return self._compare("==", other)

    def at_most(self, limit: float) -> Real:
        """The smaller of the two; NaN stays NaN."""
        return (self > limit).choose(self.like(limit), self)

    def at_least(self, limit: float) -> Real:
        return (self < limit).choose(self.like(limit), self)

    def mul_add(self, factor: Real | float, term: Real | float) -> Real:
        """`self * factor + term`, fused only where the processor can: no formula may rely on it."""
        return self._call("fmuladd", factor, term)

    def polynomial(self, coefficients: Sequence[float]) -> Real:
        """Horner's rule, with the constant term first in `coefficients`."""
        total = self.like(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = total.mul_add(self, coefficient)
        return total

    def sqrt(self) -> Real:
        return self._call("sqrt")

    def with_sign_of(self, other: Real) -> Real:
        return self._call("copysign", other)

    def bits(self) -> Bits:
        return Bits(self.builder, self.builder.bitcast(self.value, ir.IntType(32 if self.is_single else 64)))

    def as_double(self) -> Real:
        return Real(self.builder, self.builder.fpext(self.value, ir.DoubleType()))

    def as_single(self) -> Real:
        return Real(self.builder, self.builder.fptrunc(self.value, ir.FloatType()))

    def _compare(self, relation: str, other: Real | float) -> Flag:
        return Flag(self.builder, self.builder.fcmp_ordered(relation, self.value, self.like(other).value))

    def _call(self, name: str, *others: Real | float) -> Real:
        args = [self.like(other).value for other in others]
        return Real(self.builder, call_llvm(self.builder, name, self.value, *args))
