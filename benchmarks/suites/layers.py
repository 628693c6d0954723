"""The cases of `benchmarks/layers/`, forward and backward."""

from __future__ import annotations

from benchmarks import layers
from benchmarks.case import Case, modules_of


def cases() -> list[Case]:
    return [case for module in modules_of(layers) for case in module.cases()]
