"""Lets a program show what is being compiled."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

Listener = Callable[[str | None], object]
_listeners: list[Listener] = []
_op_name = ContextVar("op_name", default="")


@contextlib.contextmanager
def watch_compiles(listener: Listener) -> Iterator[None]:
    """Call `listener(name)` when a kernel starts compiling, and `listener(None)` when it is done.

    The name is that of the op which needs the kernel, with the dtypes, as in `layer_norm_grad (float32)`.
    """
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextlib.contextmanager
def for_op(op_name: str) -> Iterator[None]:
    """Report what the block compiles under this op's name, or under its own if the name is empty."""
    token = _op_name.set(op_name)
    try:
        yield
    finally:
        _op_name.reset(token)


@contextlib.contextmanager
def compiling(label: str) -> Iterator[None]:
    """`label` is a kernel's name, and then its dtypes in brackets."""
    kernel, bracket, details = label.partition(" (")
    name = (_op_name.get() or kernel) + bracket + details
    for listener in _listeners:
        listener(name)
    try:
        yield
    finally:
        for listener in _listeners:
            listener(None)
