"""Raw memory, atomics and calls, for the native half of the back end. Addresses are int64s."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from opsmith.runtime.compiler.intrinsics import Intrinsic, cgutils, intrinsic, ir, types
from opsmith.runtime.cpu.emitter import Emitter, Int
from opsmith.runtime.cpu.target import target

if TYPE_CHECKING:
    from llvmlite.ir import IRBuilder, Value
    from numba.core.base import BaseContext
    from numba.core.types import Type
    from numba.core.typing import Context, Signature


def as_pointer(builder: Any, address: Any, pointee: Any = None) -> Any:
    return builder.inttoptr(address, (pointee or ir.IntType(64)).as_pointer())


def resolve_reference(builder: Any, arguments: Any, frame: Any, index: int) -> Any:
    """The `index`th argument of a launch. Each is a pair of words, and stands for `frame[slot] + offset`."""

    def word(base: Any, position: Any) -> Any:
        return builder.load(builder.gep(as_pointer(builder, base), [position]))

    slot, offset = (word(arguments, ir.IntType(64)(2 * index + k)) for k in (0, 1))
    return builder.add(word(frame, slot), offset)


@intrinsic
def words(typing: Any, address: Any) -> Any:
    """The memory at an address, to index as int64s."""
    signature = types.CPointer(types.int64)(types.int64)
    return signature, lambda context, builder, _, values: as_pointer(builder, values[0])


@intrinsic
def load_byte(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(as_pointer(builder, values[0], ir.IntType(8)))

    return types.uint8(types.int64), emit


@intrinsic
def touch(typing: Context, start: Type, stop: Type) -> tuple[Signature, Callable[..., Value]]:
    """Write one byte in every 64 back as it is, which makes this core the owner of those cache lines."""

    def emit(context: BaseContext, builder: IRBuilder, _: Signature, values: Sequence[Value]) -> Value:
        with Emitter(builder).loop(Int(builder, values[0]), Int(builder, values[1]), 64) as address:
            byte = address.pointer(ir.IntType(8))
            builder.store_atomic(builder.load_atomic(byte, "monotonic", 1), byte, "monotonic", 1)  # or LLVM drops it
        return context.get_dummy_value()

    return types.void(types.int64, types.int64), emit


@intrinsic
def atomic_load(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load_atomic(as_pointer(builder, values[0]), "seq_cst", 8)

    return types.int64(types.int64), emit


def _read_modify_write(operation: str) -> Intrinsic:
    def definition(typing: Any, address: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return builder.atomic_rmw(operation, as_pointer(builder, values[0]), values[1], "seq_cst")

        return types.int64(types.int64, types.int64), emit

    return Intrinsic(definition)


atomic_add = _read_modify_write("add")
atomic_swap = _read_modify_write("xchg")


@intrinsic
def compare_and_swap(typing: Any, address: Any, old: Any, new: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        outcome = builder.cmpxchg(as_pointer(builder, values[0]), values[1], values[2], "seq_cst", "seq_cst")
        return builder.extract_value(outcome, 1)

    return types.boolean(types.int64, types.int64, types.int64), emit


@intrinsic
def pause(typing: Any) -> Any:
    """Tell the processor that this is a spin loop."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        if target().is_x86 or target().is_arm:
            name, hint = ("llvm.x86.sse2.pause", []) if target().is_x86 else ("llvm.aarch64.hint", [ir.IntType(32)(1)])
            kind = ir.FunctionType(ir.VoidType(), [value.type for value in hint])
            builder.call(cgutils.get_or_insert_function(builder.module, kind, name), hint)
        return context.get_dummy_value()

    return types.void(), emit


@intrinsic
def stack_words(typing: Any, count: Any) -> Any:
    """The address of a constant number of words in the caller's stack frame."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        memory = cgutils.alloca_once(builder, ir.ArrayType(ir.IntType(64), count.literal_value))
        return builder.ptrtoint(memory, ir.IntType(64))

    return types.int64(count), emit


def c_function(name: str, result: str = "word") -> Intrinsic:
    """A function of the C library or of CPython whose arguments are pointers or integers.

    `result` is "word", "int", "void", or "double", which comes back as its bits.
    """

    def definition(typing: Any, *arguments: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            word = ir.IntType(64)
            returns = {"word": word, "int": ir.IntType(32), "void": ir.VoidType(), "double": ir.DoubleType()}[result]
            given = cgutils.unpack_tuple(builder, values[0])
            kind = ir.FunctionType(returns, [word] * len(given))
            value = builder.call(cgutils.get_or_insert_function(builder.module, kind, name), given)
            if result == "int":
                return builder.sext(value, word)
            return word(0) if result == "void" else builder.bitcast(value, word)

        return types.int64(types.StarArgTuple.from_types([types.int64] * len(arguments))), emit

    return Intrinsic(definition)


@intrinsic
def call_c(typing: Any, address: Any, *arguments: Any) -> Any:
    """Call the C function at an address, with pointers or integers. The result means something if it is an `int`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        given, word = cgutils.unpack_tuple(builder, values[1]), ir.IntType(64)
        callee = as_pointer(builder, values[0], ir.FunctionType(ir.IntType(32), [word] * len(given)))
        return builder.sext(builder.call(callee, given), word)

    return types.int64(types.int64, types.StarArgTuple.from_types([types.int64] * len(arguments))), emit


def _call(context: Any, builder: Any, address: Any, arguments: Any) -> Any:
    given = cgutils.unpack_tuple(builder, arguments)
    kinds = [types.int64] * len(given)
    callee = as_pointer(builder, address, context.call_conv.get_function_type(types.void, kinds))
    return context.call_conv.call_function(builder, callee, types.void, kinds, given)[0]


@intrinsic
def call(typing: Any, address: Any, *arguments: Any) -> Any:
    """Call a native function. If it fails, so does the caller."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        status = _call(context, builder, *values)
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.void(types.int64, types.StarArgTuple.from_types([types.int64] * len(arguments))), emit


@intrinsic
def try_call(typing: Any, address: Any, *arguments: Any) -> Any:
    """Call a native function, and return its status (0 for success) and the address of its error record."""
    outcome = types.UniTuple(types.int64, 2)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        status, word = _call(context, builder, *values), ir.IntType(64)
        code = builder.select(status.is_ok, word(0), builder.sext(status.code, word))
        return context.make_tuple(builder, outcome, [code, builder.ptrtoint(status.excinfoptr, word)])

    return outcome(types.int64, types.StarArgTuple.from_types([types.int64] * len(arguments))), emit


malloc = c_function("malloc")
free = c_function("free", "void")
