"""Names that a module does not hold: those that it loads late, and those of Paddle's that `gaps.json` says we lack."""

from __future__ import annotations

import functools
import importlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NoReturn

LISTING = Path(__file__).with_name("gaps.json")


@functools.cache
def lacking() -> dict[str, list[str]]:
    listed: dict[str, str] = json.loads(LISTING.read_text())
    return {owner: names.split() for owner, names in listed.items()}


def no_attribute(owner: str, name: str) -> AttributeError:
    """`owner` is the full name of a module, or of a class."""
    theirs = owner.replace("opsmith", "paddle", 1)
    if not name.startswith("_") and name in lacking().get(theirs, ()):
        return AttributeError(f"{theirs}.{name} is in PaddlePaddle, but not in opsmith; see docs/paddle.md")
    return AttributeError(f"module {owner!r} has no attribute {name!r}")


def late_names(namespace: dict[str, object], homes: Mapping[str, str]) -> Callable[[str], object]:
    """A module's `__getattr__`. `homes` lists the names of each module that it is to import them from at first use.

    The last part of a home's own name, if it is listed, stands for that module.
    """

    def find(name: str) -> object:
        for home, names in homes.items():
            if name in names.split():
                module = importlib.import_module(home)
                namespace[name] = module if home.endswith(f".{name}") else getattr(module, name)
                return namespace[name]
        raise no_attribute(str(namespace["__name__"]), name)

    return find


class Gap:
    """Stands in a class for a member that it lacks. A `__getattr__` would slow the reading of every other member."""

    def __init__(self, owner: str, name: str) -> None:
        self._owner, self._name = owner, name

    def __get__(self, instance: object, owner: type) -> NoReturn:
        raise no_attribute(self._owner, self._name)
