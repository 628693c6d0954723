"""Plain gradient descent."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from opsmith import _C_ops
from opsmith.optimizer.optimizer import Optimizer, Pair


class SGD(Optimizer):
    """`param -= learning_rate * grad`."""

    _update_is_fixed = True

    def __init__(
        self,
        learning_rate: Any = 0.001,
        parameters: Iterable[Any] | None = None,
        weight_decay: Any = None,
        grad_clip: Any = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._multi_precision = multi_precision

    def _append_optimize_op(self, block: Any, param_and_grad: Pair) -> None:
        param, grad = param_and_grad
        master = self._master_weights.get(param)
        _C_ops.sgd_(param, self._create_param_lr(param_and_grad), grad, master, master is not None)
