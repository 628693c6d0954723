"""Keeps the names in generated code apart."""

from __future__ import annotations

from collections.abc import Collection


def unique(name: str, taken: set[str], reserved: Collection[str] = ()) -> str:
    """`name`, with as many `_` after it as make it new. It is added to `taken`."""
    while name in taken or name in reserved:
        name += "_"
    taken.add(name)
    return name
