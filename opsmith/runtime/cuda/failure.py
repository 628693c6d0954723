"""How an exception leaves a kernel: as a record in device memory, which the host finds when it next reads a value.

While the record is set every kernel returns at once, so nothing goes on to use what the failed one left unwritten.
The failing thread also sets an alarm in the host's memory, for callers that never read a value through opsmith.
"""

from __future__ import annotations

import ctypes
import pkgutil
import struct
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from opsmith.runtime.compiler.gpu_intrinsics import Simulated, shared_variable
from opsmith.runtime.compiler.intrinsics import Intrinsic, cgutils, ir, types
from opsmith.runtime.cuda.memory import pointer_to

MAX_VALUES = 6
RECORD_WORDS = 2 + 2 * MAX_VALUES  # the message's number, the op's, and then (is_float, bits) for each value
ALARM = RECORD_WORDS  # the word after the record holds the alarm's address
ALL_CLEAR = ALARM + 1  # always zero: what a launch that must not be skipped sees in place of the record
STATUS, OP_NUMBER, HEADER_WORDS = 0, 1, 2  # every launch's table starts with the record's address and the op's number
UNEXPLAINED = "builtins:RuntimeError the kernel raised an exception; run it in the simulator to see where"

messages: dict[int, str] = {}
_op_names: dict[str, int] = {}


def message_number(text: str) -> int:
    """The same in every process, since it is compiled into cached code."""
    number = zlib.crc32(text.encode()) >> 1 | 1 << 30
    messages[number] = text
    return number


def op_number(name: str) -> int:
    return _op_names.setdefault(name, len(_op_names))


def launch_table(builder: Any) -> Any:
    """Where each thread notes its launch's table, so that a helper function can fail without being handed it."""
    return shared_variable(builder.module, "opsmith_table", ir.IntType(64), "linkonce_odr")


def emit_record(builder: Any, text: str, fields: Sequence[Any]) -> None:
    word, table = ir.IntType(64), builder.load(launch_table(builder))
    record, op = (builder.load(pointer_to(builder, table, word, 8 * at)) for at in (STATUS, OP_NUMBER))
    claim = builder.cmpxchg(pointer_to(builder, record, word), word(0), word(message_number(text)), "monotonic")
    with builder.if_then(builder.extract_value(claim, 1)):
        for at, value in enumerate([op, *fields], 1):
            builder.store(value, pointer_to(builder, record, word, 8 * at))
        builder.store(word(1), pointer_to(builder, builder.load(pointer_to(builder, record, word, 8 * ALARM)), word))


def _fail(typing: Any, text: Any, values: Any) -> Any:
    """Record an error, unless one is recorded. `text` is an exception's `module:name` and a format string."""
    if len(values) > MAX_VALUES or not all(isinstance(value, (types.Number, types.Boolean)) for value in values):
        raise TypeError(f"an exception's message can show only numbers, and on a GPU at most {MAX_VALUES}")

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        fields = []
        for kind, value in zip(values, cgutils.unpack_tuple(builder, given[1], len(values)), strict=True):
            is_float = isinstance(kind, types.Float)
            wide = context.cast(builder, value, kind, types.float64 if is_float else types.int64)
            fields += [ir.IntType(64)(int(is_float)), builder.bitcast(wide, ir.IntType(64))]
        emit_record(builder, text.literal_value, fields)
        return context.get_dummy_value()

    return types.void(text, values), emit


class Failed(Exception):
    """Ends a simulated thread."""

    def __init__(self, text: str, values: tuple[Any, ...]) -> None:
        self.text, self.values = text, values

    def record(self, table: int) -> None:
        address, op = (ctypes.c_int64 * HEADER_WORDS).from_address(table)
        words: list[Any] = [message_number(self.text), op]
        for value in self.values:
            is_float = isinstance(value, (float, np.floating))
            words += [1, struct.unpack("q", struct.pack("d", value))[0]] if is_float else [0, int(value)]
        with Simulated.atomics:
            if not (record := (ctypes.c_int64 * len(words)).from_address(address))[0]:
                record[:] = words
                ctypes.c_int64.from_address(ctypes.c_int64.from_address(address + 8 * ALARM).value).value = 1


def _simulated_fail(text: str, values: tuple[Any, ...]) -> None:
    raise Failed(text, values)


fail = Intrinsic(_fail, _simulated_fail)


def as_exception(record: np.ndarray[Any, Any]) -> BaseException:
    name, _, template = messages[int(record[0])].partition(" ")
    values = [bits.view(np.float64).item() if is_float else int(bits) for is_float, bits in record[2:].reshape(-1, 2)]
    op_name = list(_op_names)[record[1]]
    message = template.format(*values)
    error: BaseException = pkgutil.resolve_name(name)(f"{op_name}: {message}" if op_name else message)
    error.add_note("This happened on the GPU before the present call, and the launches since then did nothing.")
    return error
