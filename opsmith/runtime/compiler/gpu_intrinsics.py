"""Thread indices, barriers, shuffles, shared memory and atomics: each as NVVM IR, and as Python for the simulator."""

from __future__ import annotations

import sys
import threading
from typing import Any

import numpy as np

from opsmith.runtime.compiler.intrinsics import Intrinsic, cgutils, ir, types

MAX_THREADS = 256  # in a block, unless a kernel asks for another number
WARP = 32  # threads
GLOBAL, SHARED = 1, 3  # NVVM's address spaces


class Simulated:
    """What the threads of the launch that is being simulated have in common."""

    cuda: Any = None  # the simulator's stand-in for the `cuda` module
    shared: dict[Any, Any] = {}  # noqa: RUF012
    atomics = threading.Lock()
    shuffling = threading.Condition()
    offered: dict[tuple[int, int], list[object]] = {}  # noqa: RUF012 - to shuffles so far, by block and thread
    exited: set[tuple[int, int]] = set()  # noqa: RUF012


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def assembly(builder: Any, text: str, constraints: str, result: Any, *values: Any, effect: bool = False) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(ir.InlineAsm(kind, text, constraints + ",~{memory}" * effect, side_effect=effect), values)


def make_array(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any]) -> Any:
    """A C-contiguous Numba array on `data`, a pointer into any address space."""
    array, element = context.make_array(kind)(context, builder), context.get_data_type(kind.dtype)
    step = itemsize = ir.IntType(64)(context.get_abi_sizeof(element))
    strides: list[Any] = []
    for size in reversed(shape):
        strides.insert(0, step)
        step = builder.mul(step, size)
    data = builder.addrspacecast(data, element.as_pointer())
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=itemsize, meminfo=None)
    return array._getvalue()


def shared_variable(module: Any, name: str, kind: Any, linkage: str) -> Any:
    if name not in module.globals:
        variable = ir.GlobalVariable(module, kind, name, addrspace=SHARED)
        variable.linkage, variable.initializer, variable.align = linkage, ir.Constant(kind, ir.Undefined), 8
    return module.globals[name]


def _register(name: str, attribute: str) -> Intrinsic:
    def read(typing: Any) -> Any:
        def emit(context: Any, builder: Any, *_: Any) -> Any:
            return builder.zext(call(builder, f"llvm.nvvm.read.ptx.sreg.{name}.x", ir.IntType(32)), ir.IntType(64))

        return types.int64(), emit

    return Intrinsic(read, lambda: int(getattr(Simulated.cuda, attribute).x))


thread_index, thread_count = _register("tid", "threadIdx"), _register("ntid", "blockDim")
block_index, block_count = _register("ctaid", "blockIdx"), _register("nctaid", "gridDim")


def grid_range(start: int, stop: int, step: int) -> range:
    """What `prange` means on a GPU: this thread's share among all the threads of the grid."""
    own, total = block_index() * thread_count() + thread_index(), block_count() * thread_count()
    return range(start + own * step, stop, total * step)


def _syncthreads(typing: Any) -> Any:
    def emit(context: Any, builder: Any, *_: Any) -> Any:
        call(builder, "llvm.nvvm.barrier0", ir.VoidType())
        return context.get_dummy_value()

    return types.void(), emit


def _fence(typing: Any) -> Any:
    def emit(context: Any, builder: Any, *_: Any) -> Any:
        call(builder, "llvm.nvvm.membar.gl", ir.VoidType())
        return context.get_dummy_value()

    return types.void(), emit


syncthreads = Intrinsic(_syncthreads, lambda: Simulated.cuda.syncthreads())
fence = Intrinsic(_fence, lambda: None)


