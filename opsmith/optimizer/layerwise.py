"""Optimizers that scale each parameter's step to that parameter's norm."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from opsmith import _C_ops
from opsmith.optimizer.adam import MomentOptimizer
from opsmith.optimizer.argument_types import GradClip, LearningRate, Parameters, WeightDecay
from opsmith.optimizer.optimizer import Optimizer, Pair
from opsmith.runtime.ir.core import Block
from opsmith.runtime.tensor import Tensor
from opsmith.utils.hyperparameters import require_float


class Lamb(MomentOptimizer):
    """You et al. (2020). With r as Adam's direction plus `lamb_weight_decay * param`:

        param -= learning_rate * norm(param) / norm(r) * r

    A parameter without decay is not scaled by the norms, unless `always_adapt` is set.
    `exclude_from_weight_decay_fn(param)` is asked at every step.
    """

    _update_is_fixed = True

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        lamb_weight_decay: float = 0.01,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        parameters: Parameters | None = None,
        grad_clip: GradClip | None = None,
        exclude_from_weight_decay_fn: Callable[[Tensor], bool] | None = None,
        multi_precision: bool = False,
        always_adapt: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, parameters, None, grad_clip, name)
        self._lamb_weight_decay = self._option("lamb_weight_decay", lamb_weight_decay)
        self._exclude_from_weight_decay_fn = exclude_from_weight_decay_fn
        self._multi_precision, self._always_adapt = multi_precision, always_adapt

    def _create_accumulators(self, block: Block, parameters: Sequence[Tensor]) -> None:
        self._add_accumulators(parameters, "moment1", "moment2", beta1_pow_acc=self._beta1, beta2_pow_acc=self._beta2)

    def _append_optimize_op(self, block: Block, param_and_grad: Pair) -> None:
        excludes = self._exclude_from_weight_decay_fn
        is_excluded = excludes is not None and self._ask("exclude_from_weight_decay_fn", excludes, param_and_grad[0])
        self._call(
            _C_ops.lamb_,
            param_and_grad,
            ("moment1", "moment2", "beta1_pow_acc", "beta2_pow_acc"),
            skip_update=None,
            weight_decay=0.0 if is_excluded else self._lamb_weight_decay,
            always_adapt=self._always_adapt,
        )


class LarsMomentumOptimizer(Optimizer):
    """LARS (You, Gitman and Ginsburg, 2017), with d as `lars_weight_decay`:

        trust = lars_coeff * norm(param) / (norm(grad) + d * norm(param) + epsilon)
        v = momentum * v + learning_rate * trust * (grad + d * param)
        param -= v

    d is 0 for a parameter whose name contains a string of `exclude_from_weight_decay`. Where d or a norm is 0,
    trust is 1.
    """

    _update_is_fixed = True

    def __init__(
        self,
        learning_rate: LearningRate,
        momentum: float,
        lars_coeff: float = 0.001,
        lars_weight_decay: float = 0.0005,
        parameter_list: Parameters | None = None,
        regularization: WeightDecay | None = None,
        grad_clip: GradClip | None = None,
        name: str | None = None,
        exclude_from_weight_decay: Iterable[str] | None = None,
        epsilon: float = 0,
        multi_precision: bool = False,
        rescale_grad: float = 1.0,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._momentum = self._option("momentum", momentum)
        self._lars_coeff = self._option("lars_coeff", lars_coeff)
        self._lars_weight_decay = self._option("lars_weight_decay", lars_weight_decay)
        self._exclude_from_weight_decay = self._option("exclude_from_weight_decay", exclude_from_weight_decay, _names)
        self._epsilon = self._option("epsilon", epsilon)
        self._rescale_grad = self._option("rescale_grad", rescale_grad, require_float)
        self._multi_precision = multi_precision

    def _create_accumulators(self, block: Block, parameters: Sequence[Tensor]) -> None:
        self._add_accumulators(parameters, "velocity")

    def _append_optimize_op(self, block: Block, param_and_grad: Pair) -> None:
        param, grad = param_and_grad
        master, multi_precision = self._master(param)
        is_excluded = any(part in param.name for part in self._exclude_from_weight_decay)
        _C_ops.lars_momentum_(
            [param],
            [grad],
            self._get_accumulators(param, "velocity"),
            [self._create_param_lr(param_and_grad)],
            [master] if multi_precision else None,
            self._momentum,
            self._lars_coeff,
            [0.0 if is_excluded else self._lars_weight_decay],
            self._epsilon,
            multi_precision,
            self._rescale_grad,
        )


def _names(owner: object, name: str, value: Any) -> tuple[str, ...]:
    names = tuple(value or ())
    if isinstance(value, str) or not all(isinstance(item, str) for item in names):
        raise TypeError(f"{type(owner).__name__}: {name} must be a list of strings, got {value!r}")
    return names
