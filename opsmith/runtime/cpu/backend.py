"""The CPU's side of the back end interface."""

from __future__ import annotations

import array
import contextlib
import functools
import math
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from opsmith.runtime.backend import Run
from opsmith.runtime.core.meta import Layout, Shape
from opsmith.runtime.core.storage import Storage
from opsmith.runtime.cpu import callback, failure, launcher, memory, native, runner, table
from opsmith.runtime.cpu.native_helpers import native_address
from opsmith.runtime.cpu.pool import POOL
from opsmith.runtime.dtypes import DType, as_dtype, bfloat16
from opsmith.runtime.interpreter.selection import current_interpreter
from opsmith.runtime.planning.reductions import expand_reductions
from opsmith.runtime.plans.buffer import Buffer, Slot
from opsmith.runtime.plans.plan import Plan, pack_scratch, slots_in
from opsmith.runtime.tensor import Tensor, new_tensor

_GIL_WORK = 100_000  # below this, getting the GIL back could take longer than the work
_FORESIGHT_SECONDS = 2.0  # after a compile, within which more are likely
_ALIGNED_BYTES = 2048  # a smaller copy keeps NumPy's own alignment, as realigning costs more than it saves
_PROTOTYPE_STORAGE = Storage(None, 0)


class _Exported:
    """The base of an array on a tensor's memory, which keeps that memory out of the pool."""

    def __init__(self, tensor: Tensor) -> None:
        self.storage = tensor._storage
        self.__array_interface__ = {"data": (tensor._address, False), **_interface(tensor._layout)}


@functools.lru_cache(maxsize=256)
def _interface(layout: Layout) -> dict[str, Any]:
    """The interface has no name for bfloat16, so that travels as plain bytes."""
    dtype = layout.dtype
    strides = None if layout.is_contiguous else tuple(stride * dtype.itemsize for stride in layout.strides)
    typestr = "|V2" if dtype is bfloat16 else dtype.numpy.str
    return {"version": 3, "shape": layout.shape, "strides": strides, "typestr": typestr}


# Layouts are interned weakly, so a loop over short-lived tensors would otherwise build the same one each time.
_dense_layout = functools.lru_cache(maxsize=256)(Layout.of)


_Result = tuple[Shape, DType, Shape, int, int, Storage | None]  # a layout, a place in the frame, and its owner


class Encoded(NamedTuple):
    """A plan as numbers, from which the launcher's recipe is made."""

    header: list[int]
    words: list[int]
    sizes: list[int]  # of what a run allocates
    results: list[_Result | None]
    op_names: list[str]
    callbacks: list[object]
    keep_alive: list[object]


