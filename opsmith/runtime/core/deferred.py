"""Imports that wait until the module is used."""

from __future__ import annotations

import importlib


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
