"""Unsigned arithmetic as NumPy 2 does it, for a kernel that names an unsigned type or takes uint8.

Numba makes a signed integer or a float of an unsigned and a signed one, and widens narrow types. Here a signed
operand is like Python's int: it takes the unsigned operand's type, and the result wraps at that type's width.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from opsmith.runtime.compiler.intrinsics import Intrinsic, numba, types

Operation = Callable[[Any, Any], Any]
MARK = "__unsigned__"  # a global of each function that was translated to these rules
COMPARISONS: dict[Operation, str] = {
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
}
# These give the same bits for a negative operand as for the unsigned number that it wraps to.
_MODULAR: dict[Operation, str] = {
    operator.add: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.and_: "and_",
    operator.or_: "or_",
    operator.xor: "xor",
}
_DIVISIONS: dict[Operation, str] = {operator.floordiv: "udiv", operator.mod: "urem"}
_SHIFTS: dict[Operation, str] = {operator.lshift: "shl", operator.rshift: "lshr"}
_INTEGERS = (int, np.integer, np.bool_)


def names_in(value: object) -> set[str]:
    """The unsigned types that a constant stands for, or holds numbers of."""
    if isinstance(value, (tuple, list)):
        return {name for item in value for name in names_in(item)}
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.dtype
    if isinstance(value, type) and issubclass(value, np.unsignedinteger):
        value = value.__name__
    is_spelt = isinstance(value, (str, np.dtype)) or type(value).__module__.startswith("numba.core.types")
    return {str(value)} if is_spelt and str(value).startswith("uint") else set()


def refuse_float_joins(dispatcher: Any, seen: set[int]) -> None:
    """Look through a compiled function and its helpers for a uint64 that Numba has made a float where paths join."""
    seen.add(id(dispatcher))
    if not dispatcher.py_func.__globals__.get(MARK):
        return
    for result in dispatcher.overloads.values():
        kinds, blocks = result.type_annotation.typemap, result.type_annotation.blocks.values()
        for step in (step for block in blocks for step in block.find_insts(numba.core.ir.Assign)):
            source = step.value.value if getattr(step.value, "op", None) == "cast" else step.value
            is_variable = isinstance(source, numba.core.ir.Var)
            if is_variable and kinds[source.name] == types.uint64 and kinds[step.target.name] == types.float64:
                problem = "a value is uint64 on one path and not on another; convert it, as in numpy.uint64(0)"
                raise numba.TypingError(problem, source.loc)
    for value in dispatcher.py_func.__globals__.values():
        if isinstance(value, type(dispatcher)) and id(value) not in seen:
            refuse_float_joins(value, seen)


def _is_unsigned(kind: Any) -> bool:
    return isinstance(kind, types.Integer) and not kind.signed


def _as_compiled(value: object) -> object:
    return np.uint64(value) if type(value) is int and value >= 2**63 else value


def _common(operands: tuple[Any, ...]) -> Any:
    """The widest unsigned type among integers, or None."""
    if not all(isinstance(kind, (types.Integer, types.Boolean)) for kind in operands):
        return None
    return max((types.unliteral(k) for k in operands if _is_unsigned(k)), key=lambda k: k.bitwidth, default=None)


def _is_less(builder: Any, kinds: Any, values: Any) -> Any:
    """Whether the first of two 64-bit integers is below the second, whatever their signs."""
    is_less = builder.icmp_unsigned("<", *values)
    for position, (kind, value) in enumerate(zip(kinds, values, strict=True)):
        if kind.signed:
            is_less = builder.select(
                builder.icmp_signed("<", value, value.type(0)), is_less.type(not position), is_less
            )
    return is_less


def _compare(sign: str, builder: Any, kinds: Any, values: Any) -> Any:
    less, more = _is_less(builder, kinds, values), _is_less(builder, kinds[::-1], values[::-1])
    found = less if sign in ("<", ">=") else more if sign in (">", "<=") else builder.or_(less, more)
    return builder.not_(found) if sign in (">=", "<=", "==") else found


def _overflow(common: object) -> str:
    return f"an integer that is combined with a {common} is out of that type's range"


def _require_in_range(context: Any, builder: Any, common: Any, value: Any, unless: Any = None) -> None:
    is_outside = builder.icmp_unsigned(">", value, value.type(min(common.maxval, types.int64.maxval)))
    with builder.if_then(is_outside if unless is None else builder.and_(is_outside, builder.not_(unless)), False):
        context.call_conv.return_user_exc(builder, OverflowError, (_overflow(common),))


def _wraps(function: Operation, common: Any) -> bool:
    """Whether a negative operand is taken as the unsigned number that it wraps to."""
    return function in _MODULAR and common.bitwidth == 64


def _compute(function: Operation, common: Any, context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    """Works in 64 bits, and LLVM narrows what it can."""
    (a, b), word = values, values[0].type
    require_in_range = functools.partial(_require_in_range, context, builder, common)
    if function in (max, min):
        is_second = _compare("<" if function is max else ">", builder, kinds, values)
        result = builder.select(is_second, b, a)
        require_in_range(result, builder.select(is_second, *(is_second.type(not k.signed) for k in kinds[::-1])))
        return result
    for kind, value in zip(kinds, values, strict=True):
        if kind.signed and not _wraps(function, common):
            require_in_range(value)
    if function in _MODULAR:
        return getattr(builder, _MODULAR[function])(a, b)
    if function in _SHIFTS:
        is_inside = builder.icmp_unsigned("<", b, word(common.bitwidth))
        return builder.select(is_inside, getattr(builder, _SHIFTS[function])(a, b), word(0))
    if function in _DIVISIONS:
        is_zero = builder.icmp_unsigned("==", b, word(0))
        result = getattr(builder, _DIVISIONS[function])(a, builder.select(is_zero, word(1), b))
        return builder.select(is_zero, word(0), result)
    result = word(1)
    for bit in range(common.bitwidth):  # a power, by squaring
        is_set = builder.trunc(builder.lshr(b, word(bit)), context.get_value_type(types.boolean))
        result, a = builder.select(is_set, builder.mul(result, a), result), builder.mul(a, a)
    return result


def _as_numba_does(function: Callable[..., Any], typing: Any, operands: tuple[Any, ...]) -> Any:
    callee = typing.resolve_value_type(function)
    found = typing.resolve_function_type(callee, tuple(map(types.unliteral, operands)), {})
    if found is None:
        return None
    return found.return_type(*found.args), lambda context, builder, _, v: context.get_function(callee, found)(
        builder, v
    )


def _is_unsigned_array(kind: Any) -> bool:
    """An array of uint8 is left to Numba, which widens it, as the elements of a uint8 tensor are."""
    return isinstance(kind, types.Array) and _is_unsigned(kind.dtype) and kind.dtype.bitwidth > 8


def _with_array(function: Operation, on_arrays: Operation, typing: Any, operands: tuple[Any, Any]) -> Any:
    """An unsigned array and a signed number, which is converted to the array's type first."""
    at = 0 if _is_unsigned_array(operands[1]) else 1
    common = operands[1 - at].dtype
    signature, emit_converted = _as_numba_does(on_arrays, typing, (*operands[:at], common, *operands[at + 1 :]))

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        values = list(values)
        if not _wraps(function, common):
            _require_in_range(context, builder, common, values[at])
        values[at] = context.cast(builder, values[at], types.int64, common)
        return emit_converted(context, builder, signature, values)

    return signature.return_type(*operands[:at], types.int64, *operands[at + 1 :]), emit


