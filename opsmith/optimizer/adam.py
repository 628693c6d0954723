"""Adam and AdamW."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from opsmith import _C_ops
from opsmith.optimizer.optimizer import Optimizer, Pair, require_range


class Adam(Optimizer):
    """Kingma and Ba (2015), at step t:

        m = beta1 * m + (1 - beta1) * grad
        v = beta2 * v + (1 - beta2) * grad**2
        param -= learning_rate * m / (1 - beta1**t) / (sqrt(v / (1 - beta2**t)) + epsilon)

    `amsgrad` uses the largest v so far. Every step is one launch, with or without `use_multi_tensor`.
    """

    _update_is_fixed = True

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Iterable[Any] | None = None,
        weight_decay: Any = None,
        grad_clip: Any = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        use_multi_tensor: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        if lazy_mode:
            raise NotImplementedError(f"{type(self).__name__}: lazy_mode is for sparse gradients, and these are dense")
        self._beta1 = require_range(self, "beta1", beta1, 0, 1)
        self._beta2 = require_range(self, "beta2", beta2, 0, 1)
        self._epsilon = require_range(self, "epsilon", epsilon, 0)
        self._multi_precision, self._amsgrad = multi_precision, amsgrad

    def _create_accumulators(self, block: Any, parameters: Sequence[Any]) -> None:
        for param in parameters:
            for name in ("moment1", "moment2", *["moment2_max"] * self._amsgrad):
                self._add_accumulator(name, param)
            self._add_accumulator("beta1_pow_acc", param, fill_value=self._beta1, shape=[1])
            self._add_accumulator("beta2_pow_acc", param, fill_value=self._beta2, shape=[1])

    def _append_optimize_op(self, block: Any, param_and_grad: Pair) -> None:
        self._call(_C_ops.adam_, param_and_grad)

    def _call(self, op: Callable[..., Any], param_and_grad: Pair, **options: Any) -> None:
        param, grad = param_and_grad
        master = self._master_weights.get(param)
        op(
            param,
            grad,
            self._create_param_lr(param_and_grad),
            self._get_accumulator("moment1", param),
            self._get_accumulator("moment2", param),
            self._get_accumulator("moment2_max", param) if self._amsgrad else None,
            self._get_accumulator("beta1_pow_acc", param),
            self._get_accumulator("beta2_pow_acc", param),
            master,
            None,
            self._beta1,
            self._beta2,
            self._epsilon,
            multi_precision=master is not None,
            amsgrad=self._amsgrad,
            **options,
        )


class AdamW(Adam):
    """Adam after `param *= 1 - learning_rate * weight_decay` (Loshchilov and Hutter, 2019).

    `lr_ratio(param)` scales a parameter's whole step, and `apply_decay_param_fun(param.name)` says whether it
    decays. Each must always give the same answer for a parameter.
    """

    _update_is_fixed = True

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Iterable[Any] | None = None,
        weight_decay: float = 0.01,
        lr_ratio: Callable[[Any], float] | None = None,
        apply_decay_param_fun: Callable[[str], bool] | None = None,
        grad_clip: Any = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        decay = require_range(self, "weight_decay", weight_decay, 0)
        super().__init__(
            learning_rate,
            beta1,
            beta2,
            epsilon,
            parameters,
            decay,
            grad_clip,
            lazy_mode,
            multi_precision,
            True,
            amsgrad,
            name,
        )
        self._lr_ratio, self._apply_decay_param_fun = lr_ratio, apply_decay_param_fun

    def _decayed(self, param: Any, grad: Any) -> Any:
        regularizer = getattr(param, "regularizer", None)
        return grad if regularizer is None else regularizer(param, grad)

    def _append_optimize_op(self, block: Any, param_and_grad: Pair) -> None:
        param, decays = param_and_grad[0], self._apply_decay_param_fun
        self._call(
            _C_ops.adamw_,
            param_and_grad,
            lr_ratio=1.0 if self._lr_ratio is None else self._lr_ratio(param),
            coeff=self._weight_decay,
            with_decay=decays is None or bool(decays(param.name)),
        )
