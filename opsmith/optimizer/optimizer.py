"""What users call on any optimizer: its steps, its learning rate and its state."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, cast

from opsmith.optimizer import state
from opsmith.optimizer.groups import as_groups, multiples_of, parameters_of
from opsmith.optimizer.lr import LRScheduler
from opsmith.optimizer.recording import RecordedStep
from opsmith.optimizer.updating import Pair as Pair
from opsmith.optimizer.updating import Updater
from opsmith.optimizer.updating import fraction as fraction
from opsmith.runtime.autograd.selected_rows import SelectedRows
from opsmith.runtime.core.mode import in_dynamic_mode, mode
from opsmith.runtime.ir import builder
from opsmith.runtime.ir.core import Program, Value
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.tensor import ZEROED, Tensor, TensorBase

if TYPE_CHECKING:
    from opsmith.jit.tracer import Tracer


class Optimizer(Updater):
    """A subclass defines `_create_accumulators` and `_append_optimize_op`; this class does the rest.

    `parameters` is a list of tensors, or of groups: dicts with "params" and their own options. A group's
    "learning_rate" multiplies the optimizer's, and any other option `x` stands in for `self._x` during the hooks.
    """

    def __deepcopy__(self, memo: dict[int, Any]) -> Optimizer:
        twin = memo[id(self)] = object.__new__(type(self))
        vars(twin).update(copy.deepcopy(vars(self), memo))
        for old, new in zip(self._parameter_list, twin._parameter_list, strict=True):
            new.name = old.name  # an option may be a function of the name
        return twin

    @property
    def _learning_rate(self) -> Any:
        """The float or the scheduler."""
        return self._rates.source

    @_learning_rate.setter
    def _learning_rate(self, source: Any) -> None:
        self._rates.set(source)

    def get_lr(self) -> float:
        return self._rates.value()

    def set_lr(self, value: float) -> None:
        if callable(self._rates.source):
            raise RuntimeError("set_lr: the learning rate comes from a scheduler or a tensor")
        if callable(value):
            raise TypeError(f"set_lr: value must be a float, got {type(value).__name__}; see set_lr_scheduler")
        self._rates.set(value)

    def set_lr_scheduler(self, scheduler: LRScheduler) -> None:
        if not isinstance(scheduler, LRScheduler):
            raise TypeError(f"set_lr_scheduler: scheduler must be an LRScheduler, got {type(scheduler).__name__}")
        self._rates.set(scheduler)

    def _add_param_group(self, param_group: Mapping[str, Any]) -> None:
        groups = self._param_groups + as_groups([param_group])
        self._parameter_list, self._param_groups = parameters_of(groups), groups
        self._initial_multiples += multiples_of(groups[-1:])

    def state_dict(self) -> dict[str, Any]:
        """The accumulators and master weights themselves, keyed by position, and the state of the learning rate."""
        return state.state_of(self)

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Copy in a saved state, or raise ValueError and change nothing if it does not fit."""
        state.load_state(self, state_dict)

    load_state_dict = set_state_dict

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Reset the parameters' gradients to zeros, or to None. One that is stored as rows always becomes None."""
        self._announce()
        cleared = ZEROED if set_to_zero else None
        if SelectedRows.have_been_made or mode.handler is not None:
            for parameter in self._parameter_list:
                if parameter._grad is not None and parameter._grad._rows is not None:
                    parameter._grad = None
        for parameter in self._parameter_list:
            if parameter._grad is not None:
                parameter._grad = cleared

    clear_gradients = clear_grad

    def step(self) -> None:
        """Update every parameter that has a gradient."""
        self._require_eager_parameters()
        if not in_dynamic_mode():  # inside to_static
            self.apply_gradients(self._current_gradients())
            return
        self._rates.refresh()
        if self._recorder.replay():
            return
        parameters = vars(self)["_parameter_list"] = parameters_of(self._param_groups)  # they may have been edited
        pairs = [(param, param.grad) for param in parameters if param._tracked and param._grad is not None]
        if launch := self._update(pairs, record=self._update_is_fixed and self._recorder.is_worth_recording()):
            active = [param for param, _ in pairs]
            recorder = self._recorder
            step = RecordedStep(launch, parameters, active, self._settings(), self._rates.lent, recorder.answers)
            recorder.keep(step)

    def backward(
        self,
        loss: TensorBase,
        startup_program: Program | None = None,
        parameters: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
    ) -> list[Pair]:
        """(parameter, gradient) pairs. A program gets its backward pass; eager code has run `loss.backward()`."""
        if not isinstance(loss, TensorBase):
            raise TypeError(f"loss must be a tensor, got {type(loss).__name__}")
        if parameters is None and self._parameter_list:
            parameters = self._parameter_list
        if isinstance(loss, Value) and getattr(mode.handler, "makes_variables", True):
            from opsmith.autograd.ir_backward import append_backward  # eager start-up does without it

            with builder.program_guard(loss.program, startup_program):  # type: ignore[arg-type]
                return append_backward(loss, parameters, no_grad_set)
        if parameters is None:
            raise RuntimeError("in eager mode, an optimizer needs `parameters`")
        blocked = {item if isinstance(item, str) else item.name for item in no_grad_set or ()}
        pairs = [(p, _gradient_of(p)) for p in parameters if p._tracked and p.name not in blocked]
        return [pair for pair in pairs if pair[1] is not None]

    def apply_gradients(self, params_grads: Iterable[Pair]) -> list[SpecOp]:
        """Update the parameters with these gradients, and return the ops that this added to a program."""
        program = builder.default_main_program()
        start = len(program.global_block()._ops)
        self._rates.refresh()
        self._update([pair for pair in params_grads if pair[1] is not None])
        self._announce()
        added = [op for op in program.global_block()._ops[start:] if isinstance(op, SpecOp)]
        if added:
            program.before_run.append(self._rates.refresh)
            for answer in self._recorder.answers:
                if getattr(mode.handler, "makes_variables", True):
                    program.before_run.append(answer.require)
                else:
                    cast("Tracer", mode.handler).recording.watch_result(answer.holds)
        return added

    def minimize(
        self,
        loss: TensorBase,
        startup_program: Program | None = None,
        parameters: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
    ) -> tuple[list[SpecOp], list[Pair]]:
        """`backward` and then `apply_gradients`. Returns the results of the second and of the first."""
        pairs = self.backward(loss, startup_program, parameters, no_grad_set)
        in_program = isinstance(loss, Value)
        if not in_program and parameters is None and not no_grad_set:
            Optimizer.step(self)  # the same update, but it can be replayed
            return [], pairs
        with builder.program_guard(loss.program, startup_program) if in_program else contextlib.nullcontext():
            return self.apply_gradients(pairs), pairs

    def _require_eager_parameters(self) -> None:
        if not self._parameter_list or isinstance(self._parameter_list[0], Value):
            raise RuntimeError("step() needs an optimizer made with eager `parameters`; in a program, use minimize()")

    def _announce(self) -> None:
        """A function that is being traced must learn which gradients and settings it depends on."""
        if mode.handler is not None:
            mode.handler.before_gradient_access(self._parameter_list, self)

    def _current_gradients(self) -> list[Pair]:
        parameters, is_eager = parameters_of(self._param_groups), in_dynamic_mode()
        return [(param, param.grad if is_eager else _gradient_of(param)) for param in parameters if param._tracked]


def _gradient_of(param: Tensor) -> TensorBase | None:
    return param.grad if in_dynamic_mode() else builder.current_builder().gradient_for_update(param)
