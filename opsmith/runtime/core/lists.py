"""An op's inputs and outputs, some of which are lists, as one flat list and back."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

SEQUENCES = (list, tuple)


def lengths(values: Sequence[Any]) -> list[int | None]:
    return [len(value) if isinstance(value, SEQUENCES) else None for value in values]


def flatten(values: Iterable[Any]) -> list[Any]:
    return [item for value in values for item in (value if isinstance(value, SEQUENCES) else (value,))]


def flatten_like(values: Sequence[Any], sizes: Sequence[int | None]) -> list[Any]:
    """Like `flatten`, where None may stand for a whole list."""
    return flatten([None] * n if v is None and n is not None else v for v, n in zip(values, sizes, strict=True))


def regroup(flat: Sequence[Any], sizes: Sequence[int | None] | None) -> list[Any]:
    if sizes is None:
        return list(flat)
    items = iter(flat)
    return [next(items) if size is None else list(itertools.islice(items, size)) for size in sizes]
