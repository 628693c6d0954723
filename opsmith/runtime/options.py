"""What a tensor tells an optimizer about itself. Edits are counted, so that a step need not look at each tensor."""

from __future__ import annotations

import copy
from typing import Any

edits = [0]


class CountedDict(dict[str, Any]):
    """A dict whose every change adds to `edits`."""


def _counting(name: str) -> Any:
    def change(self: CountedDict, *args: Any, **kwargs: Any) -> Any:
        edits[0] += 1
        return getattr(dict, name)(self, *args, **kwargs)

    return change


for _name in ("__setitem__", "__delitem__", "__ior__", "clear", "pop", "popitem", "setdefault", "update"):
    setattr(CountedDict, _name, _counting(_name))


class Option:
    """An attribute with a default, whose every assignment adds to `edits`."""

    def __init__(self, default: object) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, tensor: object, owner: type | None = None) -> Any:
        if tensor is None:
            return self
        own = vars(tensor)
        return own[self._name] if self._name in own else own.setdefault(self._name, copy.copy(self._default))

    def __set__(self, tensor: object, value: object) -> None:
        vars(tensor)[self._name] = value
        edits[0] += 1
