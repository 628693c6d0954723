"""Lets a program show what is being compiled."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

Listener = Callable[[str | None], object]
_listeners: list[Listener] = []


@contextlib.contextmanager
def watch_compiles(listener: Listener) -> Iterator[None]:
    """Call `listener(name)` when a kernel starts compiling, and `listener(None)` when it is done."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextlib.contextmanager
def compiling(name: str) -> Iterator[None]:
    for listener in _listeners:
        listener(name)
    try:
        yield
    finally:
        for listener in _listeners:
            listener(None)
