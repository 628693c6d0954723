"""How an exception leaves a kernel: as a status and a record, which Python turns back into an exception."""

from __future__ import annotations

import ctypes
import pickle
import pkgutil
import struct
from typing import Any

from opsmith.runtime.compiler.intrinsics import cgutils, intrinsic, ir, types

NUMBA_ERROR = 1  # the record is Numba's: a pickle of the exception, compiled into the kernel
OWN_ERROR = 2  # the record is ours, from malloc: a format string, a count, then (is_float, bits) pairs
OUT_OF_MEMORY = 3


@intrinsic
def fail(typing: Any, text: Any, values: Any) -> Any:
    """Return from the kernel with an error. `text` is an exception's `module:name` and a format string."""
    if not all(isinstance(value, (types.Number, types.Boolean)) for value in values):
        raise TypeError("an exception's message can show only numbers")

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        word = ir.IntType(64)
        message = context.insert_const_bytes(builder.module, text.literal_value.encode() + b"\0")
        fields = [builder.ptrtoint(message, word), word(len(values))]
        for kind, value in zip(values, cgutils.unpack_tuple(builder, given[1], len(values)), strict=True):
            is_float = isinstance(kind, types.Float)
            wide = context.cast(builder, value, kind, types.float64 if is_float else types.int64)
            fields += [word(int(is_float)), builder.bitcast(wide, word)]
        allocate = cgutils.get_or_insert_function(builder.module, ir.FunctionType(word, [word]), "malloc")
        record = builder.inttoptr(builder.call(allocate, [word(8 * len(fields))]), word.as_pointer())
        for index, value in enumerate(fields):
            builder.store(value, builder.gep(record, [word(index)]))
        slot = builder.function.args[1]
        builder.store(builder.bitcast(record, slot.type.pointee), slot)
        builder.ret(ir.IntType(32)(OWN_ERROR))
        builder.position_at_end(builder.append_basic_block("after_failure"))
        return context.get_dummy_value()

    return types.void(text, values), emit


def as_exception(op_name: str, status: int, record: int) -> BaseException:
    kind: type[BaseException] = MemoryError if status == OUT_OF_MEMORY else RuntimeError
    message = "out of memory" if status == OUT_OF_MEMORY else "the kernel failed; call it as plain Python to see where"
    if status == OWN_ERROR:
        text, count = struct.unpack("qq", ctypes.string_at(record, 16))
        pairs = struct.iter_unpack("q8s", ctypes.string_at(record + 16, 16 * count))
        values = [struct.unpack("d" if is_float else "q", bits)[0] for is_float, bits in pairs]
        name, _, template = ctypes.string_at(text).decode().partition(" ")
        kind, message = pkgutil.resolve_name(name), template.format(*values)
        ctypes.CDLL(None).free(ctypes.c_void_p(record))
    elif status == NUMBA_ERROR:
        address, length = struct.unpack("qi", ctypes.string_at(record, 12))
        raised, arguments, _ = pickle.loads(ctypes.string_at(address, length))
        kind = raised or kind
        message = " ".join(str(a) for a in arguments or () if isinstance(a, (str, int, float))) or message
    return kind(f"{op_name}: {message}" if op_name else message)
