"""Adam and its variants."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from opsmith import _C_ops
from opsmith.optimizer.argument_types import GradClip, LearningRate, Parameters, WeightDecay
from opsmith.optimizer.optimizer import Optimizer, Pair, fraction
from opsmith.runtime.ir.core import Block
from opsmith.runtime.tensor import Tensor


class MomentOptimizer(Optimizer):
    """The options of every optimizer that follows two moments of the gradient."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-8,
        parameters: Parameters | None = None,
        weight_decay: WeightDecay | None = None,
        grad_clip: GradClip | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._beta1 = self._option("beta1", beta1, fraction)
        self._beta2 = self._option("beta2", beta2, fraction)
        self._epsilon = self._option("epsilon", epsilon)

    def _call(
        self,
        op: Callable[..., Any],
        pair: Pair,
        state: Sequence[str],
        ratio: Callable[[Tensor], float] | None = None,
        **options: Any,
    ) -> None:
        """These ops all take the pair, the rate, their state and the master weights, in that order."""
        master, multi_precision = self._master(pair[0])
        tensors = *pair, self._create_param_lr(pair, ratio), *self._get_accumulators(pair[0], *state), master
        op(
            *tensors,
            beta1=self._beta1,
            beta2=self._beta2,
            epsilon=self._epsilon,
            multi_precision=multi_precision,
            **options,
        )


class Adam(MomentOptimizer):
    """Kingma and Ba (2015), at step t:

        m = beta1 * m + (1 - beta1) * grad
        v = beta2 * v + (1 - beta2) * grad**2
        param -= learning_rate * m / (1 - beta1**t) / (sqrt(v / (1 - beta2**t)) + epsilon)

    `amsgrad` uses the largest v so far. With `lazy_mode`, the gradient of a sparse embedding updates only its own rows
    of m, v and the parameter. Every step is one launch, with or without `use_multi_tensor`.
    """

    _update_is_fixed = True
    _STATE = ("moment1", "moment2", "moment2_max", "beta1_pow_acc", "beta2_pow_acc")

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-8,
        parameters: Parameters | None = None,
        weight_decay: WeightDecay | None = None,
        grad_clip: GradClip | None = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        use_multi_tensor: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, parameters, weight_decay, grad_clip, name)
        self._lazy_mode, self._multi_precision, self._amsgrad = lazy_mode, multi_precision, amsgrad

    def _create_accumulators(self, block: Block, parameters: Sequence[Tensor]) -> None:
        moments = self._STATE[: 3 if self._amsgrad else 2]
        self._add_accumulators(parameters, *moments, beta1_pow_acc=self._beta1, beta2_pow_acc=self._beta2)

    def _append_optimize_op(self, block: Block, param_and_grad: Pair) -> None:
        self._call(
            _C_ops.adam_,
            param_and_grad,
            self._STATE,
            skip_update=None,
            lazy_mode=self._lazy_mode,
            amsgrad=self._amsgrad,
        )


class AdamW(Adam):
    """Adam after `param *= 1 - learning_rate * weight_decay` (Loshchilov and Hutter, 2019).

    `lr_ratio(param)` scales a parameter's whole step, and `apply_decay_param_fun(param.name)` says whether it
    decays. Both are asked at every step.
    """

    _update_is_fixed = True

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-8,
        parameters: Parameters | None = None,
        weight_decay: float = 0.01,
        use_lowprecision_moment: bool = False,
        lr_ratio: Callable[[Tensor], float] | None = None,
        apply_decay_param_fun: Callable[[str], bool] | None = None,
        grad_clip: GradClip | None = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        shared = learning_rate, beta1, beta2, epsilon, parameters, None, grad_clip, lazy_mode, multi_precision
        super().__init__(*shared, amsgrad=amsgrad, name=name)
        if use_lowprecision_moment:
            raise NotImplementedError("AdamW: use_lowprecision_moment is not supported; moments are float32")
        self._weight_decay: float = self._option("weight_decay", weight_decay)
        self._lr_ratio, self._apply_decay_param_fun = lr_ratio, apply_decay_param_fun

    def _decay_of(self, param: Any) -> Any:
        return None if param.regularizer is None else super()._decay_of(param)

    def _append_optimize_op(self, block: Block, param_and_grad: Pair) -> None:
        param, decays = param_and_grad[0], self._apply_decay_param_fun
        self._call(
            _C_ops.adamw_,
            param_and_grad,
            self._STATE,
            self._lr_ratio,
            skip_update=None,
            coeff=self._weight_decay,
            with_decay=decays is None or self._ask("apply_decay_param_fun", decays, param.name),
            lazy_mode=self._lazy_mode,
            amsgrad=self._amsgrad,
        )


class Adamax(MomentOptimizer):
    """Adam with the infinity norm (Kingma and Ba, 2015). Epsilon is inside the maximum:

    u = max(abs(grad), beta2 * u + epsilon)
    param -= learning_rate * m / (1 - beta1**t) / u
    """

    _update_is_fixed = True

    def _create_accumulators(self, block: Block, parameters: Sequence[Tensor]) -> None:
        self._add_accumulators(parameters, "moment", "inf_norm", beta1_pow_acc=self._beta1)

    def _append_optimize_op(self, block: Block, param_and_grad: Pair) -> None:
        self._call(_C_ops.adamax_step_, param_and_grad, ("moment", "inf_norm", "beta1_pow_acc"))


class NAdam(MomentOptimizer):
    """Adam with Nesterov momentum (Dozat, 2016), which follows `beta1 * (1 - 0.96**(t * momentum_decay) / 2)`."""

    _update_is_fixed = True
    _POWERS = ("momentum_decay_pow", "beta2_pow", "mu_product")

    def __init__(
        self,
        learning_rate: LearningRate = 0.002,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-8,
        momentum_decay: float = 0.004,
        parameters: Parameters | None = None,
        weight_decay: WeightDecay | None = None,
        grad_clip: GradClip | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, parameters, weight_decay, grad_clip, name)
        self._momentum_decay = self._option("momentum_decay", momentum_decay)

    def _create_accumulators(self, block: Block, parameters: Sequence[Tensor]) -> None:
        self._add_accumulators(parameters, "moment1", "moment2", **dict.fromkeys(self._POWERS, 1.0))

    def _append_optimize_op(self, block: Block, param_and_grad: Pair) -> None:
        state = *self._POWERS, "moment1", "moment2"
        self._call(_C_ops.nadam_, param_and_grad, state, momentum_decay=self._momentum_decay)


class RAdam(MomentOptimizer):
    """Rectified Adam (Liu et al., 2020): plain momentum until the estimate of v can be trusted.

    That is once the paper's rho exceeds 5, as in Paddle and PyTorch; the paper itself says 4.
    """

    _update_is_fixed = True
    _POWERS = ("beta1_pow", "beta2_pow", "rho")

    def _create_accumulators(self, block: Block, parameters: Sequence[Tensor]) -> None:
        self._add_accumulators(parameters, "moment1", "moment2", **dict.fromkeys(self._POWERS, 1.0))

    def _append_optimize_op(self, block: Block, param_and_grad: Pair) -> None:
        self._call(_C_ops.radam_, param_and_grad, (*self._POWERS, "moment1", "moment2"))
