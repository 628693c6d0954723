"""Valid arguments for any op, made from its spec."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from opsmith.runtime import dtypes
from opsmith.runtime.ops.definition import OpDefinition
from opsmith.testing.audit import Auditor, FloatIndex, WrongRank
from opsmith.testing.cases import Case, Draw
from opsmith.testing.comparing import is_finite
from opsmith.testing.search import Search, dtypes_of, refusal
from opsmith.testing.trials import Trial, keeping_random_state
from opsmith.testing.verdicts import is_deliberate


class Unfit(Exception):
    """A case is not one that the op was written for."""


def calls_for(op: OpDefinition, dtype: object = "float32", seed: int = 0) -> Iterator[list[Any]]:
    """Argument lists for the op's binding, each of new Tensors and then attributes. There may be none.

    Each has run as plain Python, within bounds and with finite results. Where the op fails on input that it
    accepted, that error is raised.
    """
    return (case.arguments() for case in valid_cases(op, dtype, seed))


def has_cpu_kernel(op: OpDefinition) -> bool:
    try:
        return not op.kernels or bool(op.implementation("cpu"))
    except NotImplementedError:
        return False


def valid_cases(op: OpDefinition, dtype: object, seed: int = 0, *, finite: bool = True) -> Iterator[Case]:
    if dtypes.as_dtype(dtype) in dtypes_of(op):
        for found in Search(op, dtypes.as_dtype(dtype), seed):
            case = None
            with keeping_random_state(), contextlib.suppress(Unfit):
                case = fitted(found, finite=finite)
            if case is not None:
                yield case


def fitted(case: Case, *, finite: bool = True) -> Case:
    """The case with values that the op takes, and maps to `finite` results. An error but Unfit is the op's fault."""
    reason = "its results were not finite in any range tried"
    for ranged in case.in_each_range():
        try:
            if is_finite(Trial(ranged).audited(Auditor(0))) or not finite:
                return ranged
        except FloatIndex as error:
            for other in _with_integers(case):
                with contextlib.suppress(Unfit):
                    return fitted(other, finite=finite)
            raise Unfit(str(error)) from None
        except Exception as error:
            if not (isinstance(error, WrongRank) or is_deliberate(error) or "values to unpack" in str(error)):
                raise
            reason = str(error)
    raise Unfit(reason)


def _with_integers(case: Case) -> Iterator[Case]:
    """The case with one of its later inputs as indices."""
    for position, draw in reversed(list(enumerate(case.values))):
        if isinstance(draw, Draw) and draw.dtype.is_inexact:
            values = (*case.values[:position], replace(draw, dtype=dtypes.int64), *case.values[position + 1 :])
            if refusal(other := replace(case, values=values)) is None:
                yield other
