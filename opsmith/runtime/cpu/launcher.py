"""A plan as a builtin function of CPython: it gathers addresses, allocates results and runs the table.

Doing those three in Python would cost twice what a whole call costs here. The function reads a recipe of int64
words, and makes its objects by cloning the slots of prototypes, through the stable C API.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

from opsmith.runtime.core.storage import Storage
from opsmith.runtime.cpu.native_helpers import native_address
from opsmith.runtime.cpu.primitives import c_function, call, free, malloc, words
from opsmith.runtime.cpu.runner import FRAME_NAME, FRAME_RECORD, FRAME_SLOTS, FRAME_STATUS, INTERRUPTED
from opsmith.runtime.tensor import Tensor

(
    ARGUMENTS,  # how many the function takes
    ALLOCATIONS,  # how many sizes follow this header
    RESULTS,  # how many result records follow those
    BARE,
    RELEASES_GIL,
    TABLE,
    RUN_TABLE,
    POOL,
    POOLED_BYTES,  # from this size on, ALLOCATE makes the storage
    ALLOCATE,  # the rest are Python objects
    RAISE,
    STORAGE,
    TENSOR_TYPE,
    FLOAT_TYPE,
    NONE,
    HEADER_WORDS,
) = range(16)
# A result is a clone of the prototype (None if that is 0), on the storage of a frame slot or else on OWNER.
RESULT_PROTOTYPE, RESULT_SLOT, RESULT_OFFSET, RESULT_OWNER, RESULT_WORDS = range(5)


def _slot_words(kind: type) -> dict[str, int]:
    """Where each of a class's `__slots__` lies in an instance, in words."""
    probe: Any = object.__new__(kind)
    memory = (ctypes.c_int64 * (kind.__basicsize__ // 8)).from_address(id(probe))
    found = {}
    for name in (name for name in vars(kind)["__slots__"] if not name.startswith("__")):
        marker = object()
        setattr(probe, name, marker)
        found[name] = list(memory).index(id(marker))
        delattr(probe, name)
    return found


_TENSOR, _STORAGE = _slot_words(Tensor), _slot_words(Storage)
_TENSOR_STORAGE, _TENSOR_ADDRESS = _TENSOR.pop("_storage"), _TENSOR.pop("_address")
_STORAGE_BLOCK, _STORAGE_ADDRESS = _STORAGE.pop("block"), _STORAGE.pop("address")
_TENSOR_REST, _STORAGE_REST = tuple(_TENSOR.values()), tuple(_STORAGE.values())
_TYPE = object.__basicsize__ // 8 - 1

_incref = c_function("Py_IncRef", "void")
decref = c_function("Py_DecRef", "void")
_new_object = c_function("PyType_GenericAlloc")
_is_subtype = c_function("PyType_IsSubtype", "int")
_new_int = c_function("PyLong_FromLongLong")
int_value = c_function("PyLong_AsLongLong")
_float_bits = c_function("PyFloat_AsDouble", "double")
_new_bytes = c_function("PyBytes_FromStringAndSize")
_bytes_address = c_function("PyBytes_AsString")
_new_tuple = c_function("PyTuple_New")
_tuple_item = c_function("PyTuple_GetItem")
_set_tuple_item = c_function("PyTuple_SetItem", "int")
_call_with = c_function("PyObject_CallObject")
_error_is_set = c_function("PyErr_Occurred")
_no_memory = c_function("PyErr_NoMemory")
_bad_argument = c_function("PyErr_BadArgument", "int")
_release_gil = c_function("PyEval_SaveThread")
_take_gil = c_function("PyEval_RestoreThread", "void")


def launch(self: int, arguments: int, count: int) -> Any:
    recipe = words(int_value(_tuple_item(self, 0)))
    if count != recipe[ARGUMENTS]:
        return _bad_argument()
    first_own, slots = FRAME_SLOTS + count, FRAME_SLOTS + count + recipe[ALLOCATIONS]
    memory = malloc(16 * slots)
    if memory == 0:
        return _no_memory()
    frame, owners = words(memory), words(memory + 8 * slots)
    for slot in range(2 * slots):
        frame[slot] = 0

    sound = True
    for index in range(count):
        value, slot = words(arguments)[index], FRAME_SLOTS + index
        kind = words(value)[_TYPE]
        if kind == recipe[FLOAT_TYPE]:
            frame[slot] = _float_bits(value)
        elif value == recipe[NONE]:
            pass
        elif kind == recipe[TENSOR_TYPE] or _is_subtype(kind, recipe[TENSOR_TYPE]):
            frame[slot], owners[slot] = int_value(words(value)[_TENSOR_ADDRESS]), words(value)[_TENSOR_STORAGE]
            _incref(owners[slot])  # another thread may rebind the tensor while the GIL is released
        else:
            frame[slot] = int_value(value)
            if frame[slot] == -1 and _error_is_set():
                sound = False
                break

    for slot in range(first_own, slots):
        if sound:
            nbytes = recipe[HEADER_WORDS + slot - first_own]
            if nbytes >= recipe[POOLED_BYTES]:
                owners[slot] = call_python(recipe[ALLOCATE], 1, nbytes, 0, 0)
            else:
                owners[slot] = _new_storage(recipe[STORAGE], nbytes)
            sound = owners[slot] != 0
            frame[slot] = int_value(words(owners[slot])[_STORAGE_ADDRESS]) if sound else 0

    if sound and recipe[TABLE]:
        thread = _release_gil() if recipe[RELEASES_GIL] else 0
        call(recipe[RUN_TABLE], recipe[TABLE], memory, recipe[POOL])
        if thread:
            _take_gil(thread)
        if frame[FRAME_STATUS] == INTERRUPTED:
            sound = False
        elif frame[FRAME_STATUS]:
            decref(call_python(recipe[RAISE], 3, frame[FRAME_NAME], frame[FRAME_STATUS], frame[FRAME_RECORD]))
            sound = False

    results = _new_tuple(recipe[RESULTS]) if sound and not recipe[BARE] else 0
    if sound and (results or recipe[BARE]):
        for index in range(recipe[RESULTS]):
            record = HEADER_WORDS + recipe[ALLOCATIONS] + RESULT_WORDS * index
            result, slot = recipe[record + RESULT_PROTOTYPE], recipe[record + RESULT_SLOT]
            if result:
                storage = owners[slot] if slot else recipe[record + RESULT_OWNER]
                result = _new_tensor(result, storage, frame[slot] + recipe[record + RESULT_OFFSET])
            else:
                result = recipe[NONE]
                _incref(result)
            if recipe[BARE] or result == 0:
                decref(results)
                results = result
                break
            _set_tuple_item(results, index, result)

    for slot in range(FRAME_SLOTS, slots):
        decref(owners[slot])
    free(memory)
    return results


def call_python(function: int, count: int, first: int, second: int, third: int) -> Any:
    arguments = _new_tuple(count)
    if arguments == 0:
        return 0
    for index in range(count):
        number = _new_int(first if index == 0 else second if index == 1 else third)
        if number == 0:
            decref(arguments)
            return 0
        _set_tuple_item(arguments, index, number)
    result = _call_with(function, arguments)
    decref(arguments)
    return result


def _new_storage(prototype: int, nbytes: int) -> int:
    block = _new_bytes(0, nbytes + 63)
    address = _new_int((_bytes_address(block) + 63) & -64) if block else 0
    storage = _new_object(words(prototype)[_TYPE], 0) if address else 0
    if storage == 0:
        decref(block)
        decref(address)
        return 0
    words(storage)[_STORAGE_BLOCK], words(storage)[_STORAGE_ADDRESS] = block, address
    for word in _STORAGE_REST:
        words(storage)[word] = words(prototype)[word]
        _incref(words(prototype)[word])
    return storage


def _new_tensor(prototype: int, storage: int, address: int) -> int:
    number = words(storage)[_STORAGE_ADDRESS]
    if int_value(number) == address:
        _incref(number)
    else:
        number = _new_int(address)
    tensor = _new_object(words(prototype)[_TYPE], 0) if number else 0
    if tensor == 0:
        decref(number)
        return 0
    _incref(storage)
    words(tensor)[_TENSOR_STORAGE], words(tensor)[_TENSOR_ADDRESS] = storage, number
    for word in _TENSOR_REST:
        words(tensor)[word] = words(prototype)[word]
        _incref(words(prototype)[word])
    return tensor


class _MethodDefinition(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


@functools.cache
def _function_maker() -> Callable[[object], Any]:
    fastcall = 0x80
    definition = _MethodDefinition(b"run_plan", native_address(launch, for_c=True), fastcall, None)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(definition))  # it must outlive every function made from it
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    new_function = signature(("PyCFunction_NewEx", ctypes.pythonapi))
    return lambda self: new_function(ctypes.addressof(definition), self, None)


def make_function(recipe_address: int, keep_alive: Sequence[object]) -> Callable[..., Any]:
    """`keep_alive` holds the recipe, and everything whose address is in it."""
    function: Callable[..., Any] = _function_maker()((recipe_address, keep_alive))
    return function
