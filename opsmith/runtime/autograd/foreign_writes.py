"""Notices writes that another library makes to host memory which a gradient needs.

No counter sees those, so the contents are compared. A node that saves shared memory does that itself. For the nodes
that saved it before it was shared, the loan does, and counts a change as a write.
"""

from __future__ import annotations

import sys
import weakref
import zlib
from typing import TYPE_CHECKING

import numpy as np

from opsmith.runtime.backend import get_backend
from opsmith.runtime.core.storage import Storage

if TYPE_CHECKING:
    from opsmith.runtime.tensor import Tensor

_COPIED_BYTES = 1 << 22  # up to here a copy is kept, which is ten times as fast as a checksum


class Contents:
    """What a tensor held at one moment."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor, self._place = tensor, (tensor._layout, tensor._address)
        self._summary = self._summarise()

    def have_changed(self) -> bool:
        return (self._tensor._layout, self._tensor._address) != self._place or self._summarise() != self._summary

    def _summarise(self) -> bytes | int:
        array = get_backend(self._tensor._layout.backend).to_host(self._tensor)
        if not array.flags.c_contiguous:
            distinct = tuple(slice(None) if stride else slice(1) for stride in array.strides)
            array = array[distinct].ravel("K")
        return array.tobytes() if array.nbytes <= _COPIED_BYTES else zlib.crc32(array.reshape(-1).view(np.uint8).data)


class Loan:
    """Lasts for as long as another library holds some of a storage."""

    def __init__(self, tensor: Tensor) -> None:
        self._storage = tensor._storage
        is_saved = sys.getrefcount(self._storage.block) > 2  # beside its storage, only a node holds a block
        self._contents = Contents(tensor.detach()) if is_saved else None
        shared.setdefault(id(self._storage), []).append(self)

    def count_write(self) -> None:
        if self._contents is not None and self._contents.have_changed():
            self._storage.version += 1
            self._contents = None

    def end(self) -> None:
        self.count_write()
        if watch := _watches.get(id(self._storage)):
            watch.loans += 1
            loans_of_watched[0] += 1
        others = shared.get(id(self._storage), [])
        if self in others:
            others.remove(self)
        if not others:
            shared.pop(id(self._storage), None)


class Watch:
    """Counts the loans of a storage that have ended. Any of them may have outdated a kept copy."""

    def __init__(self, storage: Storage) -> None:
        self.storage, self.loans = storage, 0

    @classmethod
    def of(cls, storage: Storage) -> Watch:
        return _watches.setdefault(id(storage), cls(storage))


class Mirror:
    """A tensor that repeats what is stored elsewhere. From its first loan on, on any device, it is compared."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor
        self._contents: Contents | None = None
        _mirrors[id(tensor._storage)] = self

    def note_loan(self) -> None:
        self._contents = self._contents or Contents(self._tensor)

    def note_refill(self) -> None:
        self._contents = self._contents and Contents(self._tensor)

    def count_write(self) -> None:
        if self._contents is not None and self._contents.have_changed():
            self._tensor._storage.version += 1
            self._contents = None


_mirrors: weakref.WeakValueDictionary[int, Mirror] = weakref.WeakValueDictionary()
_watches: weakref.WeakValueDictionary[int, Watch] = weakref.WeakValueDictionary()
loans_of_watched = [0]  # the total of all watches
# By the id of each shared storage, its loans. A borrowed one has none. As a rule it is empty, which is quick to test.
shared: dict[int, list[Loan]] = {}


def lend_until_freed(tensor: Tensor, owner: object) -> None:
    """Another library can write to the tensor for as long as `owner` lives."""
    note_loan(tensor)
    if tensor._layout.backend == "cpu" and not tensor._storage.is_borrowed:
        weakref.finalize(owner, Loan(tensor).end).atexit = False


def note_loan(tensor: Tensor) -> None:
    if mirror := _mirrors.get(id(tensor._storage)):
        mirror.note_loan()


def count_writes(storage: Storage) -> None:
    for loan in list(shared.get(id(storage), ())):
        loan.count_write()
