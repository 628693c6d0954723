"""Optimizers that divide by a running measure of squared gradients."""

from __future__ import annotations

import math

from opsmith.kernels.optimizers.checks import check_update
from opsmith.runtime import Meta, elementwise, infer_meta


@infer_meta
def RmspropInferMeta(
    param: Meta,
    grad: Meta,
    mean_square: Meta,
    moment: Meta | None,
    mean_grad: Meta | None,
    master_param: Meta | None,
    multi_precision: bool,
    centered: bool,
    momentum: float,
) -> None:
    state = {"mean_square": mean_square, "moment": moment, "mean_grad": mean_grad}
    check_update(param, master_param, multi_precision, grad=grad, **state)
    if momentum and moment is None:
        raise ValueError("a momentum other than 0 needs moment")
    if centered and mean_grad is None:
        raise ValueError("centered needs mean_grad")


@elementwise
def rmsprop(
    param: float,
    mean_square: float,
    grad: float,
    moment: float | None,
    learning_rate: float,
    mean_grad: float | None,
    master_param: float | None,
    epsilon: float,
    decay: float,
    momentum: float,
    centered: bool,
) -> tuple[float | None, ...]:
    variance = mean_square = decay * mean_square + (1 - decay) * grad * grad
    if mean_grad is not None and centered:
        mean_grad = decay * mean_grad + (1 - decay) * grad
        variance = max(variance - mean_grad * mean_grad, 0)  # rounding can take it below zero
    step = learning_rate * grad / math.sqrt(variance + epsilon)
    if moment is not None:
        step = moment = momentum * moment + step
    value = (param if master_param is None else master_param) - step
    return value, moment, mean_square, mean_grad, value


@infer_meta
def AdagradInferMeta(param: Meta, grad: Meta, moment: Meta, master_param: Meta | None, multi_precision: bool) -> None:
    check_update(param, master_param, multi_precision, grad=grad, moment=moment)


@elementwise
def adagrad(
    param: float, grad: float, moment: float, learning_rate: float, master_param: float | None, epsilon: float
) -> tuple[float, float, float]:
    moment += grad * grad
    value = (param if master_param is None else master_param) - learning_rate * grad / (math.sqrt(moment) + epsilon)
    return value, moment, value


@infer_meta
def AdadeltaInferMeta(
    param: Meta, grad: Meta, grads: Meta, updates: Meta, master_param: Meta | None, multi_precision: bool
) -> None:
    check_update(param, master_param, multi_precision, grad=grad, avg_squared_grad=grads, avg_squared_update=updates)


@elementwise
def adadelta(
    param: float,
    grad: float,
    avg_squared_grad: float,
    avg_squared_update: float,
    learning_rate: float,
    master_param: float | None,
    rho: float,
    epsilon: float,
) -> tuple[float, ...]:
    avg_squared_grad = rho * avg_squared_grad + (1 - rho) * grad * grad
    update = math.sqrt((avg_squared_update + epsilon) / (avg_squared_grad + epsilon)) * grad
    value = (param if master_param is None else master_param) - learning_rate * update
    return value, avg_squared_grad, rho * avg_squared_update + (1 - rho) * update * update, value
