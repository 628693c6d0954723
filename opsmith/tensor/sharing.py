"""Tensors on memory that another library also holds.

In-place ops find overlapping operands, and autograd finds overwritten ones, by comparing Storage objects. So
memory that comes in twice, or goes out and comes back, must get the Storage that it has already.
CUDA keeps a GPU's addresses apart from the host's, so one list of ranges serves both.
"""

from __future__ import annotations

import bisect
import gc
import threading
import weakref
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from opsmith.runtime.autograd.foreign_writes import lend_until_freed, note_loan, shared
from opsmith.runtime.backend import get_backend
from opsmith.runtime.core.caching import rebinds
from opsmith.runtime.core.meta import Layout
from opsmith.runtime.core.mode import mode
from opsmith.runtime.core.storage import Storage
from opsmith.runtime.tensor import Tensor, new_tensor

Array = np.ndarray[Any, Any]


class _Borrowed(Storage):
    """Another library's memory. `block` lists what keeps it alive."""

    __slots__ = ("__weakref__",)
    is_borrowed = True

    def __init__(self, block: list[object], address: int) -> None:
        super().__init__(block, address)
        shared[id(self)] = []
        weakref.finalize(self, shared.pop, id(self)).atexit = False

    @property
    def storage(self) -> Storage:
        return self


class _Loan:
    """Lives for as long as another library holds some of a storage."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage


class _Window:
    """Shows NumPy an array's memory as writable, and keeps something else alive with it."""

    def __init__(self, array: Array, keep: object) -> None:
        self.keep = array, keep
        interface = array.view(f"V{array.itemsize}").__array_interface__
        self.__array_interface__ = interface | {"data": (interface["data"][0], False)}


class _Span(NamedTuple):
    start: int
    end: int
    owner: weakref.ref[_Borrowed | _Loan]


class _Spans:
    """The address ranges that are shared at present: sorted, and none overlapping another."""

    def __init__(self) -> None:
        self.spans: list[_Span] = []
        self.limit = 64
        self.lock = threading.RLock()

    def claim(self, bounds: tuple[int, int], keep: object, new: _Borrowed | _Loan) -> _Borrowed | _Loan:
        """The owner of memory that these bytes overlap, or else `new`. `keep` keeps the bytes alive."""
        start, end = bounds
        with self.lock:
            if len(self.spans) > self.limit:
                self.spans = [span for span in self.spans if span.owner() is not None]
                self.limit = 2 * len(self.spans) + 64
            first = bisect.bisect_right(self.spans, start, key=lambda span: span.end)
            last = bisect.bisect_left(self.spans, end, key=lambda span: span.start)
            live = [(span, owner) for span in self.spans[first:last] if (owner := span.owner()) is not None]
            owner = live[0][1] if live else new
            if live:
                known = live[0][0]
                if isinstance(owner, _Borrowed) and (start < known.start or end > known.end):
                    owner.block.append(keep)
                for _, other in live[1:]:
                    _merge(other.storage, owner.storage)
                start, end = min(start, known.start), max(end, live[-1][0].end)
            self.spans[first:last] = [_Span(start, end, weakref.ref(owner))]
        return owner


def _merge(old: Storage, new: Storage) -> None:
    """Two imports have turned out to be parts of one block. It is rare, so the tensors on one are searched for."""
    if old is not new and isinstance(old, _Borrowed):
        for holder in gc.get_referrers(old):
            if isinstance(holder, Tensor):
                holder._storage = new
        if isinstance(new, _Borrowed):
            new.block += old.block
        rebinds[0] += 1


_SHARED = _Spans()


def borrow(array: Array) -> Tensor:
    """A tensor on the array's memory."""
    tensor = get_backend("cpu").from_host(array, share=True)
    if array.size:
        whole = array  # slices of one array count as one block, as a tensor's views do
        while isinstance(whole.base, np.ndarray):
            whole = whole.base
        exported = getattr(whole.base, "storage", None)  # set if it came from numpy.asarray(tensor)
        if isinstance(exported, Storage):
            tensor._storage = exported
        else:
            tensor._storage = _SHARED.claim(byte_bounds(whole), whole, _Borrowed([whole], tensor._address)).storage
    return tensor


def lend(tensor: Tensor) -> Array:
    """An array on the tensor's memory, which `borrow` recognises after a trip through any other library."""
    _run_held_calls()
    array = get_backend("cpu").to_host(tensor)
    lend_until_freed(tensor, array)
    return writable(array, _SHARED.claim(byte_bounds(array), array, _Loan(tensor._storage))) if array.size else array


def borrow_on_gpu(layout: Layout, address: int, keep: object) -> Tensor:
    """A tensor with elements, on a GPU's memory that `keep` keeps alive."""
    owner = _SHARED.claim(_bounds(layout, address), keep, _Borrowed([keep], address))
    return new_tensor(layout, owner.storage, address)


def lend_on_gpu(tensor: Tensor) -> object:
    """What another library must keep alive while it uses the memory. `borrow_on_gpu` recognises that meanwhile."""
    _run_held_calls()
    note_loan(tensor)
    loan = _Loan(tensor._storage)
    if not tensor.size:
        return loan
    return loan, _SHARED.claim(_bounds(tensor._layout, tensor._address), tensor._storage.block, loan)


def _bounds(layout: Layout, address: int) -> tuple[int, int]:
    itemsize = layout.dtype.itemsize
    reaches = [(size - 1) * stride * itemsize for size, stride in zip(layout.shape, layout.strides, strict=True)]
    return address + sum(min(x, 0) for x in reaches), address + sum(max(x, 0) for x in reaches) + itemsize


def _run_held_calls() -> None:
    if mode.handler is not None:
        mode.handler.before_host_access()


def writable(array: Array, keep: object = None) -> Array:
    return np.asarray(_Window(array, keep)).view(array.dtype)
