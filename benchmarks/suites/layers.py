"""The cases of `benchmarks/layers/`, forward and backward."""

from __future__ import annotations

import importlib
import pkgutil

from benchmarks import layers
from benchmarks.case import Case


def cases() -> list[Case]:
    families = sorted(module.name for module in pkgutil.iter_modules(layers.__path__))
    return [case for family in families for case in importlib.import_module(f"benchmarks.layers.{family}").cases()]