class CpuBackend:
    _shared_compile_at = -math.inf

    def threads(self) -> int:
        return POOL.size

    def empty(self, layout: Layout) -> Tensor:
        storage = memory.allocate(layout.size * layout.dtype.itemsize)
        return new_tensor(layout, storage, storage.address)

    def from_host(self, array: np.ndarray[Any, Any], *, share: bool = False) -> Tensor:
        dtype = as_dtype(array.dtype)
        if share:
            if not (array.flags.behaved and array.dtype.isnative):
                raise ValueError("only a writable, aligned array in native byte order can be shared")
        elif array.nbytes < _ALIGNED_BYTES:
            array = np.array(array, dtype.numpy, order="C")
        else:
            tensor = self.empty(_dense_layout(array.shape, dtype))
            block = tensor._storage.block
            np.ndarray(array.shape, dtype.numpy, block, tensor._address - memory.address_of(block))[...] = array
            return tensor
        if array.flags.c_contiguous:
            layout = _dense_layout(array.shape, dtype)
        else:
            layout = Layout.of(array.shape, dtype, tuple(stride // dtype.itemsize for stride in array.strides))
        address = memory.address_of(array)
        return new_tensor(layout, Storage(array, address), address)

    def to_host(self, tensor: Tensor) -> np.ndarray[Any, Any]:
        # Always a view: NumPy refuses `setflags(write=True)` on an array that is straight from an interface.
        return np.asarray(_Exported(tensor)).view(tensor._layout.dtype.numpy)

    def prepare(self, plan: Plan, *, bare: bool = False, bound: Mapping[Slot, Any] | None = None) -> Run:
        plan = expand_reductions(plan)
        if interpreter := current_interpreter():
            return interpreter.prepare(plan, self._compile, bare=bare, bound=bound or {})
        with contextlib.suppress(native.NotCompiledError), native.not_compiling():
            return self._compile(plan, bare, bound)
        from opsmith.runtime.cpu import foresight  # a process with a full cache starts sooner without it

        is_shared = foresight.foresee(plan)
        run = self._compile(plan, bare, bound)
        self._shared_compile_at = time.monotonic() if is_shared else -math.inf
        return run

    def wants_foresight(self) -> bool:
        return time.monotonic() - self._shared_compile_at < _FORESIGHT_SECONDS and not current_interpreter()

    def is_cache_new(self) -> bool:
        with contextlib.suppress(native.NotCompiledError), native.not_compiling():
            return not (current_interpreter() or native_address(runner.run_table))
        return True

    def foresee(self, plan: Plan) -> None:
        from opsmith.runtime.cpu import foresight

        foresight.foresee(expand_reductions(plan))

    def _compile(self, plan: Plan, bare: bool = False, bound: Mapping[Slot, Any] | None = None) -> Run:
        return self.bind(self._encode(plan, bare, bound or {}))

    def encode(self, plan: Plan) -> Encoded | None:
        """The first stage of `prepare`, whose numbers may be replaced before `bind`. None if they are not all of it."""
        encoded = None if current_interpreter() else self._encode(expand_reductions(plan), False, {})
        return None if encoded is None or encoded.callbacks else encoded

    def _encode(self, plan: Plan, bare: bool, bound: Mapping[Slot, Any]) -> Encoded:
        parameters = [slot for slot in plan.parameters if slot not in bound]
        returned = [slot for slot in dict.fromkeys(slots_in(plan.results)) if slot.nbytes is not None]
        places = {slot: (position, 0) for position, slot in enumerate(parameters + returned, runner.FRAME_SLOTS)}
        sizes = [slot.nbytes or 0 for slot in returned]
        offsets, arena = pack_scratch(plan, table.ALIGNMENT)
        if offsets:
            position = runner.FRAME_SLOTS + len(places)
            places |= {slot: (position, offset) for slot, offset in offsets.items()}
            sizes.append(arena)
        keep_alive: list[object] = []

        def locate(slot: Slot) -> tuple[int, int]:
            if slot not in places:
                value = bound.get(slot, slot.fixed)
                is_tensor = isinstance(value, Tensor)
                keep_alive.append(value._storage if is_tensor else None)
                places[slot] = runner.FRAME_ZERO, value._address if is_tensor else table.as_word(value)
            return places[slot]

        def describe(result: Buffer) -> _Result:
            position, offset = locate(result.slot)
            owner = None if position else bound.get(result.slot, result.slot.fixed)._storage
            return result.shape, result.dtype, result.strides, position, offset + result.offset, owner

        encoded = table.encode(plan, locate)
        if encoded.is_parallel:
            POOL.start()
        workers_need_gil = encoded.is_parallel and bool(encoded.callbacks)
        header = [len(parameters), len(sizes), len(plan.results), bare, encoded.work >= _GIL_WORK or workers_need_gil]
        results = [None if result is None else describe(result) for result in plan.results]
        return Encoded(header, encoded.words, sizes, results, encoded.op_names, encoded.callbacks, keep_alive)

    def bind(self, encoded: Encoded) -> Run:
        words = array.array("q", encoded.words)
        raise_failure = functools.partial(_raise_failure, encoded.op_names)
        objects = [memory.allocate, raise_failure, _PROTOTYPE_STORAGE, Tensor, float, None]
        recipe = [*encoded.header, memory.address_of(words) if words[0] else 0, native_address(runner.run_table)]
        recipe += [POOL.address, memory.POOLED_BYTES, *map(id, objects), *encoded.sizes]
        for result in encoded.results:
            if result is None:
                recipe += [0] * launcher.RESULT_WORDS
                continue
            shape, dtype, strides, position, offset, owner = result
            objects.append(prototype := new_tensor(Layout.of(shape, dtype, strides), _PROTOTYPE_STORAGE, 0))
            recipe += [id(prototype), position, offset, id(owner)]
        packed = array.array("q", recipe)
        return launcher.make_function(
            memory.address_of(packed), (packed, words, objects, encoded.keep_alive, encoded.callbacks)
        )


def _raise_failure(op_names: list[str], name: int, status: int, record: int) -> None:
    if status == callback.PYTHON_ERROR:
        raise callback.take_error(record)
    raise failure.as_exception(op_names[name], status, record)


BACKEND = CpuBackend()
