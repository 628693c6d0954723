"""Dynamic loss scaling (Micikevicius et al., 2018)."""

from __future__ import annotations

import contextlib
import functools
import math
import numbers
import weakref
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from opsmith import _C_ops
from opsmith.optimizer.optimizer import Optimizer, Pair
from opsmith.runtime.autograd.scaling import Scaled, ScalingNode, Unscaled, as_scaled_loss, scaling_of
from opsmith.runtime.autograd.selected_rows import stored_parts
from opsmith.runtime.core.mode import casting, in_dynamic_mode, mode, no_grad
from opsmith.runtime.core.mpi import ReduceOp, world
from opsmith.runtime.eager.group import Group
from opsmith.runtime.eager.placement import device_following_tensor, move_in_place, place_of
from opsmith.runtime.ir import builder
from opsmith.runtime.ir.core import Program, Value
from opsmith.runtime.planning.copying import copy_into
from opsmith.runtime.tensor import Tensor, TensorBase, tensor_from_array

if TYPE_CHECKING:
    from opsmith.jit.tracer import Tracer

_LARGEST = float(np.finfo(np.float32).max)
_RULE = ("incr_every_n_steps", "decr_every_n_nan_or_inf", "incr_ratio", "decr_ratio")
_RANGES = {"scale": (0, _LARGEST), "incr_ratio": (1, math.inf), "decr_ratio": (0, 1)}


class _Stage(NamedTuple):
    """How far an optimizer has come since `update`."""

    method: str  # the last one called for it
    is_overtaken: bool = False  # whether another loss has been scaled since


_UNSCALED = _Stage("unscale_")
_Stages = dict[Optimizer, _Stage]
_traced_stages: weakref.WeakKeyDictionary[Program, dict[GradScaler, _Stages]] = weakref.WeakKeyDictionary()


