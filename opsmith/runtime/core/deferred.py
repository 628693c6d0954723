"""Imports that wait until the module is used."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping


class DeferredModule:
    """Stands under `alias` in a module's namespace. Its first use imports the module `name`, which takes its place."""

    def __init__(self, name: str, alias: str, namespace: dict[str, object]) -> None:
        self._name, self._alias, self._namespace = name, alias, namespace

    def __getattr__(self, attribute: str) -> object:
        if attribute.startswith("__"):  # a debugger or doctest that is only looking
            raise AttributeError(attribute)
        module = importlib.import_module(self._name, str(self._namespace["__package__"]))
        self._namespace[self._alias] = module
        return getattr(module, attribute)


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
        raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")

    return find