@functools.cache
def binary(function: Operation, otherwise: Operation) -> Intrinsic:
    """`function` if the operands are integers and one is unsigned, and else `otherwise`."""

    def definition(typing: Any, a: Any, b: Any) -> Any:
        has_signed = any(isinstance(kind, types.Integer) and kind.signed for kind in (a, b))
        if has_signed and any(map(_is_unsigned_array, (a, b))) and function not in (*COMPARISONS, max, min):
            return _with_array(function, function if isinstance(otherwise, Intrinsic) else otherwise, typing, (a, b))
        if (common := _common((a, b))) is None:
            if isinstance(otherwise, Intrinsic):
                return otherwise.definition(typing, a, b)
            return _as_numba_does(otherwise, typing, (a, b))
        kinds = [types.uint64 if _is_unsigned(kind) else types.int64 for kind in (a, b)]

        # Numba keeps one `emit` for each pair of operand types, so the result's type must come from the signature.
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            if function in COMPARISONS:
                return _compare(COMPARISONS[function], builder, kinds, values)
            result = _compute(function, signature.return_type, context, builder, kinds, values)
            return context.cast(builder, result, types.uint64, signature.return_type)

        return (types.boolean if function in COMPARISONS else common)(*kinds), emit

    def python(a: Any, b: Any) -> Any:
        a, b = map(_as_compiled, (a, b))
        unsigned = [x.dtype for x in (a, b) if isinstance(x, np.unsignedinteger)]
        if not (unsigned and isinstance(a, _INTEGERS) and isinstance(b, _INTEGERS)):
            return otherwise(a, b)
        common = np.result_type(*unsigned).type
        if function in COMPARISONS:
            return function(int(a), int(b))
        if function in _MODULAR and common is np.uint64:
            return common(function(int(a), int(b)) % 2**64)
        return common(function(int(a), int(b))) if function in (max, min) else function(common(int(a)), common(int(b)))

    definition.__name__ = function.__name__
    return Intrinsic(definition, python)


@functools.cache
def unary(function: Callable[[Any], Any]) -> Intrinsic:
    """`-a` or `~a`."""

    def definition(typing: Any, a: Any) -> Any:
        if (common := _common((a,))) is None:
            return _as_numba_does(function, typing, (a,))
        return common(common), lambda _, builder, __, v: (builder.neg if function is operator.neg else builder.not_)(*v)

    definition.__name__ = function.__name__
    return Intrinsic(definition, function)


@functools.cache
def signed(bits: int) -> Intrinsic:
    """Makes a signed integer of an unsigned one of at most `bits` bits, and leaves any other value as it is."""
    name = "int16" if bits == 8 else "int64"  # an int16 does not widen a float32 that it meets

    def definition(typing: Any, value: Any) -> Any:
        kind = getattr(types, name) if _is_unsigned(value) and value.bitwidth <= bits else types.unliteral(value)

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            if context.enable_nrt:
                context.nrt.incref(builder, kind, values[0])
            return values[0]

        return kind(kind), emit

    def python(value: Any) -> Any:
        value = _as_compiled(value)
        return value.astype(name) if isinstance(value, np.unsignedinteger) and 8 * value.itemsize <= bits else value

    return Intrinsic(definition, python)