class GradScaler:
    """Multiplies a loss so that small float16 gradients survive, and skips any step whose gradients overflow.

    The scale is multiplied by `incr_ratio` after `incr_every_n_steps` good steps in a row, and by `decr_ratio` after
    `decr_every_n_nan_or_inf` skipped ones. Its state is tensors that the ops read and write, so one scaler serves
    eager code, programs and `to_static`. It goes to the device of the loss.
    """

    def __init__(
        self,
        enable: bool = True,
        init_loss_scaling: float = 2.0**16,
        incr_ratio: float = 2.0,
        decr_ratio: float = 0.5,
        incr_every_n_steps: int = 2000,
        decr_every_n_nan_or_inf: int = 1,
        use_dynamic_loss_scaling: bool = True,
    ) -> None:
        self._enable, self._is_dynamic = bool(enable), bool(use_dynamic_loss_scaling)
        rule = zip(_RULE, (incr_every_n_steps, decr_every_n_nan_or_inf, incr_ratio, decr_ratio), strict=True)
        self._rule = {name: _checked(name, value) for name, value in rule}
        self._initial = _checked("scale", init_loss_scaling)
        self._scale = device_following_tensor(np.array(self._initial, np.float32))
        self._good, self._bad = (device_following_tensor(np.zeros(1, np.int32)) for _ in range(2))
        self._overflowed: dict[Optimizer, Tensor] = {}  # at each one's latest step
        self._unscaled: dict[Optimizer, Unscaled] = {}
        self._eager_stages: _Stages = {}
        self._present = Scaled(self._scale)  # by whatever the scale is when a gradient is unscaled
        self._snapshot: tuple[object, Scaled] = None, self._present

    def scale(self, var: Tensor) -> Tensor:
        """`var` times the scale. Half precision is raised to float32 first, where the product has room."""
        if not isinstance(var, TensorBase) or var.dtype.kind != "float":
            got = var.meta if isinstance(var, TensorBase) else type(var).__name__
            raise TypeError(f"GradScaler.scale: var must be a floating-point Tensor, got {got}")
        if not self._enable:
            return var
        self._follow(var)
        if stages := self._stages:
            self._mark_replaced_gradients()
            stages.update({optimizer: stage._replace(is_overtaken=True) for optimizer, stage in stages.items()})
        if mode.route is None and mode.grad_enabled and isinstance(var, Tensor) and var._tracked:
            scaling = self._scaling()
            product = _times(var.detach(), scaling)
            ScalingNode(var, product, scaling)
            return product
        with casting(None):
            scaling = self._scaling()
            product = _times(var, scaling)
        if isinstance(product, Tensor):
            return as_scaled_loss(product, scaling)
        product.loss_scaling = scaling
        return product

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divide the optimizer's gradients by the scale, so that they can be read or clipped before `step`."""
        _require_optimizer("unscale_", optimizer)
        if self._enable:
            self._refuse("unscale_", optimizer, after=("step",))
            if not self._needs_unscaling("unscale_", optimizer):
                self._refuse("unscale_", optimizer, after=("unscale_",))
            optimizer._require_eager_parameters()
            self._unscale(optimizer, optimizer._current_gradients())

    def step(self, optimizer: Optimizer) -> None:
        """Unscale, unless that is done, and then take the optimizer's step if every gradient is finite."""
        _require_optimizer("step", optimizer)
        if not self._enable:
            optimizer.step()
            return
        self._refuse("step", optimizer, after=("step",))
        if self._needs_unscaling("step", optimizer):
            optimizer._require_eager_parameters()
            self._unscale(optimizer, optimizer._current_gradients())
        self._guarded(optimizer, optimizer.step)

    def update(self) -> None:
        """Count the steps since the last call as one, good or bad, and adjust the scale."""
        stages = self._stages
        flags = [self._overflowed[optimizer] for optimizer in stages]
        for optimizer, stage in stages.items():
            unscaled = self._unscaled[optimizer]
            for grad in _gradients(optimizer):
                if grad._scaling is None and not stage.is_overtaken:
                    grad._scaling = unscaled
                if isinstance(grad, Tensor):
                    grad._writes_at_update = grad.inplace_version
        stages.clear()
        if flags and self._is_dynamic:
            found = functools.reduce(_C_ops.logical_or, flags)
            _C_ops.update_loss_scaling_(None, found, self._scale, self._good, self._bad, *self._rule.values())
            if (tracer := _tracer()) is not None:
                tracer.scalings.pop(self, None)

    def minimize(self, optimizer: Optimizer, loss: Tensor, *args: Any, **kwargs: Any) -> tuple[list[Any], list[Pair]]:
        """`optimizer.minimize` on a scaled loss, skipped on overflow, and then `update`. It returns the same."""
        _require_optimizer("minimize", optimizer)
        if not self._enable:
            return optimizer.minimize(loss, *args, **kwargs)
        self._refuse("minimize", optimizer, after=("step",))
        needs_unscaling = self._needs_unscaling("minimize", optimizer)
        pairs = optimizer.backward(loss, *args, **kwargs)
        startup = args[0] if args else kwargs.get("startup_program")
        is_built = isinstance(loss, Value)
        with builder.program_guard(loss.program, startup) if is_built else contextlib.nullcontext():
            return self._apply(optimizer, pairs, needs_unscaling), pairs

    def step_was_skipped(self, optimizer: Optimizer | None = None) -> bool:
        """Whether the latest step of this optimizer, or of any, overflowed. It waits for the device."""
        if optimizer is not None:
            _require_optimizer("step_was_skipped", optimizer)
        flags = [flag for owner, flag in self._overflowed.items() if optimizer is None or owner is optimizer]
        return any(map(bool, flags))

    def _apply(self, optimizer: Optimizer, pairs: Sequence[Pair], needs_unscaling: bool = True) -> list[Any]:
        if needs_unscaling:
            self._unscale(optimizer, pairs)
        ops = self._guarded(optimizer, lambda: optimizer.apply_gradients(pairs))
        self.update()
        return ops or []

    @property
    def _stages(self) -> _Stages:
        """A trace works on a copy. It holds only where the stages are as it found them, and each run sets them."""
        if mode.handler is None or (tracer := _tracer()) is None:
            return self._eager_stages
        copies, eager = _traced_stages.setdefault(tracer.program, {}), self._eager_stages
        if self not in copies:
            copy = copies[self] = dict(eager)
            found, rule, is_dynamic = dict(eager), self._rule, self._is_dynamic
            tracer.recording.watch_result(
                lambda: eager == found and self._rule == rule and self._is_dynamic == is_dynamic
            )

            def set_stages() -> None:
                eager.clear()
                eager.update(copy)

            tracer.program.before_run.append(set_stages)
        return copies[self]

    def _is_pending(self, optimizer: Optimizer) -> bool:
        return optimizer in self._stages

    def _scaling(self) -> Scaled:
        """A copy of the scale, which an `update` between a backward pass and its step leaves alone."""
        if in_dynamic_mode():
            storage = self._scale._storage
            if self._snapshot[0] != (storage, storage.writes):
                self._snapshot = (storage, storage.writes), Scaled(_C_ops.assign(self._scale))
            return self._snapshot[1]
        if (tracer := _tracer()) is None:
            return self._present
        scaling = tracer.scalings.get(self)
        if scaling is None or cast(Value, scaling.factor).program is None:  # its op has been taken back
            with builder.appending_to(tracer.program.global_block()):  # so that every branch shares it
                scaling = tracer.scalings[self] = Scaled(_C_ops.assign(self._scale))
        return scaling

    def _mark_replaced_gradients(self) -> None:
        """What has taken an unscaled gradient's place, such as its clipped copy, is unscaled too."""
        for optimizer, stage in self._stages.items():
            for grad in () if stage.is_overtaken else _gradients(optimizer):
                if grad._scaling is None:
                    grad._scaling = self._unscaled[optimizer]

    def _needs_unscaling(self, caller: str, optimizer: Optimizer) -> bool:
        """Whether the optimizer's gradients have not been unscaled, or a backward pass has brought new ones since."""
        stage = self._stages.get(optimizer)
        if stage is None:
            return True
        scalings = [grad._scaling for grad in _gradients(optimizer)]
        if any(isinstance(scaling, Scaled) for scaling in scalings):
            return True
        if stage.is_overtaken and None in scalings:
            raise RuntimeError(
                f"GradScaler.{caller}: a gradient has been replaced since unscale_() and a later scale(), so it is not "
                "known whether it is scaled; call update() when you give up a step"
            )
        return False

    def _unscale(self, optimizer: Optimizer, pairs: Sequence[Pair]) -> None:
        if optimizer not in self._overflowed:
            flag = self._overflowed[optimizer] = device_following_tensor(np.zeros(1, bool))
            self._unscaled[optimizer] = Unscaled(flag, functools.partial(self._is_pending, optimizer))
        if stages := self._stages:
            self._mark_replaced_gradients()
        grads = list(dict.fromkeys([grad for _, grad in pairs if grad is not None]))
        self._follow(stored_parts(grads[:1])[0] if grads else self._scale)
        by_scaling: dict[Scaled | Unscaled, list[TensorBase]] = {}
        for grad in grads:
            by_scaling.setdefault(scaling_of(grad) or self._present, []).append(grad)
        flag, unscaled = self._overflowed[optimizer], self._unscaled[optimizer]
        with no_grad():
            flags = [self._divide(members, scaling) for scaling, members in by_scaling.items()]
            found = functools.reduce(_C_ops.logical_or, flags) if flags else _C_ops.full([1], 0, "bool", place_of(flag))
            if world.is_connected:  # a rank that stepped alone would part from the others for good
                found = _C_ops.all_reduce(found, 0, ReduceOp.MAX.value)
            _C_ops.assign_out_(found, flag)
        for grad in grads:
            grad._scaling = unscaled
        stages[optimizer] = _UNSCALED

    @staticmethod
    def _divide(grads: list[TensorBase], scaling: Scaled | Unscaled) -> Tensor:
        """Unscale gradients, or only check those that are unscaled already. Returns whether one overflowed."""
        if isinstance(scaling, Scaled):
            return _divide_in_place(grads, scaling.factor)
        found = _divide_in_place(grads, _C_ops.full((), 1.0, "float32", place_of(stored_parts(grads[:1])[0])))
        # Clipping may have hidden an overflow since.
        return _C_ops.logical_or(found, scaling.overflowed) if scaling.is_pending() else found

    def _follow(self, partner: Any) -> None:
        """In a program, the state is moved when that runs."""
        if backend := place_of(partner):
            for tensor in (self._scale, self._good, self._bad, *self._overflowed.values()):
                move_in_place(tensor, backend)

    def _guarded(self, optimizer: Optimizer, update: Any) -> Any:
        flag = self._overflowed[optimizer]
        if not in_dynamic_mode():
            with Group(flag):
                result = update()
        elif optimizer._update_is_fixed and type(optimizer).step is Optimizer.step and not mode.watchers:
            with optimizer._skipped_if(flag):
                result = update()
        else:  # its Python code may keep state of its own, which no flag would hold still
            result = None if flag else update()
        stages = self._stages
        stages[optimizer] = _Stage("step", stages[optimizer].is_overtaken)
        return result

    def _refuse(self, caller: str, optimizer: Optimizer, after: tuple[str, ...]) -> None:
        if (stage := self._stages.get(optimizer)) is not None and stage.method in after:
            raise RuntimeError(
                f"GradScaler.{caller}: {stage.method}() has been called on this optimizer since update()"
            )

    def state_dict(self) -> dict[str, Any]:
        """The scale, the counts and the settings; empty if the scaler is disabled."""
        if not self._enable:
            return {}
        counts = {"incr_count": self._good.item(), "decr_count": self._bad.item()}
        return {"scale": self._scale.numpy().reshape(1), **self._rule, **counts, _DYNAMIC: self._is_dynamic}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take on a saved state, or raise and change nothing. A disabled scaler has none to set."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"GradScaler.load_state_dict: the state must be a dict, got {type(state_dict).__name__}")
        if not self._enable:
            return
        keys = ("scale", *_RULE, "incr_count", "decr_count", _DYNAMIC)
        if odd := [key for key in (*keys, *state_dict) if (key in keys) != (key in state_dict)]:
            why = (
                "it is empty, as a disabled scaler's is"
                if not state_dict
                else f"the key {odd[0]!r} is missing or extra"
            )
            raise ValueError(f"GradScaler.load_state_dict: the state does not fit: {why}")
        state = {key: _checked(key, state_dict[key]) for key in keys[:-1]}
        for tensor, key in ((self._scale, "scale"), (self._good, "incr_count"), (self._bad, "decr_count")):
            _write(tensor, state[key])
        self._rule, self._is_dynamic = {name: state[name] for name in _RULE}, bool(state_dict[_DYNAMIC])

    set_state_dict = load_state_dict

    def is_enable(self) -> bool:
        return self._enable

    def is_use_dynamic_loss_scaling(self) -> bool:
        return self._is_dynamic

    def get_loss_scaling(self) -> float:
        """The present scale, which is 1 if the scaler is disabled."""
        return float(self._scale) if self._enable else 1.0

    def get_init_loss_scaling(self) -> float:
        return float(self._initial)

    def set_init_loss_scaling(self, new_init_loss_scaling: float) -> None:
        """Set the present scale too."""
        self._initial = _checked("scale", new_init_loss_scaling)
        _write(self._scale, self._initial)

    def get_incr_ratio(self) -> float:
        return float(self._rule["incr_ratio"])

    def set_incr_ratio(self, new_incr_ratio: float) -> None:
        self._set("incr_ratio", new_incr_ratio)

    def get_decr_ratio(self) -> float:
        return float(self._rule["decr_ratio"])

    def set_decr_ratio(self, new_decr_ratio: float) -> None:
        self._set("decr_ratio", new_decr_ratio)

    def get_incr_every_n_steps(self) -> int:
        return int(self._rule["incr_every_n_steps"])

    def set_incr_every_n_steps(self, new_incr_every_n_steps: int) -> None:
        self._set("incr_every_n_steps", new_incr_every_n_steps)

    def get_decr_every_n_nan_or_inf(self) -> int:
        return int(self._rule["decr_every_n_nan_or_inf"])

    def set_decr_every_n_nan_or_inf(self, new_decr_every_n_nan_or_inf: int) -> None:
        self._set("decr_every_n_nan_or_inf", new_decr_every_n_nan_or_inf)

    def _set(self, name: str, value: Any) -> None:
        self._rule = self._rule | {name: _checked(name, value)}


