"""Vectors of LANES numbers as values in a `@kernel`, for loops that the compiler would vectorise badly by itself.

A short or ragged row costs one masked step here, not a scalar loop. Vectors take `+ - * /` with each other and with
numbers, which adopt the vector's type. Positions are flat, and nothing checks them.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from opsmith.runtime.compiler.intrinsics import cgutils, intrinsic, ir, numba, types
from opsmith.runtime.cpu.vector_math import coefficients

LANES = 16  # LLVM splits a vector into as many registers as the processor needs
_ARITHMETIC = {operator.add: "fadd", operator.sub: "fsub", operator.mul: "fmul", operator.truediv: "fdiv"}
# log(2) as a short part and the rest
_LN2_SINGLE = 0.693115234375, 3.1946184945309415e-05
_LN2_DOUBLE = 0.6931471806019545, -4.2009150726810846e-11


@functools.cache
def _lanes_type() -> Any:
    """Teach Numba the type. That waits until a kernel is compiled, so that a warm start never imports Numba."""
    extending = numba.extending

    class Lanes(types.Type):  # type: ignore[misc]
        def __init__(self, dtype: Any) -> None:
            self.dtype = dtype
            super().__init__(f"lanes({dtype})")

    @extending.register_model(Lanes)
    class Model(extending.models.PrimitiveModel):  # type: ignore[misc, name-defined]
        def __init__(self, manager: Any, kind: Any) -> None:
            super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))

    def result(a: Any, b: Any) -> Any:
        kinds = {kind for kind in (a, b) if not isinstance(kind, types.Number)}
        kind = kinds.pop() if len(kinds) == 1 else None
        return kind if isinstance(kind, Lanes) and isinstance(kind.dtype, types.Float) else None

    def emit(instruction: str, context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        return getattr(builder, instruction)(*(_as(context, builder, *pair, signature.return_type) for pair in pairs))

    for function, instruction in _ARITHMETIC.items():
        extending.type_callable(function)(lambda context: result)
        for operands in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
            extending.lower_builtin(function, *operands)(functools.partial(emit, instruction))
    numba.core.registry.cpu_target.typing_context.refresh()
    numba.core.registry.cpu_target.target_context.refresh()
    return Lanes


def _inline(builder: Any) -> None:
    """A helper that works on vectors is always inlined: the call would cost more than a short row does."""
    builder.function.attributes.add("alwaysinline")


def _splat(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, LANES), None)
    return _pick(builder, builder.insert_element(empty, value, ir.IntType(32)(0)), [0] * LANES)


def _pick(builder: Any, vector: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes)))


def _first(builder: Any, count: Any) -> Any:
    counts = _splat(builder, builder.trunc(count, ir.IntType(32)))
    return builder.icmp_signed(">", counts, counts.type(list(range(LANES))))


def _as(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """A number, a vector of either float type, or one of narrower integers, as the vector type `target`."""
    if isinstance(source, types.Number):
        return _splat(builder, context.cast(builder, value, source, target.dtype))
    if source == target:
        return value
    convert = {types.float32: builder.fpext, types.float64: builder.fptrunc}.get(source.dtype, builder.sext)
    return convert(value, context.get_value_type(target))


def _call(builder: Any, name: str, vector: Any, result: Any, *args: Any) -> Any:
    """Call the LLVM intrinsic `name`, with the name of the type `vector` put in for {}."""
    name = "llvm." + name.format(f"v{LANES}{vector.element.intrinsic_name}")
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _data(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    return context.make_array(kind)(context, builder, array).data if isinstance(kind, types.Array) else array


def _access(context: Any, builder: Any, signature: Any, args: Any, whole: Callable[..., Any], part: Any) -> None:
    """Emit `whole(address)` where all lanes count, and `part(address, alignment, mask)` where only some do."""
    _inline(builder)
    array = signature.args[0]
    data = _data(context, builder, array, args[0])
    start, count = (context.cast(builder, args[i], signature.args[i], types.int64) for i in (1, 2))
    address = builder.bitcast(
        builder.gep(data, [start]), context.get_value_type(_lanes_type()(array.dtype)).as_pointer()
    )
    with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES)), likely=True) as (full, ragged):
        with full:
            whole(address)
        with ragged:
            part(address, ir.IntType(32)(1), _first(builder, count))


@intrinsic
def load(typing: Any, array: Any, start: Any, count: Any, fill: Any) -> Any:
    """The elements from `start` on. Lanes from `count` on are not read, and hold `fill`."""
    result = _lanes_type()(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, spare = context.get_value_type(result), _as(context, builder, args[3], fill, result)
        slot = cgutils.alloca_once(builder, vector)

        def part(*place: Any) -> None:
            builder.store(_call(builder, "masked.load.{}.p0", vector, vector, *place, spare), slot)

        _access(context, builder, signature, args, lambda at: builder.store(builder.load(at, align=1), slot), part)
        return builder.load(slot)

    return result(array, start, count, fill), emit


@intrinsic
def store(typing: Any, array: Any, start: Any, count: Any, values: Any) -> Any:
    """Write the first `count` lanes from `start` on, in the array's type."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _as(context, builder, args[3], values, _lanes_type()(array.dtype))

        def part(*place: Any) -> None:
            _call(builder, "masked.store.{}.p0", vector.type, ir.VoidType(), vector, *place)

        _access(context, builder, signature, args, lambda at: builder.store(vector, at, align=1), part)
        return context.get_dummy_value()

    return types.none(array, start, count, values), emit


