"""Adam and its variants. What depends only on scalars is kept apart, so that it is hoisted out of the loop."""

from __future__ import annotations

import math

from opsmith.kernels.optimizers.checks import check_powers, check_scalars, check_update, columns
from opsmith.runtime import Meta, elementwise, infer_meta

_LOG_NADAM_BASE = math.log(0.96)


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


@infer_meta
def MergedAdamInferMeta(
    param: list[Meta],
    grad: list[Meta],
    moment1: list[Meta],
    moment2: list[Meta],
    moment2_max: list[Meta] | None,
    beta1_pow: list[Meta],
    beta2_pow: list[Meta],
    master_param: list[Meta] | None,
    multi_precision: bool,
    amsgrad: bool,
) -> None:
    moments = {"moment1": moment1, "moment2": moment2, "moment2_max": moment2_max}
    for metas in columns(
        param, grad=grad, **moments, beta1_pow=beta1_pow, beta2_pow=beta2_pow, master_param=master_param
    ):
        AdamInferMeta(*metas, multi_precision, amsgrad)  # type: ignore[call-arg]


@infer_meta
def AdamaxInferMeta(
    param: Meta, grad: Meta, moment: Meta, inf_norm: Meta, master_param: Meta | None, multi_precision: bool
) -> None:
    check_update(param, master_param, multi_precision, grad=grad, moment=moment, inf_norm=inf_norm)


@elementwise
def adamax(
    param: float,
    grad: float,
    learning_rate: float,
    moment: float,
    inf_norm: float,
    beta1_pow: float,
    master_param: float | None,
    beta1: float,
    beta2: float,
    epsilon: float,
) -> tuple[float, ...]:
    moment = beta1 * moment + (1 - beta1) * grad
    inf_norm = max(abs(grad), beta2 * inf_norm + epsilon)
    value = (param if master_param is None else master_param) - learning_rate / (1 - beta1_pow) * moment / inf_norm
    return value, moment, inf_norm, value


@elementwise
def adamax_step(
    param: float,
    grad: float,
    learning_rate: float,
    moment: float,
    inf_norm: float,
    beta1_pow: float,
    master_param: float | None,
    beta1: float,
    beta2: float,
    epsilon: float,
) -> tuple[float, ...]:
    value, moment, inf_norm, _ = adamax(
        param, grad, learning_rate, moment, inf_norm, beta1_pow, master_param, beta1, beta2, epsilon
    )
    return value, moment, inf_norm, beta1_pow * beta1, value


@infer_meta
def NadamInferMeta(
    param: Meta,
    grad: Meta,
    momentum_decay_pow: Meta,
    beta2_pow: Meta,
    mu_product: Meta,
    moment1: Meta,
    moment2: Meta,
    master_param: Meta | None,
    multi_precision: bool,
) -> None:
    check_update(param, master_param, multi_precision, grad=grad, moment1=moment1, moment2=moment2)
    check_powers(param, momentum_decay_pow=momentum_decay_pow, beta2_pow=beta2_pow, mu_product=mu_product)


@elementwise
def nadam(
    param: float,
    grad: float,
    learning_rate: float,
    momentum_decay_pow: float,
    beta2_pow: float,
    mu_product: float,
    moment1: float,
    moment2: float,
    master_param: float | None,
    beta1: float,
    beta2: float,
    epsilon: float,
    momentum_decay: float,
) -> tuple[float, ...]:
    # 0.96**t leaves float32's range near t = 2,000, long before the schedule ends. By then the state holds -t.
    from_power = math.log(momentum_decay_pow) / _LOG_NADAM_BASE
    step = 1 + (from_power if momentum_decay_pow > 0 else -momentum_decay_pow)
    momentum_decay_pow = momentum_decay_pow * 0.96 if momentum_decay_pow > 1e-30 else -step
    mu = beta1 * (1 - 0.5 * math.exp(_LOG_NADAM_BASE * momentum_decay * step))
    mu_next = beta1 * (1 - 0.5 * math.exp(_LOG_NADAM_BASE * momentum_decay * (step + 1)))
    beta2_pow, mu_product = beta2_pow * beta2, mu_product * mu
    correction = math.sqrt(1 - beta2_pow)
    of_moment = learning_rate * correction * mu_next / (1 - mu_product * mu_next)
    of_grad = learning_rate * correction * (1 - mu) / (1 - mu_product)

    moment1 = beta1 * moment1 + (1 - beta1) * grad
    moment2 = beta2 * moment2 + (1 - beta2) * grad * grad
    value = param if master_param is None else master_param
    value -= (of_moment * moment1 + of_grad * grad) / (math.sqrt(moment2) + epsilon * correction)
    return value, momentum_decay_pow, beta2_pow, mu_product, moment1, moment2, value


@infer_meta
def RadamInferMeta(
    param: Meta,
    grad: Meta,
    beta1_pow: Meta,
    beta2_pow: Meta,
    rho: Meta,
    moment1: Meta,
    moment2: Meta,
    master_param: Meta | None,
    multi_precision: bool,
) -> None:
    check_update(param, master_param, multi_precision, grad=grad, moment1=moment1, moment2=moment2)
    check_powers(param, beta1_pow=beta1_pow, beta2_pow=beta2_pow, rho=rho)


@elementwise
def radam(
    param: float,
    grad: float,
    learning_rate: float,
    beta1_pow: float,
    beta2_pow: float,
    rho: float,
    moment1: float,
    moment2: float,
    master_param: float | None,
    beta1: float,
    beta2: float,
    epsilon: float,
) -> tuple[float, ...]:
    beta1_pow, beta2_pow = beta1_pow * beta1, beta2_pow * beta2
    rho = (rho * (beta2 - beta2_pow) + beta2_pow) / (1 - beta2_pow)  # t * beta2**t / (1 - beta2**t)
    limit = 2 / (1 - beta2) - 1
    length = limit - 2 * rho
    variance = (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)
    rectified = math.sqrt(variance * (1 - beta2_pow))
    rate = learning_rate / (1 - beta1_pow) * (rectified if length > 5 else 1.0)

    moment1 = beta1 * moment1 + (1 - beta1) * grad
    moment2 = beta2 * moment2 + (1 - beta2) * grad * grad
    value = param if master_param is None else master_param
    value -= rate * moment1 / (math.sqrt(moment2) + epsilon if length > 5 else 1.0)
    return value, beta1_pow, beta2_pow, rho, moment1, moment2, value
