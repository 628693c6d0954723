"""Host memory for tensors, aligned to 64 bytes. Large blocks are pooled, since fresh pages are slow to touch."""

from __future__ import annotations

import _thread
import array
import contextlib
import ctypes
import mmap
import os
import time
from typing import Any

import numpy as np

from opsmith.runtime.core.storage import Storage

POOLED_BYTES = 1 << 17
_SPARE_FLOOR = 64 << 20
_LARGEST_GROWING = 32 << 20
_TICK_SECONDS, _IDLE_TICKS = 0.5, 3
_libc = ctypes.CDLL(None)
Block = np.ndarray[tuple[int], np.dtype[np.uint8]]


def address_of(block: np.ndarray[Any, Any] | array.array[int]) -> int:
    if isinstance(block, array.array):
        return block.buffer_info()[0]
    # The data pointer is the first field of an ndarray; `block.ctypes` takes ten times as long.
    return ctypes.c_size_t.from_address(id(block) + object.__basicsize__).value


class _Pool:
    """Free blocks by size, oldest first. It holds little more than the peak of what was in use.

    While it holds more than the floor, a thread gives back the blocks that have lain unused for two seconds.
    There is no lock, because blocks come back from finalizers. Each list operation is atomic, and a count that
    is slightly off only moves the moment of trimming.
    """

    def __init__(self) -> None:
        self.free: dict[int, list[tuple[Block, int, int]]] = {}  # each with its address, and the tick of its return
        self.held = self.in_use = self.peak = self.tick = 0
        self._watching = _thread.allocate_lock()

    def take(self, size: int) -> tuple[Block, int]:
        self.in_use += size
        try:
            return self.free[size].pop()[:2]
        except (KeyError, IndexError):
            pass
        try:
            self._trim(max(self.peak, self.in_use) * 5 // 4 + _SPARE_FLOOR - size)
            block = self._block_for(size)
        except MemoryError:
            self.in_use -= size
            self._trim(0)
            raise MemoryError(f"cannot allocate {size:,} bytes for a tensor") from None
        self.held += size
        self.peak = max(self.peak, self.in_use)
        if self.held > _SPARE_FLOOR and self._watching.acquire(blocking=False):
            _thread.start_new_thread(self._watch, ())
        return block, (address_of(block) + 63) & -64

    def _block_for(self, size: int) -> Block:
        """A tensor that grows step by step, as a cache of keys does, leaves free blocks of the sizes just below.

        It then gets one with room to spare, and takes that along to each next size, so its pages are fresh only once.
        """
        below = _size_below(size)
        try:
            block, _, _ = spare = self.free[below].pop()
        except (KeyError, IndexError):
            return np.empty(size + 63, np.uint8)
        if block.size >= size + 63:
            self.held -= below
            return block
        self.free.setdefault(below, []).append(spare)
        is_growing = block.size > below + 63 or self.free.get(_size_below(below))
        return np.empty(size * (2 if is_growing and size <= _LARGEST_GROWING else 1) + 63, np.uint8)

    def give(self, size: int, block: Block, address: int) -> None:
        self.in_use -= size
        self.free.setdefault(size, []).append((block, address, self.tick))

    def _trim(self, limit: int) -> None:
        for size in list(self.free):
            if self.held <= limit:
                return
            self.held -= size * len(self.free.pop(size, ()))

    def after_fork(self) -> None:
        self._watching = _thread.allocate_lock()

    def _watch(self) -> None:
        while self.held > _SPARE_FLOOR:
            time.sleep(_TICK_SECONDS)
            self.tick += 1
            self._release_idle()
        self._watching.release()

    def _release_idle(self) -> None:
        for size, blocks in list(self.free.items()):
            with contextlib.suppress(IndexError):  # another thread may take the last one at any moment
                while blocks[0][2] < self.tick - _IDLE_TICKS:
                    block, address, _ = blocks.pop(0)
                    self.held -= size
                    self.peak = max(self.peak - size, self.in_use)
                    _discard_pages(address, size)
                    del block  # only now, since malloc may give its pages to another owner


def _size_step(nbytes: int) -> int:
    """Eight sizes to each doubling let similar shapes share blocks; pages past the end are never touched."""
    return 1 << (nbytes.bit_length() - 4)


def _size_below(size: int) -> int:
    return size - _size_step(size - 1)


def _discard_pages(address: int, size: int) -> None:
    """Freeing is not enough, since malloc keeps blocks of up to 32 MiB in its heap."""
    first, end = -(-address // mmap.PAGESIZE) * mmap.PAGESIZE, (address + size) // mmap.PAGESIZE * mmap.PAGESIZE
    _libc.madvise(ctypes.c_void_p(first), ctypes.c_size_t(end - first), mmap.MADV_DONTNEED)


_POOL = _Pool()
os.register_at_fork(after_in_child=_POOL.after_fork)


class _PooledStorage(Storage):
    __slots__ = ("size",)
    size: int

    def __del__(self, pool: _Pool = _POOL) -> None:
        pool.give(self.size, self.block, self.address)


def allocate(nbytes: int) -> Storage:
    if nbytes < POOLED_BYTES:
        block = np.empty(nbytes + 63, np.uint8)
        return Storage(block, (address_of(block) + 63) & -64)
    step = _size_step(nbytes)
    size = -(-nbytes // step) * step
    storage = _PooledStorage(*_POOL.take(size))
    storage.size = size
    return storage
