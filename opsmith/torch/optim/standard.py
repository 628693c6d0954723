"""PyTorch's own optimizers with another step. They inherit its arguments, their checks, and its state dicts."""

from __future__ import annotations

from typing import Any

import torch

from opsmith import _C_ops
from opsmith.kernels.optimizers.matrices import variance_shapes
from opsmith.runtime.tensor import Tensor
from opsmith.torch.bridge import TO_TORCH
from opsmith.torch.optim.base import FusedOptimizer, Options, State

_STEP = State(0.0, (), torch.float32)


class _Standard(FusedOptimizer):
    # With `fused=True` PyTorch sets this, and its GradScaler would then leave unscaling and skipping to the step.
    _step_supports_amp_scaling = property(lambda self: False, lambda self, value: None)


def _wanted(**flags: Any) -> dict[str, State]:
    return {name: State() for name, flag in flags.items() if flag}


class SGD(_Standard, torch.optim.SGD):  # type: ignore[misc]
    """`torch.optim.SGD` in one launch."""

    def _state_of(self, param: torch.Tensor, options: Options) -> dict[str, State]:
        return _wanted(momentum_buffer=options["momentum"])

    def _update(self, param: Tensor, grad: Tensor, state: dict[str, Tensor], options: Options, is_new: bool) -> None:
        dampening = 0.0 if is_new else options["dampening"]
        rest = options["momentum"], dampening, options["weight_decay"], options["nesterov"], options["maximize"]
        _C_ops.torch_sgd_(param, grad, options["lr"], state.get("momentum_buffer"), *rest)


class _Adam(_Standard):
    def _state_of(self, param: torch.Tensor, options: Options) -> dict[str, State]:
        return {"step": _STEP} | _wanted(exp_avg=True, exp_avg_sq=True, max_exp_avg_sq=options["amsgrad"])

    def _update(self, param: Tensor, grad: Tensor, state: dict[str, Tensor], options: Options, is_new: bool) -> None:
        tensors = state["step"], state["exp_avg"], state["exp_avg_sq"], state.get("max_exp_avg_sq")
        rates = 1.0 - options["betas"][0], 1.0 - options["betas"][1]
        rest = options["eps"], options["weight_decay"], options["decoupled_weight_decay"], options["maximize"]
        _C_ops.torch_adam_(param, grad, options["lr"], *tensors, *rates, *rest)


class Adam(_Adam, torch.optim.Adam):  # type: ignore[misc]
    """`torch.optim.Adam` in one launch."""


class AdamW(_Adam, torch.optim.AdamW):  # type: ignore[misc]
    """`torch.optim.AdamW` in one launch."""


class RMSprop(_Standard, torch.optim.RMSprop):  # type: ignore[misc]
    """`torch.optim.RMSprop` in one launch."""

    def _state_of(self, param: torch.Tensor, options: Options) -> dict[str, State]:
        buffers = _wanted(square_avg=True, momentum_buffer=options["momentum"] > 0, grad_avg=options["centered"])
        return {"step": _STEP} | buffers

    def _update(self, param: Tensor, grad: Tensor, state: dict[str, Tensor], options: Options, is_new: bool) -> None:
        tensors = state["step"], state["square_avg"], state.get("momentum_buffer"), state.get("grad_avg")
        rest = 1.0 - options["alpha"], options["eps"], options["weight_decay"], options["momentum"], options["maximize"]
        _C_ops.torch_rmsprop_(param, grad, options["lr"], *tensors, *rest)


class Muon(_Standard, torch.optim.Muon):  # type: ignore[misc]
    """`torch.optim.Muon` in one launch."""

    def _state_of(self, param: torch.Tensor, options: Options) -> dict[str, State]:
        return _wanted(momentum_buffer=True)

    def _update(self, param: Tensor, grad: Tensor, state: dict[str, Tensor], options: Options, is_new: bool) -> None:
        rest = options["momentum"], options["weight_decay"], options["nesterov"]
        iteration = options["ns_coefficients"], options["ns_steps"], options["eps"]
        adjustment = options["adjust_lr_fn"] or "original"
        _C_ops.muon_(param, grad, options["lr"], state["momentum_buffer"], None, *rest, *iteration, adjustment)


class Adafactor(_Standard, torch.optim.Adafactor):  # type: ignore[misc]
    """`torch.optim.Adafactor` in one launch."""

    def _state_of(self, param: torch.Tensor, options: Options) -> dict[str, State]:
        shapes = variance_shapes(tuple(param.shape))
        return {"step": _STEP} | {name: State(shape=shape) for name, shape in shapes.items()}

    def _update(self, param: Tensor, grad: Tensor, state: dict[str, Tensor], options: Options, is_new: bool) -> None:
        tensors = state["step"], state.get("row_var"), state.get("col_var"), state.get("variance")
        epsilon1, epsilon2 = options["eps"]
        if epsilon1 is None:
            epsilon1 = torch.finfo(TO_TORCH[param.dtype]).eps
        rest = epsilon1, epsilon2, options["beta2_decay"], options["d"], options["weight_decay"], options["maximize"]
        _C_ops.adafactor_(param, grad, options["lr"], *tensors, None, *rest)
