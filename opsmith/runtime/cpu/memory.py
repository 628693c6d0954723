"""Host memory for tensors, aligned to 64 bytes. Large blocks are pooled, since fresh pages are slow to touch."""

from __future__ import annotations

import array
import ctypes
from typing import Any

import numpy as np

from opsmith.runtime.storage import Storage

POOLED_BYTES = 1 << 17
_SPARE_FLOOR = 64 << 20


def address_of(block: np.ndarray[Any, Any] | array.array[int]) -> int:
    if isinstance(block, array.array):
        return block.buffer_info()[0]
    # The data pointer is the first field of an ndarray; `block.ctypes` takes ten times as long.
    return ctypes.c_size_t.from_address(id(block) + object.__basicsize__).value


class _Pool:
    """Free blocks by size. It holds at most the peak of what was in use, plus a floor.

    There is no lock, because blocks come back from finalizers. Each list operation is atomic, and a count that
    is slightly off only moves the moment of trimming.
    """

    def __init__(self) -> None:
        self.free: dict[int, list[tuple[Any, int]]] = {}
        self.held = self.in_use = self.peak = 0

    def take(self, size: int) -> tuple[Any, int]:
        self.in_use += size
        try:
            return self.free[size].pop()
        except (KeyError, IndexError):
            pass
        try:
            self._trim(max(self.peak, self.in_use) * 5 // 4 + _SPARE_FLOOR - size)
            block = np.empty(size + 63, np.uint8)
        except MemoryError:
            self.in_use -= size
            self._trim(0)
            raise MemoryError(f"cannot allocate {size:,} bytes for a tensor") from None
        self.held += size
        self.peak = max(self.peak, self.in_use)
        return block, (address_of(block) + 63) & -64

    def give(self, size: int, block: Any, address: int) -> None:
        self.in_use -= size
        self.free.setdefault(size, []).append((block, address))

    def _trim(self, limit: int) -> None:
        for size in list(self.free):
            if self.held <= limit:
                return
            self.held -= size * len(self.free.pop(size, ()))


_POOL = _Pool()


class _PooledStorage(Storage):
    __slots__ = ()

    def __del__(self, pool: _Pool = _POOL) -> None:
        pool.give(self.block.size - 63, self.block, self.address)


def allocate(nbytes: int) -> Storage:
    if nbytes < POOLED_BYTES:
        block = np.empty(nbytes + 63, np.uint8)
        return Storage(block, (address_of(block) + 63) & -64)
    # Eight sizes to each doubling let similar shapes share blocks; pages past the end are never touched.
    step = 1 << (nbytes.bit_length() - 4)
    return _PooledStorage(*_POOL.take(-(-nbytes // step) * step))


def empty_cache() -> None:
    """Give the pooled memory that no tensor is using back to the system."""
    _POOL._trim(0)
    _POOL.peak = _POOL.in_use
