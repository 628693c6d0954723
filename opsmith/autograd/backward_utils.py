"""Containers keyed by a program's values. A value hashes by identity here, so the built-in ones do the work."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable
from typing import Any

__all__ = ["ValueDict", "ValueSet"]


class ValueDict(collections.UserDict[Any, Any]):
    """With a `default_factory`, reading a missing key stores what that makes."""

    def __init__(self, iter: Any = None, *, default_factory: Callable[[], Any] | None = None) -> None:
        super().__init__(iter)
        self.default_factory = default_factory

    def __missing__(self, key: Any) -> Any:
        if self.default_factory is None:
            raise KeyError(key)
        return self.data.setdefault(key, self.default_factory())


class ValueSet(set[Any]):
    def __init__(self, iter: Iterable[Any] | None = None) -> None:
        super().__init__(() if iter is None else iter)
