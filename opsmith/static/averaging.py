"""Moving averages of a program's parameters."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import cast

from opsmith.runtime.core import naming
from opsmith.runtime.core.mode import in_dynamic_mode, no_grad
from opsmith.runtime.ir.builder import default_main_program, program_guard
from opsmith.runtime.ir.core import Program
from opsmith.runtime.ir.execution.executor import Executor
from opsmith.runtime.tensor import Tensor
from opsmith.static.functions import create_global_var
from opsmith.tensor import assign, where


class ExponentialMovingAverage:
    """For each parameter that the main program has so far, and whose `do_model_average` is set:

        average = decay * average + (1 - decay) * param

    With the tensor `thres_steps`, the decay is at most `(1 + thres_steps) / (10 + thres_steps)`. The averages start
    at zero, so `apply` divides them by the total weight of the steps.
    """

    def __init__(self, decay: float = 0.999, thres_steps: Tensor | None = None, name: str | None = None) -> None:
        if in_dynamic_mode():
            raise RuntimeError("ExponentialMovingAverage works only in static mode")
        if not 0 <= decay < 1:
            raise ValueError(f"ExponentialMovingAverage: decay must be in [0, 1), got {decay}")
        self._decay, self._thres_steps = decay, thres_steps

        def state(label: str, shape: list[int], dtype: str) -> Tensor:
            return create_global_var(shape, 0, dtype, name=naming.generate(f"{name or ''}{label}"))

        parameters = cast("list[Tensor]", default_main_program().all_parameters())
        parameters = [x for x in parameters if getattr(x, "do_model_average", True) and x.dtype.kind == "float"]
        self._weight = state("ema_weight", [], "float64")
        self._averages = {x: state(f"{x.name}_ema", x.shape, x.dtype.compute) for x in parameters}
        backups = {x: state(f"{x.name}_ema_backup", x.shape, x.dtype) for x in parameters}
        self.apply_program, self.restore_program = Program(), Program()
        with program_guard(self.apply_program), no_grad():
            for param, average in self._averages.items():
                assign(param, backups[param])
                corrected = (average / self._weight.astype(average.dtype)).astype(param.dtype)
                assign(where(self._weight > 0, corrected, param), param)
        with program_guard(self.restore_program), no_grad():
            for param, backup in backups.items():
                assign(backup, param)

    def update(self) -> None:
        """Append the ops that move the averages. Call it after the optimizer's `minimize`."""
        with no_grad():
            decay: float | Tensor = self._decay
            if self._thres_steps is not None:
                steps = self._thres_steps.astype("float64").reshape([])
                decay = ((1 + steps) / (10 + steps)).clip(max=self._decay)
            assign(decay * self._weight + (1 - decay), self._weight)
            for param, average in self._averages.items():
                rate = 1 - decay if isinstance(decay, (int, float)) else (1 - decay).astype(average.dtype)
                assign(average + rate * (param.astype(average.dtype) - average), average)

    @contextlib.contextmanager
    def apply(self, executor: Executor, need_restore: bool = True) -> Iterator[None]:
        """Put the averages in the parameters' place, inside the block or else until `restore`."""
        executor.run(self.apply_program)
        try:
            yield
        finally:
            if need_restore:
                self.restore(executor)

    def restore(self, executor: Executor) -> None:
        executor.run(self.restore_program)