def _shuffle(typing: Any, value: Any, lane: Any) -> Any:
    """`shuffle(value, lane)`: the number that another thread of this warp passes. All of the warp must make the call.

    The lane is taken modulo 32. One beyond the end of the block gives an undefined number.
    """
    kind = types.unliteral(value)
    if not isinstance(kind, (types.Integer, types.Float, types.Boolean)) or not isinstance(lane, types.Integer):
        return None

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        word, bits = ir.IntType(32), ir.IntType(getattr(kind, "bitwidth", 1))
        pair, wide = ir.LiteralStructType([word, ir.IntType(1)]), ir.IntType(max(bits.width, 32))
        every_lane, by_index, last_lane = word(-1), word(0), word(WARP - 1)
        sent, received = builder.zext(builder.bitcast(values[0], bits), wide), wide(0)
        for shift in map(wide, range(0, wide.width, 32)):  # the instruction moves 32 bits
            part = builder.trunc(builder.lshr(sent, shift), word)
            found = call(builder, "llvm.nvvm.shfl.sync.i32", pair, every_lane, by_index, part, values[1], last_lane)
            received = builder.or_(received, builder.shl(builder.zext(builder.extract_value(found, 0), wide), shift))
        return builder.bitcast(builder.trunc(received, bits), values[0].type)

    return kind(kind, types.int32), emit


def _simulated_shuffle(value: object, lane: int) -> object:
    block, own = block_index(), thread_index()
    source = block, own - own % WARP + int(lane) % WARP
    with Simulated.shuffling:
        sent, received = (Simulated.offered.setdefault(thread, []) for thread in ((block, own), source))
        sent.append(value)
        Simulated.shuffling.notify_all()
        if source[1] < thread_count():
            Simulated.shuffling.wait_for(lambda: len(received) >= len(sent) or source in Simulated.exited)
        return received[len(sent) - 1] if len(received) >= len(sent) else value


shuffle = Intrinsic(_shuffle, _simulated_shuffle)


def _shared(typing: Any, size: Any, like: Any) -> Any:
    """`shared(size, like)`: an array in the block's shared memory, of a constant size and the type of a number."""
    if not isinstance(size, types.IntegerLiteral):
        return None
    kind = types.Array(types.unliteral(like), 1, "C")

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        element = context.get_data_type(kind.dtype)
        memory = ir.ArrayType(element, size.literal_value)
        variable = shared_variable(builder.module, builder.module.get_unique_name("opsmith_shared"), memory, "internal")
        data = builder.bitcast(variable, element.as_pointer(SHARED))
        return make_array(context, builder, kind, data, [ir.IntType(64)(size.literal_value)])

    return kind(size, like), emit


def _simulated_shared(size: int, like: Any) -> Any:
    caller, dtype = sys._getframe(1), np.asarray(like).dtype
    junk = np.frombuffer(bytearray(b"\xff" * size * dtype.itemsize), dtype)  # NaN or -1, so that reading it shows
    return Simulated.shared.setdefault((block_index(), caller.f_code, caller.f_lasti, dtype), junk)


shared = Intrinsic(_shared, _simulated_shared)


def _atomic(operation: str, combine: Any) -> Intrinsic:
    def atomic(typing: Any, array: Any, index: Any, value: Any) -> Any:
        """Update one element of a contiguous array, by its flat index, and return what it held."""
        is_float = isinstance(array.dtype, types.Float)
        if array.layout != "C" or array.dtype.bitwidth < 32 or (is_float and operation != "add"):
            return None

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            place = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
            if not is_float:
                return builder.atomic_rmw(operation, place, values[2], "monotonic")
            bits, register = array.dtype.bitwidth, "f" if array.dtype.bitwidth == 32 else "d"
            text, address = f"atom.add.f{bits} $0, [$1], $2;", builder.ptrtoint(place, ir.IntType(64))
            return assembly(builder, text, f"={register},l,{register}", values[2].type, address, values[2], effect=True)

        return array.dtype(array, types.int64, array.dtype), emit

    def simulated(array: Any, index: int, value: Any) -> Any:
        if index < 0:
            raise IndexError(f"an atomic update at the index {index}")
        with Simulated.atomics:
            old = array.flat[index]
            array.flat[index] = combine(old, value)
        return old

    return Intrinsic(atomic, simulated)


atomic_add, atomic_max = _atomic("add", lambda a, b: a + b), _atomic("max", max)
