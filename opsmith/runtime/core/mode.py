"""Each thread's mode: whether gradients are recorded, and what stands between a `_C_ops` call and eager dispatch."""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from opsmith.runtime.core.user_lines import Location
    from opsmith.runtime.eager.journal import Journal
    from opsmith.runtime.ops.autocast import Policy
    from opsmith.runtime.ops.definition import OpDefinition


class Handler(Protocol):
    """Takes a thread's `_C_ops` calls: to append them to a program, or to gather them into one launch."""

    builds_program: bool

    def __call__(self, op_class: Any, *arguments: Any) -> Any: ...

    def before_host_access(self) -> None:
        """Called before Python reads or writes a tensor's elements."""

    def before_gradient_access(self, tensors: Iterable[Any], owner: object = None) -> None:
        """Called before the `grad` of these tensors is used or set, by `owner` if that is an optimizer."""

    def before_gradient_read(self, tensor: Any) -> None:
        """Called, in place of that, before the `grad` property hands one out."""


@dataclass(eq=False, frozen=True, slots=True)
class Forward:
    """One forward call, whose gradient is being computed. `op` is None for a PyLayer or a traced function."""

    name: str
    op: OpDefinition | None
    location: Location | None = None


class Call(NamedTuple):
    """An op that has just run, as a watcher sees it. `operation` is its place in a program, if it has one."""

    op_class: Any
    arguments: Any
    result: Any
    gradient_of: Forward | None
    operation: Any = None


Watcher = Callable[[Call], None]


class _Mode(threading.local):
    """`route` follows from `handler`, `amp` and `watchers`, so those change only through this module's functions.

    It is None in plain eager mode, and is then all that a binding looks at.
    """

    def __init__(self) -> None:
        self.route: Callable[..., Any] | None = None
        self.handler: Handler | None = None
        self.amp: Policy | None = None
        self.watchers: tuple[Watcher, ...] = ()
        self.journals: tuple[Journal, ...] = ()  # each is told of a write before it happens
        self.gradient_of: Forward | None = None
        self.grad_enabled = True
        self.skip: Any = None


mode = _Mode()


def in_dynamic_mode() -> bool:
    handler = mode.handler
    return handler is None or not handler.builds_program


def skip_flag() -> Any:
    """The bool that turns off the in-place ops that are appended to a program now."""
    return mode.skip


def set_skip_flag(flag: Any) -> None:
    mode.skip = flag


def _reroute() -> None:
    mode.route = _intercept if mode.watchers or (mode.amp is not None and mode.amp.is_on) else mode.handler


def _intercept(op_class: Any, *given: Any) -> Any:
    policy, handler, arguments = mode.amp, mode.handler, given
    if policy is not None and policy.is_on and not op_class.inplace:
        arguments = policy.cast(op_class.definition, given)  # type: ignore[assignment]
    result = op_class.run_eagerly(*arguments) if handler is None else handler(op_class, *arguments)
    if mode.watchers and (handler is None or not handler.builds_program):
        announce(Call(op_class, arguments, result, mode.gradient_of))
    return result


def announce(call: Call) -> None:
    with watched_by(()) as watchers:  # or they would see their own calls
        for watcher in watchers:
            watcher(call)


def set_handler(handler: Handler | None) -> Handler | None:
    """Returns the one that it replaces."""
    before, mode.handler = mode.handler, handler
    _reroute()
    return before


def set_watchers(watchers: Iterable[Watcher]) -> None:
    mode.watchers = tuple(watchers)
    _reroute()


@contextlib.contextmanager
def handled_by(handler: Handler | None) -> Iterator[None]:
    before = set_handler(handler)
    try:
        yield
    finally:
        set_handler(before)


@contextlib.contextmanager
def watched_by(watchers: Iterable[Watcher]) -> Iterator[tuple[Watcher, ...]]:
    before = mode.watchers
    set_watchers(watchers)
    try:
        yield before
    finally:
        set_watchers(before)


@contextlib.contextmanager
def casting(policy: Policy | None) -> Iterator[None]:
    before, mode.amp = mode.amp, policy
    _reroute()
    try:
        yield
    finally:
        mode.amp = before
        _reroute()


@contextlib.contextmanager
def differentiating(forward: Forward | None) -> Iterator[None]:
    """A gradient has the dtypes that its forward call chose, so nothing in it is cast again."""
    before, mode.gradient_of = mode.gradient_of, forward
    try:
        with casting(None):
            yield
    finally:
        mode.gradient_of = before


def at_each_resumption(decorate: Callable[..., Any], function: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a generator function so that a mode holds while it runs, and not in its consumer's code."""

    @functools.wraps(function)
    def generator(*args: Any, **kwargs: Any) -> Any:
        send, received = decorate(function(*args, **kwargs).send), None
        while True:
            try:
                value = send(received)
            except StopIteration as stop:
                return stop.value
            received = yield value

    return generator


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

        return at_each_resumption(self, function) if inspect.isgeneratorfunction(function) else switched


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
