"""Arithmetic in which float32 stays float32.

Numba widens `x * 0.5`, `1 - x` and `max(x, 0)` to float64, which halves the vector width and more. In an
elementwise body each operator is replaced by one of these, which works in the kernel's own float type. Each also
has a form on NumPy's scalars, which the CUDA simulator runs.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from opsmith.runtime.compiler import slopes
from opsmith.runtime.compiler.intrinsics import Intrinsic, cgutils, ir, types

_FLOAT_INSTRUCTIONS = {operator.add: "fadd", operator.sub: "fsub", operator.mul: "fmul", operator.truediv: "fdiv"}
ROUNDINGS: dict[Any, str] = {
    math.floor: "llvm.floor",
    math.ceil: "llvm.ceil",
    math.trunc: "llvm.trunc",
    round: "llvm.roundeven",
}
_NUMPY_ROUNDINGS: dict[Any, Any] = {math.floor: np.floor, math.ceil: np.ceil, math.trunc: np.trunc, round: np.rint}
_NUMBERS, _FLOATS = (int, float, np.number, np.bool_), (float, np.floating)


def _is_number(value_type: Any) -> bool:
    return isinstance(value_type, (types.Float, types.Integer, types.Boolean))


def _common(real: str, operands: tuple[Any, ...], force_float: bool = False) -> Any:
    """`real` is "float32", "float64", or "widest" for a function that asks for float64 in places."""
    floats = [operand for operand in operands if isinstance(operand, types.Float)]
    if not floats and not force_float:
        return types.int64
    if real == "widest":
        return max(floats, key=lambda operand: operand.bitwidth, default=types.float64)
    return getattr(types, real)


def _in_common(real: str, values: tuple[Any, ...], force_float: bool = False) -> list[Any]:
    """`_common`, applied to numbers."""
    floats = [type(value) for value in values if isinstance(value, _FLOATS)]
    is_narrow = real == "float32" or (real == "widest" and set(floats) == {np.float32})
    kind: Any = np.int64 if not floats and not force_float else np.float32 if is_narrow else np.float64
    return list(map(kind, values))


def _named(name: str, definition: Callable[..., Any], python: Callable[..., Any]) -> Intrinsic:
    definition.__name__ = name  # it appears in error messages
    return Intrinsic(definition, python)


@functools.cache
def binary(function: Callable[[Any, Any], Any], real: str) -> Intrinsic:
    def definition(typing: Any, a: Any, b: Any) -> Any:
        if _is_number(a) and _is_number(b):
            a = b = _common(real, (a, b), function is operator.truediv)
        if isinstance(a, types.Float) and a == b and function in _FLOAT_INSTRUCTIONS:
            instruction = _FLOAT_INSTRUCTIONS[function]
            return a(a, a), lambda context, builder, _, values: getattr(builder, instruction)(*values)
        found = typing.resolve_function_type(function, (a, b), {})
        if found is None:
            return None

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return context.get_function(typing.resolve_value_type(function), found)(builder, values)

        return found.return_type(*found.args), emit

    def python(a: Any, b: Any) -> Any:
        are_numbers = isinstance(a, _NUMBERS) and isinstance(b, _NUMBERS)
        return function(*_in_common(real, (a, b), function is operator.truediv)) if are_numbers else function(a, b)

    return _named(function.__name__, definition, python)


@functools.cache
def zero_first(function: Callable[[float, float], float], real: str) -> Intrinsic:
    """A product or a quotient of `slopes.py`, with no branch, in a form that LLVM drops for a constant operand."""

    def definition(typing: Any, a: Any, b: Any) -> Any:
        if not (_is_number(a) and _is_number(b)):
            return None
        common = _common(real, (a, b), force_float=True)

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            zero = values[0].type(0)
            if function is slopes.over:
                result, is_zero = builder.fdiv(*values), builder.fcmp_ordered("==", values[0], zero)
            else:
                result, is_zero = builder.fmul(*values), builder.fcmp_ordered("ord", *values)
            if function is slopes.chained:
                is_zero = builder.or_(is_zero, builder.fcmp_ordered("==", values[1], zero))
            return builder.select(builder.and_(builder.fcmp_unordered("uno", result, result), is_zero), zero, result)

        return common(common, common), emit

    def python(a: Any, b: Any) -> Any:
        x, y = _in_common(real, (a, b), force_float=True)
        return type(x)(function(x, y))

    return _named(function.__name__, definition, python)


@functools.cache
def power(float_power: Intrinsic, real: str, is_negated: bool) -> Intrinsic:
    """`a ** b`, by multiplication where the exponent is a small constant.

    A power of integers is an integer, unless the exponent is written with a minus sign, as in `2 ** -bits`.
    """

    def definition(typing: Any, a: Any, b: Any) -> Any:
        if not (_is_number(a) and _is_number(b)):
            return None
        common = _common(real, (a, b))
        if isinstance(b, types.IntegerLiteral) and abs(b.literal_value) <= 8:
            common = _common(real, (a,), b.literal_value < 0)
            return common(common, b), functools.partial(_multiply_out, b.literal_value)
        if isinstance(common, types.Float):
            return float_power.definition(typing, common, common)
        if is_negated:
            return _common(real, (), force_float=True)(types.float64, common), _exact_power
        signature, emit = binary(operator.pow, real).definition(typing, common, common)
        if isinstance(a, types.IntegerLiteral) and abs(a.literal_value) > 1:
            emit = functools.partial(_unless_fractional, a.literal_value, emit)
        return signature, emit

    def python(a: Any, b: Any) -> Any:
        x, y = _in_common(real, (a, b), is_negated or (type(b) is int and b < 0))
        return x**y if isinstance(x, _FLOATS) or y >= 0 else x ** (y & 1) * (abs(x) == 1)

    return _named("pow", definition, python)


def _exact_power(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    value = context.get_function(operator.pow, types.float64(*signature.args))(builder, values)
    return context.cast(builder, value, types.float64, signature.return_type)


def _unless_fractional(base: int, emit: Any, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Python gives a fraction for `10 ** n` with a negative n, where this would give 0."""
    with builder.if_then(builder.icmp_signed("<", values[1], values[1].type(0)), likely=False):
        message = f"the integer {base} is raised to a negative power; write it as {base}.0"
        context.call_conv.return_user_exc(builder, ValueError, (message,))
    return emit(context, builder, signature, values)


