"""Functions for `@arraywise` bodies that NumPy lacks. Like NumPy's own, they hand a traced array's call over to it."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeVar, cast

import numpy as np

T = TypeVar("T")


class Overriding(Protocol):
    def __array_function__(
        self, function: Callable[..., object], types: object, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> object: ...


def first_traced(values: Iterable[object]) -> Overriding | None:
    """The first value, in lists and tuples too, that overrides NumPy's functions."""
    for value in values:
        if isinstance(value, (list, tuple)):
            if (found := first_traced(value)) is not None:
                return found
        elif hasattr(type(value), "__array_function__") and not isinstance(value, np.ndarray):
            return cast(Overriding, value)
    return None


def stop_gradient(x: T) -> T:
    """`x`, with no gradient flowing back through it."""
    if (traced := first_traced([x])) is not None:
        return cast(T, traced.__array_function__(stop_gradient, (), (x,), {}))
    return x if _stopping.by is None else cast(T, _stopping.by(x))


class _Stopping(threading.local):
    by: Callable[[object], object] | None = None


_stopping = _Stopping()


@contextlib.contextmanager
def stopping_gradients_by(function: Callable[[object], object]) -> Iterator[None]:
    """On NumPy arrays `stop_gradient` calls this, so that finite differences can hold its values fixed."""
    before, _stopping.by = _stopping.by, function
    try:
        yield
    finally:
        _stopping.by = before
