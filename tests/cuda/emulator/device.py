"""A GPU that runs the kernels' compiled code on the host, and stops at what a real one would get away with."""

import functools
import random
import threading

import numpy as np

from opsmith.runtime import dtypes
from opsmith.runtime.cuda.simulator import Simulator
from tests.cuda.emulator import linking
from tests.cuda.emulator.machine.state import (
    ALLOCATIONS,
    BASE,
    LARGEST,
    MAX_THREADS,
    OFFSET_BITS,
    SHARED_ARRAYS,
    SHARED_BYTES,
    STACK_BYTES,
    STATE,
    Fault,
    address_of,
)

CAPACITY = 1 << 30  # bytes in one allocation, whose stamps take 16 times as many


class KernelFault(AssertionError):
    """A kernel or the host did what is undefined on a GPU."""


class Allocation:
    def __init__(self, table, free, nbytes):
        self.memory = np.full(nbytes, 0xFF, np.uint8)  # NaN or -1, so that reading it shows
        self._history = np.zeros(2 * nbytes, np.int64)
        self._table, self._free, self.number = table, free, free.pop()
        table[self.number] = self.memory.ctypes.data, nbytes, self._history.ctypes.data

    def __del__(self):
        if hasattr(self, "number"):
            self._table[self.number] = 0, 0, 0
            self._free.append(self.number)  # it is taken again first, as in a GPU's memory pool


class Emulator(Simulator):
    """It has the simulator's streams and matrix product. The machine has one state, so a process has one of these."""

    checks_bounds = True

    def __init__(self):
        self._memory = np.zeros(1, STATE)
        self._state, self._table = self._memory[0], self._memory["allocations"][0]
        self._free = list(reversed(range(ALLOCATIONS)))
        self._shared = [Allocation(self._table, self._free, SHARED_BYTES) for _ in range(SHARED_ARRAYS)]
        self._stacks, self._mapped = np.zeros(MAX_THREADS * STACK_BYTES, np.uint8), np.zeros(512, np.int64)
        self._unused_words = iter(self._mapped.reshape(-1, 1))
        self._state["stacks"] = self._stacks.ctypes.data
        self._state["mapped"], self._state["mapped_bytes"] = self._mapped.ctypes.data, self._mapped.nbytes
        self._orders, self._lock = random.Random(0), threading.RLock()
        self._run = linking.load_machine(self._memory.ctypes.data)

    def allocate(self, nbytes):
        if nbytes > CAPACITY or not self._free:
            raise MemoryError(f"the emulator cannot allocate {nbytes} bytes")
        allocation = Allocation(self._table, self._free, nbytes)
        return allocation, address_of(allocation.number)

    def upload(self, data):
        allocation, address = self.allocate(data.nbytes)
        allocation.memory[:] = data.reshape(-1).view(np.uint8)
        return allocation, address

    def write(self, address, data):
        super().write(self._on_host(address, data.nbytes, "an upload"), data)

    def download(self, address, count, dtype):
        return super().download(self._on_host(address, count * dtype.itemsize, "a download"), count, dtype)

    def host_word(self):
        return next(self._unused_words)

    def gemm(self, gemm, *addresses):
        shapes = [(gemm.m, gemm.k), (gemm.k, gemm.n), (gemm.m, gemm.n)]
        kinds, found = (gemm.dtype, gemm.dtype, gemm.out_dtype), []
        for at, transposed in enumerate((*gemm.transposed, False)):
            rows, columns = reversed(shapes[at]) if transposed else shapes[at]
            count = (gemm.batch - 1) * gemm.strides[at] + (columns - 1) * gemm.leads[at] + rows
            found.append(self._on_host(addresses[at], count * kinds[at].itemsize, "a matrix product"))
        super().gemm(gemm, *found)

    def load(self, source):
        with self._lock:
            return functools.partial(self._launch, source, _kernel_of(source))

    def _launch(self, source, kernel, blocks, table):
        if not 0 < blocks < 1 << 31:
            raise KernelFault(f"{source.label} is launched with {blocks} blocks")
        with self._lock:
            state = self._state
            self.launches += 1
            state["kernel"], state["constants"], state["table"] = kernel.entry, kernel.constants, table
            state["blocks"], state["threads"], state["order"] = blocks, source.threads, self._orders.getrandbits(32)
            state["shared_arrays"] = len(kernel.shared_sizes)
            self._table["size"][: len(kernel.shared_sizes)] = kernel.shared_sizes
            self._run()
            if state["fault"] and not self._was_left_by_an_error(table):
                raise KernelFault(f"{source.label}: thread {state['thread']} of block {state['block']} {self._deed()}")

    def _was_left_by_an_error(self, table):
        """A thread that raises exits, so the others are bound to reach their next barrier without it."""
        if self._state["fault"] not in (Fault.BARRIER_APART, Fault.SHUFFLE_APART):
            return False
        return self._word(self._word(table)) != 0

    def _word(self, address):
        waits, word = self.waits, self.download(address, 1, dtypes.int64)
        self.waits = waits
        return int(word[0])

    def _deed(self):
        state = self._state
        access = f"{'writes' if state['is_write'] else 'reads'} {self._describe(int(state['address']), state['size'])}"
        rivals = {-1: "another block", MAX_THREADS: "other threads"}
        return {
            Fault.OUT_OF_BOUNDS: f"{access}, out of bounds",
            Fault.HOST_MEMORY: access,
            Fault.MISALIGNED: f"{access}, misaligned",
            Fault.RACE: f"{access}, in a race with {rivals.get(state['rival'], 'thread ' + str(state['rival']))}",
            Fault.BARRIER_APART: "does not reach the barrier at which others of its block wait",
            Fault.SHUFFLE_APART: "does not reach the shuffle at which others of its warp wait",
        }[Fault(state["fault"])]

    def _describe(self, address, nbytes):
        number, offset = _split(address)
        if not 0 <= number < ALLOCATIONS:
            return f"{nbytes} bytes of the host's memory at {address:#x}"
        memory, size, _ = self._table[number]
        whole = "a shared array" if number < SHARED_ARRAYS else "an allocation"
        return f"{nbytes} bytes at offset {offset} of " + (f"{whole} of {size}" if memory else "a freed allocation")

    def _on_host(self, address, nbytes, user):
        if not nbytes:
            return self._mapped.ctypes.data
        number, offset = _split(address)
        if not (0 <= number < ALLOCATIONS and 0 <= offset <= self._table[number]["size"] - nbytes):
            raise KernelFault(f"{user} touches {self._describe(address, nbytes)}")
        return int(self._table[number]["memory"]) + offset


_kernel_of = functools.cache(linking.load_kernel)


def _split(address):
    number, rest = divmod(address - BASE, 1 << OFFSET_BITS)
    return number, rest - LARGEST
