"""Lets a table of launches call a Python function. The pool's threads share a batch, each taking the GIL in turn."""

from __future__ import annotations

import ctypes
import struct
import sys
import traceback
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from opsmith.runtime.cpu.launcher import call_python, decref, int_value
from opsmith.runtime.cpu.primitives import compare_and_swap, words
from opsmith.runtime.cpu.runner import FRAME_RECORD, FRAME_STATUS, INTERRUPTED, give_gil, take_gil
from opsmith.runtime.plans.buffer import Buffer, Number
from opsmith.runtime.plans.plan import LibraryCall

PYTHON_ERROR = -101  # a status: the record is the frame's address, under which the exception waits
_errors: dict[int, list[tuple[int, BaseException]]] = {}  # each with the first row of the part that raised it


def call_back(arguments: int, frame: int, begin: int, end: int, total: int, workspace: int) -> None:
    """A launch whose one argument is a function from `with_arrays`."""
    state = take_gil()
    result = call_python(words(arguments)[0], 3, frame, begin, end)
    has_failed = result != 0 and int_value(result) != 0
    decref(result)
    give_gil(state)
    if result == 0:
        words(frame)[FRAME_STATUS] = INTERRUPTED
    elif has_failed and compare_and_swap(frame + 8 * FRAME_STATUS, 0, PYTHON_ERROR):
        words(frame)[FRAME_RECORD] = frame


def take_error(record: int) -> BaseException:
    """That of the earliest part, so that it does not depend on which thread was fastest."""
    return min(_errors.pop(record), key=lambda failure: failure[0])[1]


def with_arrays(launch: LibraryCall, references: Callable[[Sequence[object]], list[int]]) -> Callable[..., bool]:
    """The launch's function, for a frame and some rows of the batch. It tells whether it has failed."""

    def reader(value: object) -> Callable[[int, int, int], object]:
        if not isinstance(value, (Buffer, Number)):
            return lambda frame, begin, end: value
        position, offset = references([value])
        convert = _number_maker(value) if isinstance(value, Number) else _array_maker(value, launch)

        def read(frame: int, begin: int, end: int) -> object:
            found = convert(ctypes.c_int64.from_address(frame + 8 * position).value + offset)
            return found[begin:end] if launch.is_batched and isinstance(value, Buffer) else found

        return read

    readers = [reader(value) for value in (*launch.inputs, *launch.outputs)]

    def called(frame: int, begin: int, end: int) -> bool:
        outer = sys.exception()  # one that the caller is handling, whose frames are not ours to clear
        try:
            launch.function(*[read(frame, begin, end) for read in readers])
        except BaseException as error:
            _drop_locals(error, {id(outer)})
            _errors.setdefault(frame, []).append((begin, error))
            return True
        return False

    return called


def _number_maker(number: Number) -> Callable[[int], Any]:
    if number.kind == "float":
        return lambda word: struct.unpack("d", struct.pack("q", word))[0]
    return bool if number.kind == "bool" else int


def _array_maker(x: Buffer, launch: LibraryCall) -> Callable[[int], Any]:
    size, dtype, is_read_only = x.dtype.itemsize, x.dtype.numpy, x not in launch.outputs
    strides = None if x.is_contiguous else tuple(size * stride for stride in x.strides)
    interface = {"version": 3, "shape": x.shape, "strides": strides, "typestr": f"|V{size}"}

    def at(address: int) -> Any:
        exported = SimpleNamespace(__array_interface__=interface | {"data": (address, is_read_only)})
        return np.asarray(exported).view(dtype)

    return at


def _drop_locals(error: BaseException | None, seen: set[int]) -> None:
    """The arrays' memory goes when the launch ends, and a debugger or a report would read them from the traceback."""
    if error is not None and id(error) not in seen:
        seen.add(id(error))
        traceback.clear_frames(error.__traceback__)
        _drop_locals(error.__cause__, seen)
        _drop_locals(error.__context__, seen)
