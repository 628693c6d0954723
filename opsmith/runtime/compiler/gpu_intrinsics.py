"""Thread indices, barriers, shared memory and atomics: each as NVVM IR, and as Python for the simulator."""

from __future__ import annotations

import itertools
import sys
import threading
from typing import Any

import numpy as np

from opsmith.runtime.compiler.intrinsics import Intrinsic, cgutils, ir, types

MAX_THREADS = 256  # in a block, unless a kernel asks for another number
GLOBAL, SHARED = 1, 3  # NVVM's address spaces


class Simulated:
    """What the threads of the launch that is being simulated have in common."""

    cuda: Any = None  # the simulator's stand-in for the `cuda` module
    shared: dict[Any, Any] = {}  # noqa: RUF012
    atomics = threading.Lock()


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
_sites = itertools.count()


def _shared(typing: Any, size: Any, like: Any) -> Any:
    """`shared(size, like)`: an array in the block's shared memory, of a constant size and the type of a number."""
    if not isinstance(size, types.IntegerLiteral):
        return None
    kind = types.Array(types.unliteral(like), 1, "C")

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        element = context.get_data_type(kind.dtype)
        memory = ir.ArrayType(element, size.literal_value)
        variable = shared_variable(builder.module, f"opsmith_shared_{next(_sites)}", memory, "internal")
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
