"""Where the variables of programs live between runs."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import cast

import numpy as np

from opsmith.runtime.backend import Place, as_place
from opsmith.runtime.core.mode import handled_by
from opsmith.runtime.ops.argument_types import Array, PlaceLike
from opsmith.runtime.planning.copying import copy_into
from opsmith.runtime.tensor import Tensor, tensor_from_array


class Scope:
    """Parameters and optimizer state, by name. A startup program fills it, and main programs update it."""

    def __init__(self) -> None:
        self.variables: dict[str, Tensor] = {}
        self.version = 0  # changes when a name gets another tensor

    def find_var(self, name: str) -> Variable | None:
        return Variable(self.variables[name]) if name in self.variables else None

    def var(self, name: str) -> Variable:
        """The variable of this name, which is made empty if there is none."""
        if name not in self.variables:
            self.variables[name] = tensor_from_array(np.empty(0, np.float32))
            self.version += 1
        return Variable(self.variables[name])


class Variable:
    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    def get_tensor(self) -> ScopeTensor:
        self._tensor.__class__ = ScopeTensor
        return cast(ScopeTensor, self._tensor)


class ScopeTensor(Tensor):
    """A variable's tensor."""

    __slots__ = ()

    def set(self, array: Array, place: PlaceLike) -> None:
        """Take the array's elements, shape and dtype, at this place."""
        overwrite(self, np.asarray(array), as_place(place))


def overwrite(tensor: Tensor, array: Array, place: Place) -> None:
    """In the memory that the tensor has, if that fits, so that plans which hold its address stay."""
    with handled_by(None):
        source = tensor_from_array(array, str(place))
        if source.meta == tensor.meta and tensor.place == place:
            copy_into(tensor, source)
        else:
            tensor._replace_data(source)


class _Current(threading.local):
    scope = Scope()


_current = _Current()


def global_scope() -> Scope:
    return _current.scope


@contextlib.contextmanager
def scope_guard(scope: Scope) -> Iterator[None]:
    """Run programs in `scope` inside the block."""
    if not isinstance(scope, Scope):
        raise TypeError(f"scope_guard: scope must be a Scope, got {type(scope).__name__}")
    before, _current.scope = _current.scope, scope
    try:
        yield
    finally:
        _current.scope = before
