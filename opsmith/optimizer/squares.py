"""Optimizers that divide by a running measure of squared gradients."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from opsmith import _C_ops
from opsmith.optimizer.argument_types import GradClip, LearningRate, Parameters, WeightDecay
from opsmith.optimizer.optimizer import Optimizer, Pair, fraction
from opsmith.runtime.ir.core import Block
from opsmith.runtime.tensor import Tensor


class Adagrad(Optimizer):
    """Duchi, Hazan and Singer (2011), with r starting at `initial_accumulator_value`:

    r += grad**2
    param -= learning_rate * grad / (sqrt(r) + epsilon)
    """

    _update_is_fixed = True

    def __init__(
        self,
        learning_rate: LearningRate,
        epsilon: float = 1e-6,
        parameters: Parameters | None = None,
        weight_decay: WeightDecay | None = None,
        grad_clip: GradClip | None = None,
        name: str | None = None,
        initial_accumulator_value: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._epsilon = self._option("epsilon", epsilon)
        self._initial_accumulator_value = self._option("initial_accumulator_value", initial_accumulator_value)

    def _create_accumulators(self, block: Block, parameters: Sequence[Tensor]) -> None:
        for param in parameters:
            self._add_accumulator("moment", param, fill_value=self._initial_accumulator_value)

    def _append_optimize_op(self, block: Block, param_and_grad: Pair) -> None:
        param, grad = param_and_grad
        master, multi_precision = self._master(param)
        moment, rate = self._get_accumulator("moment", param), self._create_param_lr(param_and_grad)
        _C_ops.adagrad_(param, grad, moment, rate, master, self._epsilon, multi_precision)


class Adadelta(Optimizer):
    """Zeiler (2012), whose paper has no learning rate; 1 gives its rule.

    r = rho * r + (1 - rho) * grad**2
    step = sqrt((u + epsilon) / (r + epsilon)) * grad
    u = rho * u + (1 - rho) * step**2
    param -= learning_rate * step
    """

    _update_is_fixed = True
    _STATE = ("avg_squared_grad", "avg_squared_update")

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        epsilon: float = 1e-6,
        rho: float = 0.95,
        parameters: Parameters | None = None,
        weight_decay: WeightDecay | None = None,
        grad_clip: GradClip | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._epsilon = self._option("epsilon", epsilon)
        self._rho = self._option("rho", rho, fraction)

    def _create_accumulators(self, block: Block, parameters: Sequence[Tensor]) -> None:
        self._add_accumulators(parameters, *self._STATE)

    def _append_optimize_op(self, block: Block, param_and_grad: Pair) -> None:
        param, grad = param_and_grad
        master, multi_precision = self._master(param)
        (grads, updates), rate = self._get_accumulators(param, *self._STATE), self._create_param_lr(param_and_grad)
        _C_ops.adadelta_(param, grad, grads, updates, rate, master, self._rho, self._epsilon, multi_precision)


class RMSProp(Optimizer):
    """Tieleman and Hinton (2012). Unlike in PyTorch, epsilon is under the root, and the rate inside the momentum:

        r = rho * r + (1 - rho) * grad**2
        v = momentum * v + learning_rate * grad / sqrt(r + epsilon)
        param -= v

    `centered` subtracts the square of the gradient's running mean from r.
    """

    _update_is_fixed = True
    _STATE = ("mean_square", "momentum", "mean_grad")

    def __init__(
        self,
        learning_rate: LearningRate,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        parameters: Parameters | None = None,
        weight_decay: WeightDecay | None = None,
        grad_clip: GradClip | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._rho = self._option("rho", rho, fraction)
        self._epsilon = self._option("epsilon", epsilon)
        self._momentum = self._option("momentum", momentum)
        self._centered = centered

    def _create_accumulators(self, block: Block, parameters: Sequence[Tensor]) -> None:
        # Without momentum, leaving its buffer out saves two of the step's seven streams of memory.
        self._add_accumulators(parameters, *itertools.compress(self._STATE, (True, self._momentum, self._centered)))

    def _append_optimize_op(self, block: Block, param_and_grad: Pair) -> None:
        param, grad = param_and_grad
        master, multi_precision = self._master(param)
        square, moment, mean = self._get_accumulators(param, *self._STATE)
        options = self._epsilon, self._rho, self._momentum, self._centered, multi_precision
        _C_ops.rmsprop_(param, square, grad, moment, self._create_param_lr(param_and_grad), mean, master, *options)
