"""Blocks of memory, and the count of in-place writes by which autograd notices that one has changed."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any


class Storage:
    """Its writes are those counted one by one in `version`, and those that its batch counts for all members.

    A write is counted once it is over, so a copy that another thread makes meanwhile is known to be out of date.
    """

    __slots__ = ("address", "batch", "block", "version")
    is_borrowed = False  # whether another library may hold the memory without holding this

    def __init__(self, block: Any, address: int) -> None:
        self.block, self.address, self.version, self.batch = block, address, 0, _NO_BATCH

    @property
    def writes(self) -> int:
        return self.version + self.batch.count


class WriteBatch:
    """Storages that one launch writes again and again, such as an optimizer's thousand, counted in one step."""

    __slots__ = ("_lost", "count")

    def __init__(self, storages: Iterable[Storage]) -> None:
        self.count = 0
        self._lost: list[Storage] = []  # those that a later batch has taken over
        for storage in set(storages):
            if storage.batch is not _NO_BATCH:
                storage.batch._lost.append(storage)
            storage.version, storage.batch = storage.writes, self

    def record(self) -> None:
        self.count += 1
        for storage in self._lost:
            storage.version += 1


_NO_BATCH = WriteBatch(())
