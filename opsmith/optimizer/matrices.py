"""Optimizers that treat a parameter as a matrix. Their results are those of PyTorch's classes of the same names."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from opsmith import _C_ops
from opsmith.kernels.optimizers.matrices import MOST_STEPS, RATE_ADJUSTMENTS, variance_shapes
from opsmith.optimizer.argument_types import GradClip, LearningRate, Parameters
from opsmith.optimizer.optimizer import Optimizer, Pair
from opsmith.runtime.ir.core import Block
from opsmith.runtime.tensor import Tensor
from opsmith.utils.hyperparameters import require_choice, require_count, require_float, require_range


class _DecoupledDecay(Optimizer):
    """`weight_decay` shrinks the parameter in the update itself, and is not added to the gradient."""

    def __init__(
        self,
        learning_rate: LearningRate,
        parameters: Parameters | None,
        weight_decay: float,
        grad_clip: GradClip | None,
        multi_precision: bool,
        name: str | None,
    ) -> None:
        super().__init__(learning_rate, parameters, None, grad_clip, name)
        self._weight_decay: float = self._option("weight_decay", weight_decay)
        self._multi_precision = multi_precision

    def _decay_of(self, param: Tensor) -> object:
        return None if param.regularizer is None else super()._decay_of(param)


class Muon(_DecoupledDecay):
    """Jordan et al. (2024), for parameters with two axes. Give the others to a second optimizer, such as AdamW.

        buffer = momentum * buffer + (1 - momentum) * grad
        update = momentum * buffer + (1 - momentum) * grad if nesterov else buffer
        param = (1 - learning_rate * weight_decay) * param - learning_rate * adjustment * orthogonalized(update)

    The update is made nearly orthogonal by `ns_steps` Newton-Schulz steps in bfloat16. The adjustment is
    `sqrt(max(1, rows / columns))` for "original", and `0.2 * sqrt(max(rows, columns))` for "match_rms_adamw".
    """

    _update_is_fixed = True

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        parameters: Parameters | None = None,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: Sequence[float] = (3.4445, -4.775, 2.0315),
        epsilon: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str = "original",
        grad_clip: GradClip | None = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, multi_precision, name)
        self._momentum, self._nesterov = self._option("momentum", momentum), nesterov
        self._ns_coefficients = self._option("ns_coefficients", ns_coefficients, _check_coefficients)
        self._epsilon = self._option("epsilon", epsilon)
        self._ns_steps = self._option("ns_steps", ns_steps, _check_steps)
        self._adjust_lr_fn = self._option("adjust_lr_fn", adjust_lr_fn, _check_adjustment)
        _require_matrices([param for param in self._parameter_list if not param.stop_gradient])

    def _create_accumulators(self, block: Block, parameters: Sequence[Tensor]) -> None:
        _require_matrices(parameters)
        self._add_accumulators(parameters, "momentum_buffer")

    def _append_optimize_op(self, block: Block, param_and_grad: Pair) -> None:
        param = param_and_grad[0]
        _C_ops.muon_(
            *param_and_grad,
            self._create_param_lr(param_and_grad),
            self._get_accumulator("momentum_buffer", param),
            self._master(param)[0],
            self._momentum,
            self._weight_decay,
            self._nesterov,
            self._ns_coefficients,
            self._ns_steps,
            self._epsilon,
            self._adjust_lr_fn,
        )


class Adafactor(_DecoupledDecay):
    """Shazeer and Stern (2018). Of a matrix's squared gradients, it keeps only the means of the rows and the columns.

    At step t the means move by `t**beta2_decay` towards the present ones, and give an estimate v of each square:

        update = grad / max(sqrt(v), epsilon1)
        size = max(epsilon2, rms(param)) * min(learning_rate, 1 / sqrt(t))
        param = (1 - learning_rate * weight_decay) * param - size * update / max(1, rms(update) / clip_threshold)

    Unlike in the paper, `learning_rate` bounds the relative step. `epsilon1` is by default that of the state's dtype.
    """

    _update_is_fixed = True

    def __init__(
        self,
        learning_rate: LearningRate = 0.01,
        parameters: Parameters | None = None,
        weight_decay: float = 0.0,
        beta2_decay: float = -0.8,
        epsilon1: float | None = None,
        epsilon2: float = 1e-3,
        clip_threshold: float = 1.0,
        grad_clip: GradClip | None = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, multi_precision, name)
        self._beta2_decay = self._option("beta2_decay", beta2_decay, _check_exponent)
        self._epsilon1 = self._option("epsilon1", epsilon1, _check_optional)
        self._epsilon2 = self._option("epsilon2", epsilon2)
        self._clip_threshold = self._option("clip_threshold", clip_threshold, functools.partial(require_range, low=1))

    def _create_accumulators(self, block: Block, parameters: Sequence[Tensor]) -> None:
        self._add_accumulators(parameters, step=0)
        for param in parameters:
            for name, shape in variance_shapes(tuple(param.shape)).items():
                self._add_accumulator(name, param, shape=shape)

    def _append_optimize_op(self, block: Block, param_and_grad: Pair) -> None:
        param = param_and_grad[0]
        step, row_var, col_var, variance = self._get_accumulators(param, "step", "row_var", "col_var", "variance")
        _C_ops.adafactor_(
            *param_and_grad,
            self._create_param_lr(param_and_grad),
            step,
            row_var,
            col_var,
            variance,
            self._master(param)[0],
            float(np.finfo(param.dtype.compute.numpy).eps) if self._epsilon1 is None else self._epsilon1,
            self._epsilon2,
            self._beta2_decay,
            self._clip_threshold,
            self._weight_decay,
        )


def _require_matrices(parameters: Sequence[Tensor]) -> None:
    for param in parameters:
        if param.ndim != 2:
            raise ValueError(f"Muon: {param.name} has shape {param.shape}; give it to another optimizer, such as AdamW")


def _check_coefficients(owner: object, name: str, value: object) -> tuple[float, ...]:
    if not isinstance(value, (tuple, list)) or len(value) != 3:
        raise ValueError(f"{type(owner).__name__}: {name} must be three numbers, got {value!r}")
    return tuple(require_float(owner, name, item) for item in value)


def _check_steps(owner: object, name: str, value: object) -> int:
    return int(require_range(owner, name, require_count(owner, name, value, 0), high=MOST_STEPS + 1))


def _check_adjustment(owner: object, name: str, value: object) -> str:
    return require_choice(owner, name, value, *RATE_ADJUSTMENTS)


def _check_exponent(owner: object, name: str, value: object) -> float:
    number = require_float(owner, name, value)
    if not -math.inf < number <= 0:
        raise ValueError(f"{type(owner).__name__}: {name} must be at most 0, got {value}")
    return number


def _check_optional(owner: object, name: str, value: object) -> float | None:
    return None if value is None else require_range(owner, name, value)
