"""CUDA's side of the back end interface. A run uploads its table once, and then launches from Python."""

from __future__ import annotations

import functools
import itertools
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from opsmith.runtime import dtypes
from opsmith.runtime.backend import Run
from opsmith.runtime.compiler.gpu_intrinsics import MAX_THREADS
from opsmith.runtime.compiler.progress import for_op
from opsmith.runtime.core import timeline
from opsmith.runtime.core.meta import Layout
from opsmith.runtime.core.storage import Storage
from opsmith.runtime.cuda import failure, table
from opsmith.runtime.cuda.device import Block
from opsmith.runtime.cuda.libraries import run_library_call
from opsmith.runtime.cuda.rows.launching import with_workspaces
from opsmith.runtime.cuda.selection import current_device
from opsmith.runtime.dtypes import DType, as_dtype
from opsmith.runtime.interpreter.selection import current_interpreter
from opsmith.runtime.planning.copying import copy_of
from opsmith.runtime.planning.reductions import expand_reductions
from opsmith.runtime.plans.buffer import Buffer, Slot
from opsmith.runtime.plans.plan import Copy, Plan, pack_scratch, slots_in
from opsmith.runtime.tensor import Tensor, new_tensor

_ALIGNMENT = 256  # of scratch memory, which cuBLAS's fastest kernels ask for


class CudaBackend:
    def __init__(self) -> None:
        self.device = current_device()
        self._alarm = self.device.host_word()
        self.status = self._new_status()
        self._retired: list[Block] = []

    def threads(self) -> int:
        return MAX_THREADS

    def empty(self, layout: Layout) -> Tensor:
        storage = Storage(*self.device.allocate(layout.size * layout.dtype.itemsize))
        return new_tensor(Layout.of(layout.shape, layout.dtype, None, "cuda"), storage, storage.address)

    def from_host(self, array: np.ndarray[Any, Any], *, share: bool = False) -> Tensor:
        """Always a copy."""
        dtype = as_dtype(array.dtype)
        storage = Storage(*self.device.upload(np.asarray(array, dtype.numpy, order="C")))
        return new_tensor(Layout.of(array.shape, dtype, None, "cuda"), storage, storage.address)

    def to_host(self, tensor: Tensor) -> np.ndarray[Any, Any]:
        dense = tensor if tensor._layout.is_contiguous else copy_of(tensor)
        array = self.device.download(dense._address, dense.size, dense.dtype)
        self.poll()  # the download has waited, so the alarm is up to date
        return array.reshape(dense.shape)

    def synchronize(self) -> None:
        """Wait for the current stream, and raise the error of any kernel that has failed."""
        record = self.device.download(self.status[1], failure.RECORD_WORDS, dtypes.int64)
        if record[0]:
            # A record at a new address also makes every plan upload its table again, with its counts at zero.
            self._retired.append(self.status)
            self.status = self._new_status()
            raise failure.as_exception(record)

    def poll(self) -> None:
        """Raise the error of a kernel that has failed by now. It waits only if there is one."""
        if self._alarm[0]:
            self.synchronize()

    def _new_status(self) -> Block:
        self._alarm[0] = 0
        status = self.device.upload(np.array([0] * failure.RECORD_WORDS + [self._alarm.ctypes.data, 0], np.int64))
        self.device.download(status[1], 0, dtypes.int64)  # a wait, since the next launch may be on another stream
        return status

    def prepare(self, plan: Plan, *, bare: bool = False, bound: Mapping[Slot, Any] | None = None) -> Run:
        # A copy has no kernel to interpret. `seed` makes one for the GPU's generator, even while CPU ops are debugged.
        if current_interpreter() and not all(isinstance(launch, Copy) for step in plan.steps for launch in step):
            raise NotImplementedError(
                "kernels run as plain Python only on the CPU; for a GPU, set NUMBA_ENABLE_CUDASIM=1"
            )
        return _Runner(self, with_workspaces(expand_reductions(plan)), bare, bound or {})


def _block_sizes(offsets: Mapping[Slot, int], arena: int) -> dict[int, int]:
    """By its offset, the most bytes that each block of an arena has to hold. A loop's memory fills its block."""
    ends = dict(itertools.pairwise([*sorted(set(offsets.values())), arena]))
    sizes = dict.fromkeys(ends, 0)
    for slot, offset in offsets.items():
        sizes[offset] = max(sizes[offset], ends[offset] - offset if slot.nbytes is None else slot.nbytes)
    return sizes


