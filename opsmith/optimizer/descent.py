"""Gradient descent: plain, with momentum, averaged, and by signs."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from opsmith import _C_ops
from opsmith.optimizer.argument_types import GradClip, LearningRate, Parameters, WeightDecay
from opsmith.optimizer.gradients import l2_coefficient
from opsmith.optimizer.optimizer import Optimizer, Pair
from opsmith.runtime.dtypes import DType
from opsmith.runtime.eager.placement import device_following_tensor
from opsmith.runtime.ir.core import Block
from opsmith.runtime.tensor import Tensor, tensor_from_array
from opsmith.utils.hyperparameters import require_count, require_float, require_positive


class SGD(Optimizer):
    """`param -= learning_rate * grad`."""

    _update_is_fixed = True

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        parameters: Parameters | None = None,
        weight_decay: WeightDecay | None = None,
        grad_clip: GradClip | None = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._multi_precision = multi_precision

    def _append_optimize_op(self, block: Block, param_and_grad: Pair) -> None:
        param, grad = param_and_grad
        _C_ops.sgd_(param, self._create_param_lr(param_and_grad), grad, *self._master(param))


class Momentum(Optimizer):
    """Descent along a running sum of gradients:

        v = momentum * v + rescale_grad * grad
        param -= learning_rate * v

    `use_nesterov` steps along `grad + momentum * v`. Every step is one launch, with or without `use_multi_tensor`.
    """

    _update_is_fixed = True

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        momentum: float = 0.9,
        parameters: Parameters | None = None,
        use_nesterov: bool = False,
        weight_decay: WeightDecay | None = None,
        grad_clip: GradClip | None = None,
        multi_precision: bool = False,
        rescale_grad: float = 1.0,
        use_multi_tensor: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._momentum = self._option("momentum", momentum)
        self._rescale_grad = self._option("rescale_grad", rescale_grad, require_float)
        self._use_nesterov, self._multi_precision = use_nesterov, multi_precision

    def _create_accumulators(self, block: Block, parameters: Sequence[Tensor]) -> None:
        self._add_accumulators(parameters, "velocity")

    def _decay_of(self, param: Any) -> Any:
        """The op adds L2 decay itself, after `rescale_grad`."""
        decay = super()._decay_of(param)
        return decay if l2_coefficient(decay) is None else None

    def _append_optimize_op(self, block: Block, param_and_grad: Pair) -> None:
        param, grad = param_and_grad
        master, multi_precision = self._master(param)
        decay = l2_coefficient(super()._decay_of(param)) or 0.0
        _C_ops.momentum_(
            param,
            grad,
            self._get_accumulator("velocity", param),
            self._create_param_lr(param_and_grad),
            master,
            self._momentum,
            self._use_nesterov,
            "l2_decay" if decay else "",
            decay,
            multi_precision,
            self._rescale_grad,
        )


class ASGD(Optimizer):
    """Descent along the mean of the last `batch_num` gradients (Schmidt, Le Roux and Bach, 2013).

    It keeps them all. PyTorch's optimizer of this name is another algorithm.
    """

    _update_is_fixed = True

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        batch_num: int = 1,
        parameters: Parameters | None = None,
        weight_decay: WeightDecay | None = None,
        grad_clip: GradClip | None = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._batch_num = self._option("batch_num", batch_num, require_count)
        self._multi_precision = multi_precision

    def _create_accumulators(self, block: Block, parameters: Sequence[Tensor]) -> None:
        for param in parameters:
            self._add_accumulator("d", param)
            self._add_accumulator("y", param, shape=[self._batch_num, *param.shape])
            self._add_accumulator("m", param, "int64", shape=[1])

    def _append_optimize_op(self, block: Block, param_and_grad: Pair) -> None:
        param, grad = param_and_grad
        total, ring, count = self._get_accumulators(param, "d", "y", "m")
        if len(ring) != self._batch_num:
            raise ValueError(f"ASGD: batch_num was {len(ring)} at the first step, and cannot change")
        rate = self._create_param_lr(param_and_grad)
        _C_ops.asgd_step_(param, grad, rate, total, ring, count, *self._master(param))


class Rprop(Optimizer):
    """Riedmiller and Braun (1993), for full batches. Each element has its own step size, at first `learning_rate`.

    It is multiplied by `etas[1]` while the gradient keeps its sign. When the sign flips it is multiplied by
    `etas[0]`, and the element rests for a step. So there is no rate to set or schedule later.
    """

    _update_is_fixed = True

    def __init__(
        self,
        learning_rate: float = 0.001,
        learning_rate_range: Sequence[float] = (1e-5, 50),
        parameters: Parameters | None = None,
        etas: Sequence[float] = (0.5, 1.2),
        grad_clip: GradClip | None = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        rate = require_float(self, "learning_rate", learning_rate)
        super().__init__(rate, parameters, None, grad_clip, name)
        around_rate = functools.partial(_around, middle=rate)
        self._learning_rate_range = self._option("learning_rate_range", learning_rate_range, around_rate)
        self._etas = self._option("etas", etas, functools.partial(_around, middle=1))
        self._multi_precision = multi_precision

    def set_lr(self, value: float) -> None:
        raise RuntimeError("Rprop adapts a step size for each element, and has no learning rate to set")

    set_lr_scheduler = set_lr  # type: ignore[assignment]

    def _create_accumulators(self, block: Block, parameters: Sequence[Tensor]) -> None:
        for param in parameters:
            self._add_accumulator("prevs", param)
            self._add_accumulator("learning_rates", param, fill_value=self.get_lr() * self._rate_multiple(param))

    def _append_optimize_op(self, block: Block, param_and_grad: Pair) -> None:
        param, grad = param_and_grad
        master, multi_precision = self._master(param)
        backend = param._layout.backend if isinstance(param, Tensor) else None
        limits, etas = (
            _constant(*pair, param.dtype.compute, backend) for pair in (self._learning_rate_range, self._etas)
        )
        previous, sizes = self._get_accumulators(param, "prevs", "learning_rates")
        _C_ops.rprop_(param, grad, previous, sizes, master, limits, etas, multi_precision)


def _around(owner: object, name: str, value: Any, middle: float) -> tuple[float, ...]:
    pair = tuple(require_positive(owner, name, item) for item in value) if isinstance(value, (list, tuple)) else ()
    if len(pair) != 2 or not pair[0] <= middle <= pair[1]:
        raise ValueError(f"{type(owner).__name__}: {name} must be two floats on either side of {middle}, got {value}")
    return pair


@functools.lru_cache(maxsize=64)
def _constant(first: float, second: float, dtype: DType, backend: str | None) -> Tensor:
    array = np.array([first, second], dtype.numpy)
    return device_following_tensor(array) if backend is None else tensor_from_array(array, backend)
