"""Optimizers that average the parameters over the steps of another."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from opsmith import _C_ops
from opsmith.optimizer.argument_types import Parameters
from opsmith.optimizer.optimizer import Optimizer, Pair
from opsmith.runtime.core.mode import casting, in_dynamic_mode, no_grad
from opsmith.runtime.ir import builder
from opsmith.runtime.ir.core import Block, Program, Value
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.utils.hyperparameters import require_count, require_float

if TYPE_CHECKING:
    from opsmith.runtime.ir.execution.executor import Executor
    from opsmith.runtime.ir.spec_op import SpecOp


class LookAhead(Optimizer):
    """Zhang et al. (2019). After every `k` steps of `inner_optimizer`:

        slow += alpha * (param - slow)
        param = slow

    As in Paddle, `slow` starts as the parameter after the first step. The state dict leaves out the inner optimizer's.
    """

    _update_is_fixed = True

    def __init__(self, inner_optimizer: Optimizer, alpha: float = 0.5, k: int = 5, name: str | None = None) -> None:
        if not isinstance(inner_optimizer, Optimizer):
            raise TypeError(f"LookAhead: inner_optimizer must be an Optimizer, got {type(inner_optimizer).__name__}")
        if not 0 <= require_float(self, "alpha", alpha) <= 1:
            raise ValueError(f"LookAhead: alpha must be in [0, 1], got {alpha}")
        super().__init__(alpha, inner_optimizer._parameter_list or None, name=name)
        self.inner_optimizer, self.alpha, self.k = inner_optimizer, float(alpha), require_count(self, "k", k)

    def _decay_of(self, param: Tensor) -> None:
        """The gradient is not used."""

    def _create_accumulators(self, block: Block, parameters: Sequence[Tensor]) -> None:
        self._add_accumulators(parameters, "slow", phase=0.0)

    def _append_optimize_op(self, block: Block, param_and_grad: Pair) -> None:
        param = param_and_grad[0]
        slow, phase = self._get_accumulators(param, "slow", "phase")
        _C_ops.lookahead_(param, slow, phase, self.alpha, self.k)

    def step(self) -> None:
        if in_dynamic_mode():  # or else `apply_gradients` is called
            self.inner_optimizer.step()
        super().step()

    def apply_gradients(self, params_grads: Iterable[Pair]) -> list[SpecOp]:
        pairs = list(params_grads)
        return self.inner_optimizer.apply_gradients(pairs) + super().apply_gradients(pairs)

    def minimize(
        self,
        loss: TensorBase,
        startup_program: Program | None = None,
        parameters: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
    ) -> tuple[list[SpecOp], list[Pair]]:
        if isinstance(loss, Value):
            return super().minimize(loss, startup_program, parameters, no_grad_set)
        pairs = self.backward(loss, startup_program, parameters, no_grad_set)
        return self.apply_gradients(pairs), pairs


class ModelAverage(Optimizer):
    """Keeps each parameter's mean over its latest steps, for `apply` to put in its place. Step it after the optimizer.

    The mean covers the present window and the one before. A window ends once it has `average_window_rate` times all
    steps so far, within the two bounds. In a program, making it appends the ops, so make it after `minimize`.
    """

    _update_is_fixed = True
    _SUMS = ("sum_1", "sum_2", "sum_3")
    _COUNTS = ("num_accumulates", "old_num_accumulates", "num_updates")

    def __init__(
        self,
        average_window_rate: float,
        parameters: Parameters | None = None,
        min_average_window: int = 10000,
        max_average_window: int = 10000,
        name: str | None = None,
    ) -> None:
        is_built = not in_dynamic_mode()
        if is_built and parameters is None:
            parameters = builder.default_main_program().all_parameters()  # type: ignore[assignment]
        super().__init__(0.0, parameters, name=name)
        self.average_window = self._option("average_window_rate", average_window_rate)
        self.min_average_window = require_count(self, "min_average_window", min_average_window, 0)
        self.max_average_window = require_count(self, "max_average_window", max_average_window, min_average_window)
        self._is_built, self._applied = is_built, list[Tensor]()  # the parameters whose values have been saved
        if is_built:
            self.apply_gradients([(param, param) for param in self._parameter_list])
            self.apply_program, self.restore_program = Program(), Program()
            with builder.program_guard(self.apply_program):
                self._write_means()
            with builder.program_guard(self.restore_program):
                self._write_saved(self._started)

    def _decay_of(self, param: Tensor) -> None:
        """The gradient is not used."""

    def _create_accumulators(self, block: Block, parameters: Sequence[Tensor]) -> None:
        self._add_accumulators(parameters, *self._SUMS, "restore")
        for param in parameters:
            for name in self._COUNTS:
                self._add_accumulator(name, param, "int64", shape=[1])

    def _append_optimize_op(self, block: Block, param_and_grad: Pair) -> None:
        param, windows = param_and_grad[0], (self.average_window, self.max_average_window, self.min_average_window)
        first, second, third, *counts = self._get_accumulators(param, *self._SUMS, *self._COUNTS)
        present, earlier, updates = counts
        _C_ops.average_accumulates_(param, first, second, third, present, earlier, updates, *windows)

    def minimize(self, loss: TensorBase, *args: object, **kwargs: object) -> None:  # type: ignore[override]
        """`step` in eager mode. A program has the ops already."""
        if not self._is_built:
            self.step()

    @contextlib.contextmanager
    def apply(self, executor: Executor | None = None, need_restore: bool = True) -> Iterator[None]:
        """Inside the block each parameter is its mean, and after it too unless `need_restore`."""
        if self._is_built:
            _required(executor).run(self.apply_program)
        else:
            self._write_means()
        self._applied = list(self._started)
        try:
            yield
        finally:
            if need_restore:
                self.restore(executor)

    def restore(self, executor: Executor | None = None) -> None:
        """Put back what the parameters were before the latest `apply`."""
        if self._is_built and self._applied:
            _required(executor).run(self.restore_program)
        else:
            self._write_saved(self._applied)

    def _write_means(self) -> None:
        with no_grad(), casting(None):
            for param in self._started:
                first, second, third, present, earlier, _ = self._get_accumulators(param, *self._SUMS, *self._COUNTS)
                saved, count = self._get_accumulator("restore", param), (present + earlier).reshape([])
                _C_ops.assign_out_(param.astype(saved.dtype), saved)
                mean = _C_ops.where(count > 0, (first + second + third) / count.astype(saved.dtype), saved)
                _C_ops.assign_out_(mean.astype(param.dtype), param)

    def _write_saved(self, parameters: Iterable[Tensor]) -> None:
        with no_grad(), casting(None):
            for param in parameters:
                _C_ops.assign_out_(self._get_accumulator("restore", param).astype(param.dtype), param)


def _required(executor: Executor | None) -> Executor:
    if executor is None:
        raise RuntimeError("ModelAverage: in static mode, apply and restore need an executor")
    return executor
