"""Takes nested lists, tuples and dicts apart into leaves and a hashable description, and puts them back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple


class Nesting(NamedTuple):
    kind: type | None  # None for a leaf
    keys: tuple[Any, ...] = ()
    items: tuple[Nesting, ...] = ()

    def __str__(self) -> str:
        return "*" if self.kind is None else f"{self.kind.__name__}({', '.join(map(str, self.items))})"


LEAF = Nesting(None)


def flatten_nest(value: Any) -> tuple[list[Any], Nesting]:
    leaves: list[Any] = []
    return leaves, _flatten(value, leaves)


def _flatten(value: object, leaves: list[object]) -> Nesting:
    """A nested function that called itself would be a cycle, and keep the leaves until the next collection."""
    if isinstance(value, dict):
        return Nesting(type(value), tuple(value), tuple([_flatten(item, leaves) for item in value.values()]))
    if isinstance(value, (list, tuple)):
        return Nesting(type(value), (), tuple([_flatten(item, leaves) for item in value]))
    leaves.append(value)
    return LEAF


def rebuild_nest(nesting: Nesting, leaves: Sequence[Any]) -> Any:
    return _rebuild(nesting, iter(leaves))


def _rebuild(nesting: Nesting, leaves: Iterator[Any]) -> Any:
    kind: Any = nesting.kind
    if kind is None:
        return next(leaves)
    items = [_rebuild(item, leaves) for item in nesting.items]
    if issubclass(kind, dict):
        return kind(zip(nesting.keys, items, strict=True))
    return kind(*items) if hasattr(kind, "_fields") else kind(items)
