"""A bound for the dicts that cache plans, which hot paths read directly."""

from __future__ import annotations

from typing import Any, TypeVar

T = TypeVar("T")


def remember(cache: dict[Any, T], key: object, value: T, limit: int) -> T:
    """Store a value, first dropping the older half of a full cache."""
    if len(cache) >= limit:
        for old in list(cache)[: (limit + 1) // 2]:
            cache.pop(old, None)
    cache[key] = value
    return value
