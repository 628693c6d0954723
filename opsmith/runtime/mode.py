"""Each thread's mode: whether gradients are recorded, and who takes `_C_ops` calls instead of eager dispatch."""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol


class Handler(Protocol):
    """Takes a thread's `_C_ops` calls: to append them to a program, or to gather them into one launch."""

    def __call__(self, op_class: Any, *arguments: Any) -> Any: ...

    def before_host_access(self) -> None:
        """Called before Python reads or writes a tensor's elements."""

    def before_gradient_access(self, tensors: Iterable[Any], owner: object = None) -> None:
        """Called before the `grad` of these tensors is read or set, by `owner` if that is an optimizer."""


class _Mode(threading.local):
    def __init__(self) -> None:
        self.handler: Handler | None = None
        self.grad_enabled = True


mode = _Mode()


@contextlib.contextmanager
def handled_by(handler: Handler | None) -> Iterator[None]:
    before, mode.handler = mode.handler, handler
    try:
        yield
    finally:
        mode.handler = before


class _GradSwitch:
    enabled: bool
    _before: list[bool]

    def __new__(cls, function: Callable[..., Any] | None = None) -> Any:
        self = super().__new__(cls)
        self._before = []
        return self if function is None else self(function)

    def __enter__(self) -> None:
        self._before.append(mode.grad_enabled)
        mode.grad_enabled = self.enabled

    def __exit__(self, *_: object) -> None:
        mode.grad_enabled = self._before.pop()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def switched(*args: Any, **kwargs: Any) -> Any:
            before, mode.grad_enabled = mode.grad_enabled, self.enabled
            try:
                return function(*args, **kwargs)
            finally:
                mode.grad_enabled = before

        @functools.wraps(function)
        def switched_generator(*args: Any, **kwargs: Any) -> Any:
            send, received = self(function(*args, **kwargs).send), None
            while True:
                try:
                    value = send(received)
                except StopIteration as stop:
                    return stop.value
                received = yield value

        return switched_generator if inspect.isgeneratorfunction(function) else switched


class no_grad(_GradSwitch):
    """A context manager or decorator inside which ops record nothing for gradients."""

    enabled = False


class enable_grad(_GradSwitch):
    """A context manager or decorator that undoes an enclosing `no_grad`."""

    enabled = True


class set_grad_enabled:
    """Turn recording on or off, from now on or for the length of a `with` block."""

    def __init__(self, mode: bool) -> None:
        self._before = _switch(bool(mode))

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        _switch(self._before)


def _switch(enabled: bool) -> bool:
    before, mode.grad_enabled = mode.grad_enabled, enabled
    return before


def is_grad_enabled() -> bool:
    return mode.grad_enabled
