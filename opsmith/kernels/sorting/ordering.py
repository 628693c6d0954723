"""The order in which every device sorts."""

from __future__ import annotations

from typing import Any


def precedes(a: Any, b: Any, descending: bool) -> Any:
    """Whether `a` comes strictly before `b`. NaN ranks above every number."""
    low, high = (b, a) if descending else (a, b)
    return (low < high) | ((high != high) & (low == low))