_DYNAMIC = "use_dynamic_loss_scaling"


def _checked(name: str, value: Any) -> Any:
    if isinstance(value, (np.ndarray, Tensor)) and value.size == 1:
        value = value.item()
    if name in _RANGES:
        low, high = _RANGES[name]
        if isinstance(value, bool) or not isinstance(value, numbers.Real) or not low < float(value) < high:
            raise ValueError(f"GradScaler: {name} must be a number above {low} and below {high:g}, got {value!r}")
        return float(value)
    low = 0 if name.endswith("_count") else 1
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not low <= int(value) < 1 << 31:
        raise ValueError(f"GradScaler: {name} must be an int from {low} to 2**31 - 1, got {value!r}")
    return int(value)


def _divide_in_place(grads: list[TensorBase], factor: TensorBase) -> Tensor:
    """Returns whether one overflowed. Rows are never written, so a gradient that has them gets new ones."""
    copies = {grad: rows.with_values(rows.values.clone()) for grad in grads if (rows := grad._rows) is not None}
    divided = [copies[grad].values if grad in copies else grad for grad in grads] if copies else grads
    found = _C_ops.check_finite_and_unscale_(divided, factor)[1]
    for grad, rows in copies.items():
        grad._replace_rows(rows)
    return found


def _times(loss: TensorBase, scaling: Scaled) -> Tensor:
    return _C_ops.multiply(_C_ops.cast(loss, "float32") if loss.dtype.is_half else loss, scaling.factor)


def _tracer() -> Tracer | None:
    return None if getattr(mode.handler, "makes_variables", True) else cast("Tracer", mode.handler)


def _gradients(optimizer: Optimizer) -> list[Tensor | Value]:
    """Those that are neither absent nor cleared."""
    optimizer._announce()
    grads = [param._grad for param in optimizer._parameter_list if isinstance(param, Tensor)]
    return [grad for grad in grads if isinstance(grad, (Tensor, Value))]


def _write(tensor: Tensor, value: float) -> None:
    copy_into(tensor, tensor_from_array(np.array(value, tensor.dtype.numpy), tensor._layout.backend))


def _require_optimizer(caller: str, optimizer: object) -> None:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"GradScaler.{caller}: optimizer must be an Optimizer, got {type(optimizer).__name__}")