def _multiply_out(exponent: int, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    multiply = builder.fmul if isinstance(signature.return_type, types.Float) else builder.mul
    one = ir.Constant(values[0].type, 1)
    product = functools.reduce(multiply, [values[0]] * abs(exponent), one)
    return product if exponent >= 0 else builder.fdiv(one, product)


@functools.cache
def extreme(function: Callable[..., Any], real: str) -> Intrinsic:
    """Python's `max` or `min` of two numbers: the first, unless the second beats it."""

    def definition(typing: Any, a: Any, b: Any) -> Any:
        if not (_is_number(a) and _is_number(b)):
            return None
        common = _common(real, (a, b))

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            compare = builder.fcmp_ordered if isinstance(common, types.Float) else builder.icmp_signed
            first, second = values
            return builder.select(compare(">" if function is max else "<", second, first), second, first)

        return common(common, common), emit

    return _named(function.__name__, definition, lambda a, b: function(*_in_common(real, (a, b))))


@functools.cache
def to_real(real: str) -> Intrinsic:
    def definition(typing: Any, value: Any) -> Any:
        if not _is_number(value):
            return None
        common = _common(real, (value,), force_float=True)
        return common(common), lambda context, builder, _, values: values[0]

    return _named("float", definition, lambda value: _in_common(real, (value,), True)[0])


def _short(typing: Any, value: Any) -> Any:
    return types.int16(types.int16), lambda context, builder, _, values: values[0]


# Where paths join, Numba makes a float64 of a float32 and an int64, but a float32 of a float32 and an int16.
short = Intrinsic(_short, lambda value: value)


@functools.cache
def rounding(function: Callable[..., Any], name: str) -> Intrinsic:
    """`math.floor` and kin, giving a float for a float so that NaN and huge values survive.

    `name` is that of an LLVM intrinsic, or of a C function of doubles.
    """

    def definition(typing: Any, value: Any) -> Any:
        if not _is_number(value):
            return None
        value = types.unliteral(value)

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            if not isinstance(value, types.Float):
                return values[0]
            suffix = "f" if value.bitwidth == 32 else ""
            if name.startswith("llvm."):
                suffix = f".f{value.bitwidth}"
            kind = ir.FunctionType(values[0].type, [values[0].type])
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name + suffix), values)

        return value(value), emit

    return _named(
        function.__name__, definition, lambda x: _NUMPY_ROUNDINGS[function](x) if isinstance(x, _FLOATS) else x
    )