@intrinsic
def prefetch(typing: Any, array: Any, start: Any) -> Any:
    """Ask for the cache line of an element that is read soon. It may lie outside the array."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address, word = builder.gep(_data(context, builder, array, args[0]), [args[1]]), ir.IntType(32)
        operands = builder.bitcast(address, cgutils.voidptr_t), word(0), word(3), word(1)  # to read, to keep, data
        _call(builder, "prefetch.p0", ir.VectorType(word, LANES), ir.VoidType(), *operands)
        return context.get_dummy_value()

    return types.none(array, types.int64), emit


@intrinsic
def pad(typing: Any, values: Any, count: Any) -> Any:
    """The vector with zeros from lane `count` on."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        most = args[1].type(LANES)
        mask = _first(builder, builder.select(builder.icmp_signed("<", args[1], most), args[1], most))
        return builder.select(mask, args[0], args[0].type(None))

    return values(values, types.int64), emit


@intrinsic
def typed_like(typing: Any, workspace: Any, values: Any) -> Any:
    """The workspace as memory for vectors like `values`."""
    result = types.CPointer(values.dtype)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.bitcast(_data(context, builder, workspace, args[0]), context.get_value_type(result))

    return result(workspace, values), emit


@intrinsic
def widen(typing: Any, values: Any) -> Any:
    """The vector in float64."""
    result = _lanes_type()(types.float64)
    return result(values), lambda context, builder, _, args: _as(context, builder, args[0], values, result)


@intrinsic
def neutral(typing: Any, how: Any, array: Any) -> Any:
    """The vector that a reduction of `array` starts from. Floats are added and multiplied in float64."""
    if not isinstance(how, types.StringLiteral):
        return None
    name, dtype = how.literal_value, array.dtype
    is_float = isinstance(dtype, types.Float)
    lowest, highest = (-math.inf, math.inf) if is_float else (dtype.minval, dtype.maxval)
    value = {"sum": 0, "prod": 1, "min": highest}.get(name, lowest)
    result = _lanes_type()(types.float64 if is_float and name in ("sum", "prod") else dtype)
    return result(how, array), lambda context, *_: context.get_value_type(result)([value] * LANES)


def _combine(builder: Any, how: str, a: Any, b: Any, *, keep_nan: bool = True) -> Any:
    _inline(builder)
    is_integer = isinstance(a.type.element, ir.IntType)
    if how in ("sum", "prod"):
        return getattr(builder, ("" if is_integer else "f") + ("add" if how == "sum" else "mul"))(a, b)
    compare = builder.icmp_signed if is_integer else builder.fcmp_ordered
    best = builder.select(compare("<" if how == "min" else ">", b, a), b, a)
    if is_integer or how == "peak" or not keep_nan:
        return best
    return builder.select(builder.fcmp_unordered("uno", b, b), b, best)


