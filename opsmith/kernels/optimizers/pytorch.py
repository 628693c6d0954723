"""PyTorch's forms of SGD, Adam and RMSprop, on the state that its own optimizers keep.

A decay rate comes as `1 - beta`, worked out in float64: float32 holds 0.001 far more exactly than `1 - 0.999`.
"""

from __future__ import annotations

import math

from opsmith.kernels.optimizers.checks import check_scalars, check_update
from opsmith.runtime import Meta, elementwise, infer_meta


def _descent(grad: float, param: float, weight_decay: float, maximize: bool) -> float:
    grad = -grad if maximize else grad
    return grad + weight_decay * param if weight_decay != 0 else grad


@infer_meta
def TorchSgdInferMeta(param: Meta, grad: Meta, momentum_buffer: Meta | None) -> None:
    check_update(param, None, False, grad=grad, momentum_buffer=momentum_buffer)


@elementwise
def torch_sgd(
    param: float,
    grad: float,
    learning_rate: float,
    momentum_buffer: float | None,
    momentum: float,
    dampening: float,
    weight_decay: float,
    nesterov: bool,
    maximize: bool,
) -> tuple[float, float | None]:
    grad = _descent(grad, param, weight_decay, maximize)
    if momentum_buffer is not None:
        momentum_buffer = momentum * momentum_buffer + (1 - dampening) * grad
        grad = grad + momentum * momentum_buffer if nesterov else momentum_buffer
    return param - learning_rate * grad, momentum_buffer


@infer_meta
def TorchAdamInferMeta(
    param: Meta, grad: Meta, step: Meta, exp_avg: Meta, exp_avg_sq: Meta, max_exp_avg_sq: Meta | None
) -> None:
    check_update(param, None, False, grad=grad, exp_avg=exp_avg, exp_avg_sq=exp_avg_sq, max_exp_avg_sq=max_exp_avg_sq)
    check_scalars(step=step)


def _correction(rate: float, step: float) -> float:
    """`1 - (1 - rate)**step`."""
    return -math.expm1(step * math.log1p(-rate))


@elementwise
def torch_adam(
    param: float,
    grad: float,
    learning_rate: float,
    step: float,
    exp_avg: float,
    exp_avg_sq: float,
    max_exp_avg_sq: float | None,
    rate1: float,
    rate2: float,
    eps: float,
    weight_decay: float,
    decoupled: bool,
    maximize: bool,
) -> tuple[float | None, ...]:
    step += 1
    grad = _descent(grad, param, 0.0 if decoupled else weight_decay, maximize)
    exp_avg += rate1 * (grad - exp_avg)
    square = exp_avg_sq = (1 - rate2) * exp_avg_sq + rate2 * grad * grad
    if max_exp_avg_sq is not None:
        square = max_exp_avg_sq = max(exp_avg_sq, max_exp_avg_sq)
    root = math.sqrt(_correction(rate2, step))
    change = learning_rate * root / _correction(rate1, step) * exp_avg / (math.sqrt(square) + eps * root)
    kept = 1 - learning_rate * weight_decay if decoupled else 1.0
    return param * kept - change, step, exp_avg, exp_avg_sq, max_exp_avg_sq


@infer_meta
def TorchRmspropInferMeta(
    param: Meta, grad: Meta, step: Meta, square_avg: Meta, momentum_buffer: Meta | None, grad_avg: Meta | None
) -> None:
    check_update(
        param, None, False, grad=grad, square_avg=square_avg, momentum_buffer=momentum_buffer, grad_avg=grad_avg
    )
    check_scalars(step=step)


@elementwise
def torch_rmsprop(
    param: float,
    grad: float,
    learning_rate: float,
    step: float,
    square_avg: float,
    momentum_buffer: float | None,
    grad_avg: float | None,
    rate: float,
    eps: float,
    weight_decay: float,
    momentum: float,
    maximize: bool,
) -> tuple[float | None, ...]:
    grad = _descent(grad, param, weight_decay, maximize)
    variance = square_avg = (1 - rate) * square_avg + rate * grad * grad
    if grad_avg is not None:
        grad_avg += rate * (grad - grad_avg)
        variance = max(variance - grad_avg * grad_avg, 0)  # rounding can take it below zero
    change = grad / (math.sqrt(variance) + eps)
    if momentum_buffer is not None:
        change = momentum_buffer = momentum * momentum_buffer + change
    return param - learning_rate * change, step + 1, square_avg, momentum_buffer, grad_avg
