"""Fills the kernel cache with what an op's valid calls launch."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from opsmith.runtime.backend import Run
from opsmith.runtime.buffer import Slot
from opsmith.runtime.compiler.progress import watch_compiles
from opsmith.runtime.cpu.pool import POOL
from opsmith.runtime.dtypes import DType
from opsmith.runtime.group import run_grouped
from opsmith.runtime.interpreter import Compile, Frame, Interpreter
from opsmith.runtime.op import Op
from opsmith.runtime.plan import Launch, Plan
from opsmith.runtime.switch import interpreted_by
from opsmith.testing.cases import Case, named_inputs
from opsmith.testing.samples import valid_cases
from opsmith.testing.trials import NoGradient, Trial, binding


class DryRun(Interpreter):
    """Compiles each plan and launches nothing, so results are zeros. Another target needs only another `build`."""

    def __init__(self, build: Compile | None = None) -> None:
        super().__init__(0)
        self.build = build

    def prepare(self, plan: Plan, compile: Compile, *, bare: bool, bound: Mapping[Slot, Any]) -> Run:
        (self.build or compile)(plan)
        return super().prepare(plan, compile, bare=bare, bound=bound)

    def launch(self, launch: Launch, frame: Frame) -> None:
        pass


@dataclass(slots=True)
class Warmed:
    op: str
    calls: int = 0
    compiled: int = 0
    errors: list[str] = field(default_factory=list)


def warm(op: Op, dtype: DType, build: Compile | None = None) -> Warmed:
    """Compile the op, its in-place and grouped forms, and its gradient."""
    warmed = Warmed(op.name)

    def count(kernel: str | None) -> None:
        warmed.compiled += kernel is not None

    with watch_compiles(count):
        POOL.start()  # its workers are compiled too, and no sample is large enough to wake them
        for case in valid_cases(op, dtype):
            warmed.calls += 1
            try:
                with interpreted_by(DryRun(build)):
                    _every_form(case)
            except Exception as error:  # a kernel that does not compile must not stop the others
                warmed.errors.append(f"{op.name} ({case}): {error}")
                break
    return warmed


def _every_form(case: Case) -> None:
    op = case.op
    Trial(case).results()
    if any(output.inplace for output in op.outputs):
        with contextlib.suppress(ValueError):  # the result may not fit into the input
            Trial(case, inplace=True).results()
            run_grouped(binding(op, inplace=True), [case.arguments(), case.arguments()], None)
    if op.name.endswith("_"):
        return
    # A gradient kernel is compiled for each set of wanted gradients: one, all, or all but a first layer's input.
    floats = [name for name, draw in named_inputs(op, case.values) if draw.dtype.kind == "float"]
    names = tuple(name for name in floats if _differentiate(case, (name,)))
    for by in itertools.filterfalse(lambda subset: len(subset) < 2, (names, names[1:])):
        _differentiate(case, by)


def _differentiate(case: Case, by: tuple[str, ...]) -> bool:
    try:
        return bool(Trial(case, 1, by).results())
    except NoGradient:
        return False
