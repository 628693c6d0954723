"""Where the variables of programs live between runs."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

from opsmith.runtime.tensor import Tensor


class Scope:
    """Parameters and optimizer state, by name. A startup program fills it, and main programs update it."""

    def __init__(self) -> None:
        self.variables: dict[str, Tensor] = {}
        self.version = 0  # changes when a name gets another tensor

    def find_var(self, name: str) -> Variable | None:
        return Variable(self.variables[name]) if name in self.variables else None


class Variable:
    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    def get_tensor(self) -> Tensor:
        return self._tensor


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
