"""How the dicts that cache plans, which hot paths read directly, are bounded and emptied."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")
# How often any tensor has been pointed at other memory. Whatever holds on to addresses watches this.
rebinds = [0]
_forgetters: list[Callable[[], None]] = []


def remember(cache: dict[Any, T], key: object, value: T, limit: int) -> T:
    """Store a value, first dropping the older half of a full cache."""
    if len(cache) >= limit:
        for old in list(cache)[: (limit + 1) // 2]:
            cache.pop(old, None)
    cache[key] = value
    return value


def on_forget(callback: Callable[[], None]) -> None:
    """Have `forget_plans` call a function that empties a cache."""
    _forgetters.append(callback)


def forget_plans() -> None:
    for callback in _forgetters:
        callback()
    rebinds[0] += 1  # programs and replayed optimizer steps plan anew when this moves
