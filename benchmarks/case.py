"""What a benchmark is made of."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import ModuleType

Work = Callable[[], object]
SUITES = (
    "real",
    "generator",
    "edit",
    "startup",
    "dispatch",
    "matmul",
    "optimizers",
    "ops",
    "shapes",
    "indexing",
    "images",
    "arraywise",
    "layers",
    "twins",
    "training",
    "programs",
    "lowering",
    "amp",
    "export",
    "torch_optim",
)


@dataclass(frozen=True)
class Case:
    """Contenders are named `library` or `library:mode`. Each sets itself up, and returns the work to time.

    The first `ours` are ours. `target` is the least ratio of the fastest other's time to theirs. With `memory`, what
    is compared is how far the work raises the peak memory of a fresh process. With `counted`, it is the bytes that the
    work returns.
    """

    name: str
    target: float
    contenders: Mapping[str, Callable[[], Work]]
    memory: bool = False
    ours: int = 1
    counted: bool = False


def cases_of(suite: str) -> list[Case]:
    cases: list[Case] = importlib.import_module(f"benchmarks.suites.{suite}").cases()
    return cases


def modules_of(package: ModuleType) -> list[ModuleType]:
    names = sorted(module.name for module in pkgutil.iter_modules(package.__path__))
    return [importlib.import_module(f"{package.__name__}.{name}") for name in names]
