"""Adam and AdamW."""

from __future__ import annotations

import math

from opsmith.kernels.optimizers.checks import check_scalars, check_update
from opsmith.runtime import Meta, elementwise, infer_meta


@infer_meta
def AdamInferMeta(
    param: Meta,
    grad: Meta,
    moment1: Meta,
    moment2: Meta,
    moment2_max: Meta | None,
    beta1_pow: Meta,
    beta2_pow: Meta,
    master_param: Meta | None,
    multi_precision: bool,
    amsgrad: bool,
) -> None:
    state = {"moment1": moment1, "moment2": moment2, "moment2_max": moment2_max}
    check_update(param, master_param, multi_precision, grad=grad, **state)
    check_scalars(beta1_pow=beta1_pow, beta2_pow=beta2_pow)
    if amsgrad and moment2_max is None:
        raise ValueError("amsgrad needs moment2_max")


@elementwise
def adam(
    param: float,
    grad: float,
    learning_rate: float,
    moment1: float,
    moment2: float,
    moment2_max: float | None,
    beta1_pow: float,
    beta2_pow: float,
    master_param: float | None,
    beta1: float,
    beta2: float,
    epsilon: float,
    use_global_beta_pow: bool,
    amsgrad: bool,
) -> tuple[float | None, ...]:
    moment1 = beta1 * moment1 + (1 - beta1) * grad
    square = moment2 = beta2 * moment2 + (1 - beta2) * grad * grad
    if moment2_max is not None and amsgrad:
        square = moment2_max = max(moment2, moment2_max)
    # With both bias corrections folded into constants, an element costs one root and one division.
    correction = math.sqrt(1 - beta2_pow)
    step = learning_rate * correction / (1 - beta1_pow) * moment1 / (math.sqrt(square) + epsilon * correction)
    value = (param if master_param is None else master_param) - step
    if not use_global_beta_pow:
        beta1_pow, beta2_pow = beta1_pow * beta1, beta2_pow * beta2
    return value, moment1, moment2, moment2_max, beta1_pow, beta2_pow, value


@elementwise
def adamw(
    param: float,
    grad: float,
    learning_rate: float,
    moment1: float,
    moment2: float,
    moment2_max: float | None,
    beta1_pow: float,
    beta2_pow: float,
    master_param: float | None,
    beta1: float,
    beta2: float,
    epsilon: float,
    lr_ratio: float,
    coeff: float,
    with_decay: bool,
    use_global_beta_pow: bool,
    amsgrad: bool,
) -> tuple[float | None, ...]:
    rate = learning_rate * lr_ratio
    decayed = (param if master_param is None else master_param) * (1 - rate * coeff if with_decay else 1.0)
    return adam(  # type: ignore[no-any-return]
        decayed, grad, rate, moment1, moment2, moment2_max, beta1_pow, beta2_pow, None,
        beta1, beta2, epsilon, use_global_beta_pow, amsgrad,
    )  # fmt: skip
