"""LAMB and LARS, which PyTorch lacks. Their state is float32 for parameters of half precision."""

from __future__ import annotations

from typing import Any

import torch

from opsmith import _C_ops
from opsmith.runtime.tensor import Tensor
from opsmith.torch.optim.base import FusedOptimizer, Options, State, wide
from opsmith.utils.hyperparameters import require_range


class Lamb(FusedOptimizer):
    """You et al. (2020): Adam's direction plus decay, scaled to the norm of each parameter.

    With no decay the scaling is left out, as suits biases, unless `always_adapt` is set.
    """

    def __init__(
        self,
        params: Any,
        lr: Any = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-6,
        weight_decay: float = 0.01,
        always_adapt: bool = False,
    ) -> None:
        options = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay, "always_adapt": always_adapt}
        super().__init__(params, options)

    def _check(self, options: Options) -> None:
        _require_ranges(self, options, "lr", "eps", "weight_decay")
        if len(options["betas"]) != 2:
            raise ValueError(f"Lamb: betas must be two numbers, got {options['betas']!r}")
        for beta in options["betas"]:
            require_range(self, "each of betas", float(beta), high=1)

    def _state_of(self, param: torch.Tensor, options: Options) -> dict[str, State]:
        moment, (beta1, beta2) = State(dtype=wide(param)), options["betas"]
        powers = {"beta1_pow": State(beta1, (1,), wide(param)), "beta2_pow": State(beta2, (1,), wide(param))}
        return {"exp_avg": moment, "exp_avg_sq": moment} | powers

    def _update(self, param: Tensor, grad: Tensor, state: dict[str, Tensor], options: Options, is_new: bool) -> None:
        rest = options["weight_decay"], *options["betas"], options["eps"], options["always_adapt"]
        tensors = state["exp_avg"], state["exp_avg_sq"], state["beta1_pow"], state["beta2_pow"]
        _C_ops.lamb_(param, grad, options["lr"], *tensors, None, None, *rest)


class Lars(FusedOptimizer):
    """You, Gitman and Ginsburg (2017): momentum, at a rate that follows each parameter's norm.

        trust = trust_coefficient * norm(param) / (norm(grad) + weight_decay * norm(param) + eps)
        buffer = momentum * buffer + lr * trust * (grad + weight_decay * param)

    With no decay, as suits biases, the trust is 1.
    """

    def __init__(
        self,
        params: Any,
        lr: Any = 1.0,
        momentum: float = 0.9,
        weight_decay: float = 5e-4,
        trust_coefficient: float = 1e-3,
        eps: float = 0.0,
    ) -> None:
        options = {"momentum": momentum, "weight_decay": weight_decay, "trust_coefficient": trust_coefficient}
        super().__init__(params, {"lr": lr, **options, "eps": eps})

    def _check(self, options: Options) -> None:
        _require_ranges(self, options, "lr", "momentum", "weight_decay", "trust_coefficient", "eps")

    def _state_of(self, param: torch.Tensor, options: Options) -> dict[str, State]:
        return {"momentum_buffer": State(dtype=wide(param))}

    def _update(self, param: Tensor, grad: Tensor, state: dict[str, Tensor], options: Options, is_new: bool) -> None:
        rest = options["momentum"], options["trust_coefficient"], [options["weight_decay"]], options["eps"]
        _C_ops.lars_momentum_([param], [grad], [state["momentum_buffer"]], [options["lr"]], None, *rest)


def _require_ranges(owner: object, options: Options, *names: str) -> None:
    for name in names:
        value = options[name]
        require_range(owner, name, value.item() if isinstance(value, torch.Tensor) else value)
