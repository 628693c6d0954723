"""Valid arguments for any op, made from its spec."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from opsmith.runtime.dtypes import as_dtype
from opsmith.runtime.op import Op
from opsmith.testing.cases import RANGES
from opsmith.testing.search import Search, dtypes_of


def calls_for(op: Op, dtype: object = "float32", seed: int = 0) -> Iterator[list[Any]]:
    """Argument lists for the op's binding, each of new Tensors and then attributes. There may be none."""
    if as_dtype(dtype) in dtypes_of(op):
        for case in Search(op, as_dtype(dtype), seed):
            cases = case.in_each_range()
            yield cases[2 if len(cases) == len(RANGES) else 0].arguments()
