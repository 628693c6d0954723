"""Fills the kernel cache with what an op's valid calls launch."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from opsmith.runtime.backend import Run
from opsmith.runtime.compiler.progress import watch_compiles
from opsmith.runtime.cpu.pool import POOL
from opsmith.runtime.dtypes import DType
from opsmith.runtime.eager.group import run_grouped
from opsmith.runtime.interpreter.plan_interpreter import Compile, Frame, Interpreter
from opsmith.runtime.interpreter.selection import interpreted_by
from opsmith.runtime.ops.definition import OpDefinition
from opsmith.runtime.plans.buffer import Slot
from opsmith.runtime.plans.plan import Launch, Plan
from opsmith.runtime.tensor import tensor_from_array
from opsmith.testing.cases import named_inputs
from opsmith.testing.samples import has_cpu_kernel, valid_cases
from opsmith.testing.search import Search
from opsmith.testing.trials import NoGradient, Trial, binding


class DryRun(Interpreter):
    """Compiles each plan and launches nothing, so results are zeros."""

    compiles_plans = True

    def __init__(self) -> None:
        super().__init__(0)

    def prepare(self, plan: Plan, compile: Compile, *, bare: bool, bound: Mapping[Slot, Any]) -> Run:
        compile(plan)
        return super().prepare(plan, compile, bare=bare, bound=bound)

    def launch(self, launch: Launch, frame: Frame) -> None:
        pass


@dataclass(slots=True)
class Warmed:
    op: str
    calls: int = 0
    compiled: int = 0
    error: str | None = None
    given: str = ""  # the input that led to the error


def warm(op: OpDefinition, dtype: DType, place: str = "cpu") -> Warmed:
    """Compile the op, its in-place and grouped forms, and its gradient. For CUDA, the device must be one that only
    compiles."""
    warmed = Warmed(op.name)

    def count(kernel: str | None) -> None:
        warmed.compiled += kernel is not None and (place == "cpu" or " for sm_" in kernel)

    with watch_compiles(count):
        if place == "cpu":
            POOL.start()  # its workers are compiled too, and no sample is large enough to wake them
        try:
            warmed.given = searching = f"while looking for {dtype} input"
            can_try = has_cpu_kernel(op) or place == "cpu"
            for case in valid_cases(op, dtype, finite=False) if can_try else Search(op, dtype, 0):
                warmed.calls, warmed.given = warmed.calls + 1, str(case)
                with interpreted_by(DryRun() if place == "cpu" else None):
                    _every_form(Trial(case, place=place))
                warmed.given = searching
        except Exception as error:  # a kernel that does not compile must not stop the others
            warmed.error = str(error)
    return warmed


def _every_form(trial: Trial) -> None:
    op = trial.op
    trial.results()
    if any(output.inplace for output in op.outputs):
        with contextlib.suppress(ValueError):  # the result may not fit into the input
            replace(trial, inplace=True).results()
            arrays = trial.inputs().values()
            calls = [trial.arguments([tensor_from_array(array, trial.place) for array in arrays]) for _ in range(2)]
            run_grouped(binding(op, inplace=True), calls, None)
    if op.name.endswith("_"):
        return
    # A gradient kernel is compiled for each set of wanted gradients: one, all, or all but a first layer's input.
    floats = [name for name, draw in named_inputs(op, trial.case.values) if draw.dtype.is_inexact]
    names = tuple(name for name in floats if _differentiate(trial, (name,)))
    for by in itertools.filterfalse(lambda subset: len(subset) < 2, (names, names[1:])):
        _differentiate(trial, by)


def _differentiate(trial: Trial, by: tuple[str, ...]) -> bool:
    try:
        return bool(replace(trial, order=1, by=by).results())
    except NoGradient:
        return False
