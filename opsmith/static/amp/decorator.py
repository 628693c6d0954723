"""An optimizer whose `minimize` also casts the forward pass and scales the loss."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, cast

from opsmith.amp.casting import Names, make_policy, require_half
from opsmith.amp.decoration import use_master_gradients, use_master_weights
from opsmith.amp.scaler import GradScaler
from opsmith.optimizer.optimizer import Optimizer, Pair
from opsmith.runtime.backend import as_place, misplaced
from opsmith.runtime.ir import builder, precision
from opsmith.runtime.ir.core import Program, Value
from opsmith.runtime.ir.execution.scope import Scope, global_scope
from opsmith.runtime.ops.argument_types import DTypeLike, PlaceLike
from opsmith.runtime.ops.autocast import Policy
from opsmith.runtime.ops.library import op_names
from opsmith.runtime.planning.copying import converted, copy_into
from opsmith.runtime.tensor import Tensor, TensorBase


class AutoMixedPrecisionLists:
    """Ops to run in half precision, ops to run in float32, and named values whose ops stay as they were built."""

    def __init__(
        self,
        custom_white_list: Names = None,
        custom_black_list: Names = None,
        custom_black_varnames: Names = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        caller = type(self).__name__
        self.white_list = set(op_names(custom_white_list, f"{caller}: custom_white_list"))
        self.black_list = set(op_names(custom_black_list, f"{caller}: custom_black_list"))
        if isinstance(custom_black_varnames, str):
            raise TypeError(f"{caller}: custom_black_varnames must be a list or a set, got {custom_black_varnames!r}")
        self.black_varnames = set(custom_black_varnames or ())
        self.amp_dtype = None if dtype is None else require_half(caller, dtype)


def decorate(
    optimizer: Optimizer,
    amp_lists: AutoMixedPrecisionLists | None = None,
    level: str = "O1",
    dtype: DTypeLike = "float16",
    master_weight: bool | None = None,
    master_grad: bool = False,
    init_loss_scaling: float = 2**16,
    incr_every_n_steps: int = 2000,
    decr_every_n_nan_or_inf: int = 1,
    incr_ratio: float = 2.0,
    decr_ratio: float = 0.5,
    use_dynamic_loss_scaling: bool | None = None,
    use_amp_guard: bool = False,
    use_promote: bool = False,
) -> OptimizerWithMixedPrecision:
    """Wrap an optimizer. The options are those of `auto_cast`, `amp.decorate` and `GradScaler`.

    Loss scaling is dynamic for float16 unless that is turned off, and bfloat16 has none unless it is turned on.
    """
    caller, lists = "static.amp.decorate", AutoMixedPrecisionLists() if amp_lists is None else amp_lists
    if not isinstance(optimizer, Optimizer) or not isinstance(lists, AutoMixedPrecisionLists):
        got = f"{type(optimizer).__name__} and {type(lists).__name__}"
        raise TypeError(f"{caller}: expected an Optimizer and an AutoMixedPrecisionLists, got {got}")
    if use_amp_guard:
        raise NotImplementedError(f"{caller}: use_amp_guard is not supported; build those parts in auto_cast blocks")
    policy = make_policy(caller, level, dtype, use_promote, lists.white_list, lists.black_list)
    if lists.amp_dtype not in (None, policy.dtype):
        raise ValueError(f"{caller}: amp_lists is for {lists.amp_dtype}, and dtype is {policy.dtype}")
    is_scaled = policy.is_on and (policy.dtype == "float16" or bool(use_dynamic_loss_scaling))
    rule = incr_ratio, decr_ratio, incr_every_n_steps, decr_every_n_nan_or_inf, use_dynamic_loss_scaling is not False
    scaler = GradScaler(is_scaled, init_loss_scaling, *rule)
    if not is_scaled:
        scaler.set_init_loss_scaling(1.0)  # `get_loss_scaling` hands out the tensor itself
    if policy.level == "O2" or master_weight is not None:
        use_master_weights(optimizer, master_weight is not False)
    return OptimizerWithMixedPrecision(optimizer, policy, frozenset(lists.black_varnames), scaler, bool(master_grad))


class OptimizerWithMixedPrecision:
    """What `decorate` returns. Any other attribute, such as `set_lr` or `state_dict`, is the inner optimizer's."""

    def __init__(
        self, optimizer: Optimizer, policy: Policy, black: frozenset[str], scaler: GradScaler, master_grad: bool
    ) -> None:
        self._optimizer, self._policy, self._black, self._master_grad = optimizer, policy, black, master_grad
        self.scaler = scaler
        self._scaled_loss: Value | None = None
        self._lowered: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_optimizer":
            raise AttributeError(name)
        return getattr(self._optimizer, name)

    def __setattr__(self, name: str, value: Any) -> None:
        is_inner = "_optimizer" in vars(self) and hasattr(self._optimizer, name)
        if is_inner:
            setattr(self._optimizer, name, value)
        else:
            super().__setattr__(name, value)

    def backward(
        self,
        loss: TensorBase,
        startup_program: Program | None = None,
        parameter_list: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
    ) -> list[Pair]:
        """Cast the ops built so far, except those from `auto_cast` blocks, and append the scaled loss's gradient."""
        if not isinstance(loss, Value) or loss.program is None:
            raise TypeError(f"static.amp: loss must be a value of a program, got {type(loss).__name__}")
        program, policy = loss.program, self._policy
        names = {value._name for op in program.global_block().walk() for value in op.results()}
        if unknown := sorted(self._black - names):
            raise ValueError(f"static.amp: custom_black_varnames has {unknown[0]!r}, and the program has no such value")
        lowered = precision.lowerable_parameters(program) if policy.level == "O2" else []
        lowered = [value for value in lowered if value._name not in self._black]
        precision.store_as(lowered, policy.dtype)
        precision.recast(program, dict.fromkeys(lowered, policy.dtype), policy if policy.is_on else None, self._black)
        self._lowered.update(value.name for value in lowered)
        if self._master_grad:
            use_master_gradients([*program.all_parameters(), *self._optimizer._parameter_list])
        with builder.program_guard(program, startup_program):
            self._scaled_loss = cast(Value, self.scaler.scale(cast(Tensor, loss)))
            return self._optimizer.backward(self._scaled_loss, startup_program, parameter_list, no_grad_set)

    def apply_gradients(self, params_grads: Sequence[Pair]) -> list[Any]:
        """Unscale the gradients, update unless one overflowed, and adjust the scale. Returns the update's ops."""
        if not self.scaler.is_enable():
            return self._optimizer.apply_gradients(params_grads)
        return self.scaler._apply(self._optimizer, list(params_grads))

    def minimize(
        self,
        loss: TensorBase,
        startup_program: Program | None = None,
        parameter_list: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
    ) -> tuple[list[Any], list[Pair]]:
        pairs = self.backward(loss, startup_program, parameter_list, no_grad_set)
        with builder.program_guard(loss.program, startup_program):
            return self.apply_gradients(pairs), pairs

    def get_loss_scaling(self) -> Tensor:
        """The scale, which can be fetched if the program scales its loss."""
        return self.scaler._scale

    def get_scaled_loss(self) -> Value | None:
        return self._scaled_loss

    def amp_init(
        self,
        place: PlaceLike,
        scope: Scope | None = None,
        test_program: Program | None = None,
        use_fp16_test: bool = False,
        rewrite_master_weight: bool = False,
    ) -> None:
        """After the startup program, fit the scope and a test program to the parameters that "O2" has lowered.

        `test_program` computes in float32 as it was built, unless `use_fp16_test`. `rewrite_master_weight` copies the
        parameters into their master weights at once, which drops the extra precision of those.
        """
        place = as_place(place)
        scope, dtype = global_scope() if scope is None else scope, self._policy.dtype
        if self._scaled_loss is None:
            raise RuntimeError("amp_init: call minimize first")
        pairs = [(a, b) for a, b in self._optimizer._master_weights.items() if rewrite_master_weight]
        stored = {value.name for value in self._scaled_loss.program.all_parameters() if value.persistable}  # type: ignore[union-attr]
        for name in sorted((stored & self._lowered) | {master.name for _, master in pairs}):
            if name not in scope.variables:
                raise RuntimeError(f"amp_init: {name!r} has no value yet; run the startup program first")
            if (held := scope.variables[name].place) != place:
                raise misplaced(f"amp_init: the variable {name!r}", held, "`place`", place)
        for name in stored & self._lowered:
            if scope.variables[name].dtype is not dtype:
                scope.variables[name] = converted(scope.variables[name], dtype)
                scope.version += 1
        for param, master in pairs:
            copy_into(scope.variables[master.name], param if isinstance(param, Tensor) else scope.variables[param.name])
        if test_program is not None:
            stale = [x for x in test_program.all_parameters() if x.name in self._lowered and x.dtype is not dtype]
            policy = self._policy if use_fp16_test and self._policy.is_on else None
            precision.recast(test_program, dict.fromkeys(stale, dtype), policy, self._black)
