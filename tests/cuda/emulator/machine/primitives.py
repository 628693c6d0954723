"""What the machine's Numba code stands on: its state, raw memory, and switching between threads."""

from llvmlite import ir
from numba import from_dtype, njit, types
from numba.extending import intrinsic

from tests.cuda.emulator.machine.state import STATE

NEW, READY, AT_SHUFFLE, AT_BARRIER, EXITED = range(5)  # a thread's status
EXPORTS = {}

switch = types.ExternalFunction("emulator.switch", types.void(types.int64, types.int64))
start = types.ExternalFunction("emulator.start", types.void(*[types.int64] * 4))
OPTIONS = {"error_model": "numpy", "_nrt": False}
helper = njit(forceinline=True, **OPTIONS)


def export(symbol, signature):
    """Compiled code calls the function by this name."""

    def register(function):
        EXPORTS[symbol] = function, signature
        return function

    return register


def _pointer_to(element):
    def cast(typing, address):
        def emit(context, builder, signature, values):
            return builder.inttoptr(values[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(types.int64), emit

    return intrinsic(cast)


words, raw_bytes = _pointer_to(types.int64), _pointer_to(types.uint8)


@intrinsic
def state(typing):
    """The record at the symbol `emulator.state`, whose address must not be compiled into cached code."""
    kind, name = from_dtype(STATE), "emulator.state"

    def emit(context, builder, *_):
        variable = builder.module.globals.get(name) or ir.GlobalVariable(builder.module, ir.IntType(8), name)
        return builder.bitcast(variable, context.get_value_type(kind))

    return kind(), emit


@helper
def suspend(status, site):
    s = state()
    thread = s.thread_states[s.thread]
    thread.status, thread.site = status, site
    switch(thread.context.ctypes.data, s.scheduler.ctypes.data)
