"""Optimizers that divide by a running measure of squared gradients."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from opsmith import _C_ops
from opsmith.optimizer.optimizer import Optimizer, Pair, require_range


class RMSProp(Optimizer):
    """Tieleman and Hinton (2012). Unlike in PyTorch, epsilon is under the root, and the rate inside the momentum:

        r = rho * r + (1 - rho) * grad**2
        v = momentum * v + learning_rate * grad / sqrt(r + epsilon)
        param -= v

    `centered` subtracts the square of the gradient's running mean from r.
    """

    _update_is_fixed = True

    def __init__(
        self,
        learning_rate: Any,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        parameters: Iterable[Any] | None = None,
        weight_decay: Any = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._rho = require_range(self, "rho", rho, 0, 1)
        self._epsilon = require_range(self, "epsilon", epsilon, 0)
        self._momentum = require_range(self, "momentum", momentum, 0)
        self._centered = centered

    def _create_accumulators(self, block: Any, parameters: Sequence[Any]) -> None:
        for param in parameters:
            for name in ("mean_square", "momentum", *["mean_grad"] * self._centered):
                self._add_accumulator(name, param)

    def _append_optimize_op(self, block: Any, param_and_grad: Pair) -> None:
        param, grad = param_and_grad
        master = self._master_weights.get(param)
        _C_ops.rmsprop_(
            param,
            self._get_accumulator("mean_square", param),
            grad,
            self._get_accumulator("momentum", param),
            self._create_param_lr(param_and_grad),
            self._get_accumulator("mean_grad", param) if self._centered else None,
            master,
            self._epsilon,
            self._rho,
            self._momentum,
            self._centered,
            master is not None,
        )
