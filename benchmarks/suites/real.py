"""The cases of `benchmarks/real/`."""

from __future__ import annotations

from benchmarks import real
from benchmarks.case import Case, modules_of


def cases() -> list[Case]:
    return [case for module in modules_of(real) if hasattr(module, "cases") for case in module.cases()]
