"""What a call has overwritten, kept so that the call can be repeated as it first ran and leave no second mark."""

from __future__ import annotations

import contextlib
import enum
import numbers
import operator
import sys
from collections.abc import Iterator

import numpy as np

from opsmith.runtime.backend import Place
from opsmith.runtime.core.meta import Layout
from opsmith.runtime.core.mode import mode
from opsmith.runtime.core.nesting import flatten_nest, rebuild_nest
from opsmith.runtime.core.storage import Storage
from opsmith.runtime.dtypes import DType
from opsmith.runtime.planning.copying import copy_into, copy_of
from opsmith.runtime.tensor import Tensor, new_tensor

_UNKNOWN = object()
_KEPT = (Tensor, numbers.Number, str, bytes, type(None), enum.Enum, DType, Place, np.ndarray, np.generic)


class Journal:
    def __init__(self) -> None:
        # For each storage, the old elements of each window on it, in the order of the first writes.
        self._overwritten: dict[Storage, dict[tuple[Layout, int], Tensor]] = {}
        self._replaced: dict[tuple[int, str], tuple[object, str, object]] = {}
        self._rebound: dict[Tensor, Tensor] = {}

    def note_write(self, tensor: Tensor) -> None:
        base = tensor if tensor._base is None else tensor._base
        if base.is_leaf:  # one with a history is no state
            windows, window = self._overwritten.setdefault(tensor._storage, {}), (tensor._layout, tensor._address)
            if window not in windows:
                windows[window] = copy_of(tensor)

    def note_assignment(self, owner: object, name: str) -> None:
        self._replaced.setdefault((id(owner), name), (owner, name, _earlier(vars(owner).get(name, _UNKNOWN))))

    def note_rebinding(self, tensor: Tensor) -> None:
        self._rebound.setdefault(tensor, tensor.detach())

    def covers(self, tensor: Tensor) -> bool:
        return tensor._storage in self._overwritten

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        outer = mode.journals
        mode.journals = (*outer, self)
        try:
            yield
        finally:
            mode.journals = outer
        # The call's own temporaries go. Each is held only by the dict, the loop and the argument.
        self._overwritten = {
            storage: self._overwritten[storage] for storage in self._overwritten if sys.getrefcount(storage) > 3
        }

    @contextlib.contextmanager
    def rewound(self) -> Iterator[None]:
        """The old state holds inside the block. Then the present one is back, and counts as never written."""
        with contextlib.ExitStack() as undo:
            for storage, windows in self._overwritten.items():
                undo.callback(setattr, storage, "version", storage.version)
                for (layout, address), old in reversed(windows.items()):
                    window = new_tensor(layout, storage, address)
                    undo.callback(copy_into, window, copy_of(window))
                    copy_into(window, old)
            for owner, name, value in self._replaced.values():
                if name in vars(owner):
                    undo.callback(setattr, owner, name, vars(owner)[name])
                    if value is not _UNKNOWN:
                        setattr(owner, name, value)
            for tensor, old in self._rebound.items():
                undo.callback(setattr, tensor._storage, "version", tensor._storage.version)
                undo.callback(tensor._rebind, tensor.detach())
                tensor._rebind(old)
            yield


def _earlier(value: object) -> object:
    """What to keep of an attribute's old value. Anything with a history would keep every earlier step alive."""
    leaves, nesting = flatten_nest(value)
    if not all(isinstance(leaf, _KEPT) for leaf in leaves):
        return _UNKNOWN
    kept = [_without_history(leaf) for leaf in leaves]
    try:
        return value if all(map(operator.is_, kept, leaves)) else rebuild_nest(nesting, kept)
    except TypeError:  # a container with a constructor of its own, as defaultdict has
        return _UNKNOWN


def _without_history(value: object) -> object:
    if isinstance(value, Tensor) and not value.is_leaf:
        value = value.detach()
        value._tracked = True
    return value