@intrinsic
def combine(typing: Any, how: Any, total: Any, values: Any) -> Any:
    """Lane by lane, the "sum", "prod", "min" or "max", in the type of `total`. "peak" is a max that may skip NaN."""
    if not isinstance(how, types.StringLiteral):
        return None

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _combine(builder, how.literal_value, args[1], _as(context, builder, args[2], values, total))

    return total(how, total, values), emit


@intrinsic
def arg_start(typing: Any, values: Any) -> Any:
    """The starting state of an argmax in each lane: the values, and int32 positions that are all 0."""
    result = types.Tuple([values, _lanes_type()(types.int32)])

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return context.make_tuple(builder, result, [args[0], context.get_value_type(result[1])(None)])

    return result(values), emit


@intrinsic
def arg_update(typing: Any, how: Any, leaders: Any, values: Any, position: Any) -> Any:
    """The leaders for the "max" or "min", after `values` at this position. NaN wins, and of equals the earlier."""
    if not isinstance(how, types.StringLiteral):
        return None

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        (best, where), order = cgutils.unpack_tuple(builder, args[1]), ">" if how.literal_value == "max" else "<"
        if isinstance(values.dtype, types.Float):
            wins = builder.and_(builder.fcmp_unordered(order, args[2], best), builder.fcmp_ordered("ord", best, best))
        else:
            wins = (builder.icmp_signed if values.dtype.signed else builder.icmp_unsigned)(order, args[2], best)
        pairs = (args[2], best), (_splat(builder, args[3]), where)
        return context.make_tuple(builder, leaders, [builder.select(wins, *pair) for pair in pairs])

    return leaders(how, leaders, values, types.int32), emit


@intrinsic
def fold(typing: Any, how: Any, values: Any) -> Any:
    """All lanes combined into one number."""
    if not isinstance(how, types.StringLiteral):
        return None

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        name, vector = how.literal_value, args[1]
        keeps_nan = name in ("max", "min") and isinstance(values.dtype, types.Float)
        while (half := vector.type.count // 2) > 0:
            halves = _pick(builder, vector, range(half)), _pick(builder, vector, range(half, 2 * half))
            vector = _combine(builder, name, *halves, keep_nan=False)
        result = builder.extract_element(vector, ir.IntType(32)(0))
        if not keeps_nan:
            return result
        nans = builder.bitcast(builder.fcmp_unordered("uno", args[1], args[1]), ir.IntType(LANES))
        return builder.select(cgutils.is_null(builder, nans), result, result.type(math.nan))

    return values.dtype(how, values), emit


@intrinsic
def exp_nonpositive(typing: Any, values: Any) -> Any:
    """`exp` of numbers that are not positive, which needs half the steps. What would be subnormal is zero."""
    is_single = values.dtype == types.float32
    places, bias = (23, 127) if is_single else (52, 1023)
    series = (1, 1, *(coefficients.EXP_SINGLE if is_single else coefficients.EXPM1_DOUBLE))

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector, bits = args[0].type, ir.VectorType(ir.IntType(values.dtype.bitwidth), LANES)

        def number(value: float) -> Any:
            return vector([value] * LANES)

        def mul_add(*operands: Any) -> Any:
            return _call(builder, "fmuladd.{}", vector, vector, *operands)

        # x = k ln 2 + rest. Adding `rounder` leaves k's exponent field in the low bits, which is zero at the floor.
        floor, rounder = number(-bias * math.log(2)), number(1.5 * 2.0**places + bias)
        rest = _combine(builder, "peak", args[0], floor)
        rounded = mul_add(rest, number(1 / math.log(2)), rounder)
        for part in _LN2_SINGLE if is_single else _LN2_DOUBLE:
            rest = mul_add(builder.fsub(rounded, rounder), number(-part), rest)
        total = number(series[-1])
        for coefficient in reversed(series[:-1]):
            total = mul_add(total, rest, number(coefficient))
        scale = builder.shl(builder.bitcast(rounded, bits), bits([places] * LANES))
        return builder.fmul(total, builder.bitcast(scale, vector))

    return values(values), emit