class _Runner:
    def __init__(self, backend: CudaBackend, plan: Plan, bare: bool, bound: Mapping[Slot, Any]) -> None:
        self._backend, self._bare, self._bound = backend, bare, bound
        self._parameters = {slot: at for at, slot in enumerate(slot for slot in plan.parameters if slot not in bound)}
        returned = [slot for slot in dict.fromkeys(slots_in(plan.results)) if slot.nbytes is not None]
        offsets, arena = pack_scratch(plan, _ALIGNMENT)
        self._sizes = [slot.nbytes or 0 for slot in returned]
        self._allocated = {slot: (at, 0) for at, slot in enumerate(returned)}
        if backend.device.checks_bounds:  # each block of the arena is an allocation, so that an overrun shows
            blocks = _block_sizes(offsets, arena)
            places = {offset: at for at, offset in enumerate(blocks, len(returned))}
            self._sizes += blocks.values()
            self._allocated |= {slot: (places[offset], 0) for slot, offset in offsets.items()}
        elif offsets:
            self._sizes.append(arena)
            self._allocated |= {slot: (len(returned), offset) for slot, offset in offsets.items()}
        self._given: dict[
            tuple[int, DType], int
        ] = {}  # from an argument, in some float type, to its place in the frame
        self._keep_alive: list[Storage] = []

        encoded = table.encode(plan, self._locate)
        self._positions, self._constants = np.array(encoded.words, np.int64).reshape(-1, 2).T.copy()
        self._launches = [self._launcher(launch) for launch in encoded.launches]
        self._labels = encoded.labels
        self._results = [None if result is None else self._finder(result) for result in plan.results]
        self._uploaded: tuple[list[int], int, Any, Block] | None = None

    def _locate(self, slot: Slot, real: DType) -> table.Word:
        if slot in self._allocated:
            at, offset = self._allocated[slot]
            return table.FRAME_SLOTS + at, offset
        if slot in self._parameters:
            at = self._given.setdefault((self._parameters[slot], real), len(self._given))
            return table.FRAME_SLOTS + len(self._sizes) + at, 0
        value = self._bound.get(slot, slot.fixed)
        if not isinstance(value, Tensor):
            return table.ZERO, table.as_word(value, real)
        self._keep_alive.append(value._storage)
        return table.ZERO, value._address

    def _launcher(self, launch: table.KernelLaunch | table.ProductLaunch | table.LibraryLaunch) -> Any:
        device, start = self._backend.device, launch.start
        if isinstance(launch, table.LibraryLaunch):
            call = functools.partial(run_library_call, device, self._backend.synchronize, launch.call)
            stop = start + len(launch.call.operands())
            return lambda words, address: call(words[start:stop].tolist()) if device.runs_launches else None
        if isinstance(launch, table.ProductLaunch):
            gemm = functools.partial(device.gemm, launch.gemm)
            return lambda words, address: gemm(*words[start : start + 3].tolist())
        with for_op(launch.op_name):
            function, blocks = device.load(launch.source), launch.blocks
        return lambda words, address: function(blocks, address + 8 * start)

    def _finder(self, result: Buffer) -> Any:
        layout, slot, offset = Layout.of(result.shape, result.dtype, result.strides, "cuda"), result.slot, result.offset
        if slot in self._allocated:
            at = self._allocated[slot][0]
            return lambda arguments, fresh: new_tensor(layout, fresh[at], fresh[at].address + offset)
        if slot in self._parameters:
            at = self._parameters[slot]
            return lambda arguments, fresh: new_tensor(layout, arguments[at]._storage, arguments[at]._address + offset)
        fixed = self._bound.get(slot, slot.fixed)
        storage, address = fixed._storage, fixed._address + offset
        return lambda arguments, fresh: new_tensor(layout, storage, address)

    def _launch_timed(self, words: np.ndarray[Any, Any], address: int) -> None:
        wait = functools.partial(self._backend.device.download, address, 0, dtypes.int64)
        wait()
        for launch, label in zip(self._launches, self._labels, strict=True):
            start = time.monotonic_ns()
            launch(words, address)
            wait()
            timeline.note(label, start, time.monotonic_ns())

    def __call__(self, *arguments: Any) -> Any:
        device = self._backend.device
        fresh = [Storage(*device.allocate(size)) for size in self._sizes]
        if self._launches:
            frame = [0, self._backend.status[1], *[storage.address for storage in fresh]]
            for at, real in self._given:
                value = arguments[at]
                frame.append(value._address if isinstance(value, Tensor) else table.as_word(value, real))
            uploaded, stream = self._uploaded, device.stream()
            if uploaded is None or uploaded[0] != frame or uploaded[1] != stream:  # a steady step often repeats
                words = self._constants + np.array(frame, np.int64)[self._positions]
                uploaded = self._uploaded = frame, stream, words, device.upload(words)
            if timeline.recording.is_set():
                self._launch_timed(uploaded[2], uploaded[3][1])
            else:
                for launch in self._launches:
                    launch(uploaded[2], uploaded[3][1])
        results = tuple([None if find is None else find(arguments, fresh) for find in self._results])
        return results[0] if self._bare else results


BACKEND = CudaBackend()
