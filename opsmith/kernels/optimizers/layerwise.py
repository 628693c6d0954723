"""LARS and LAMB. A first pass measures the norms that set each tensor's rate."""

from __future__ import annotations

import math
from typing import Any

from opsmith.kernels.optimizers import layerwise_cuda
from opsmith.kernels.optimizers.checks import check_scalars, check_update, columns
from opsmith.kernels.optimizers.layerwise_rules import lamb_direction, lamb_numbers, lamb_trust, lars_trust
from opsmith.kernels.optimizers.norms import PIECE, count_pieces, flat, norm_of, sum_squares
from opsmith.runtime import Buffer, Context, Meta, Number, PerTensor, elementwise, infer_meta, kernel, lowering, prange
from opsmith.runtime.cpu.reductions import loose_add

_SMALL = 4 * PIECE  # up to here, one thread does both passes of LAMB within its cache


@infer_meta
def LarsMomentumInferMeta(
    param: list[Meta],
    grad: list[Meta],
    velocity: list[Meta],
    learning_rate: list[Meta],
    master_param: list[Meta] | None,
    lars_weight_decay: tuple[float, ...],
    multi_precision: bool,
) -> None:
    for name, items in {"learning_rate": learning_rate, "lars_weight_decay": lars_weight_decay}.items():
        if len(items) not in (1, len(param)):
            raise ValueError(f"argument {name!r} has {len(items)} items, where 1 or {len(param)} are needed")
    for rate in learning_rate:
        check_scalars(learning_rate=rate)
    for p, g, v, master in columns(param, grad=grad, velocity=velocity, master_param=master_param):
        check_update(p, master, multi_precision, grad=g, velocity=v)


@lowering
def lars_momentum(
    ctx: Context,
    grads: list[Buffer],
    rates: list[Buffer],
    mu: Number,
    coeff: Number,
    decays: tuple[float, ...],
    epsilon: Number,
    rescale: Number,
    params: list[Buffer],
    velocities: list[Buffer],
    masters: list[Buffer] | None,
) -> None:
    members = columns(params, grad=grads, velocity=velocities, master_param=masters)
    for index, (param, grad, velocity, master) in ctx.each(enumerate(members)):
        value, rate, decay = master or param, rates[index % len(rates)], decays[index % len(decays)]
        trust = None
        if decay > 0:
            sums, trust = sum_squares(ctx, [value, grad]), ctx.scratch((1,), "float64")
            from_sums = layerwise_cuda.lars_trust if ctx.backend == "cuda" else _lars_trust
            ctx.launch(
                from_sums, sums.reshape(2, count_pieces(param)), coeff, decay, epsilon, rescale, out=trust, blocks=1
            )
        inputs = value, grad, velocity, PerTensor(rate), None if trust is None else PerTensor(trust), mu, decay, rescale
        ctx.map(_lars, *inputs, out=(param, velocity, master), dtype=param.dtype)


@kernel(check_bounds=False)
def _lars_trust(sums: Any, coeff: float, decay: float, epsilon: float, rescale: float, trust: Any) -> None:
    weight, grad = norm_of(sums[0]), norm_of(sums[1]) * abs(rescale)
    trust[0] = lars_trust(weight, grad, coeff, decay, epsilon)


@elementwise
def _lars(
    value: float,
    grad: float,
    velocity: float,
    rate: float,
    trust: float | None,
    mu: float,
    decay: float,
    rescale: float,
) -> tuple[float, float, float]:
    velocity = mu * velocity + (rate if trust is None else rate * trust) * (grad * rescale + decay * value)
    return value - velocity, velocity, value - velocity


@infer_meta
def LambInferMeta(
    param: Meta,
    grad: Meta,
    learning_rate: Meta,
    moment1: Meta,
    moment2: Meta,
    beta1_pow: Meta,
    beta2_pow: Meta,
    master_param: Meta | None,
    weight_decay: float,
    multi_precision: bool,
) -> None:
    check_update(param, master_param, multi_precision, grad=grad, moment1=moment1, moment2=moment2)
    check_scalars(learning_rate=learning_rate, beta1_pow=beta1_pow, beta2_pow=beta2_pow)
    if not weight_decay >= 0:
        raise ValueError(f"weight_decay must be at least 0, got {weight_decay}")


@lowering
def lamb(
    ctx: Context,
    grad: Buffer,
    learning_rate: Buffer,
    decay: float,
    beta1: Number,
    beta2: Number,
    epsilon: Number,
    always_adapt: bool,
    param: Buffer,
    moment1: Buffer,
    moment2: Buffer,
    beta1_pow: Buffer,
    beta2_pow: Buffer,
    master_param: Buffer | None,
) -> None:
    value, adapts = master_param or param, decay > 0 or always_adapt
    tensors, numbers = (value, grad, moment1, moment2), (beta1, beta2, epsilon, decay)
    state = value, moment1, moment2, beta1_pow, beta2_pow
    if adapts and ctx.backend == "cpu" and 0 < param.size <= _SMALL and all(x.is_contiguous for x in state):
        rows = tuple(x.reshape(x.size) for x in state)
        ctx.launch(_lamb_small, flat(ctx, grad), learning_rate.reshape(1), *numbers, rows, out=rows)
        ctx.copy(value, param)
        return
    powers, trust = (PerTensor(beta1_pow), PerTensor(beta2_pow)), None
    if adapts:  # the direction is worked out twice, since keeping it would take a temporary as large as the parameter
        sums, trust = ctx.scratch((2, count_pieces(param)), "float64"), ctx.scratch((1,), "float64")
        inputs = *(flat(ctx, x) for x in tensors), beta1_pow.reshape(1), beta2_pow.reshape(1)
        if ctx.backend == "cuda":
            ctx.launch(layerwise_cuda.lamb_squares, *inputs, *numbers, out=sums, blocks=count_pieces(param))
            ctx.launch(layerwise_cuda.lamb_trust, sums, out=trust, blocks=1)
        else:
            ctx.launch(_lamb_squares, *inputs, *numbers, out=sums)
            ctx.launch(_lamb_trust, sums, out=trust)
    scalars = *powers, PerTensor(learning_rate), None if trust is None else PerTensor(trust)
    outputs = param, moment1, moment2, *powers, master_param
    ctx.map(_lamb, *tensors, *scalars, *numbers, out=outputs, dtype=param.dtype)


@kernel(check_bounds=False, check_races=False)
def _lamb_squares(
    value: Any,
    grad: Any,
    moment1: Any,
    moment2: Any,
    beta1_pow: Any,
    beta2_pow: Any,
    beta1: float,
    beta2: float,
    epsilon: float,
    decay: float,
    sums: Any,
) -> None:
    real = value.dtype.type
    numbers = lamb_numbers(real, beta1_pow[0], beta2_pow[0], beta1, beta2, epsilon, decay)
    for piece in prange(sums.shape[1]):
        start = piece * PIECE
        p, g, m, v = value[start : start + PIECE], grad[start:], moment1[start:], moment2[start:]
        weights = steps = real(0)
        for i in range(len(p)):
            step = lamb_direction(p[i], g[i], m[i], v[i], numbers)[0]
            weights, steps = loose_add(weights, p[i] * p[i]), loose_add(steps, step * step)
        sums[0, piece], sums[1, piece] = weights, steps


@kernel(check_bounds=False)
def _lamb_trust(sums: Any, trust: Any) -> None:
    trust[0] = lamb_trust(norm_of(sums[0]), norm_of(sums[1]))


@kernel(check_bounds=False)
def _lamb_small(
    grad: Any,
    rate: Any,
    beta1: float,
    beta2: float,
    epsilon: float,
    decay: float,
    _read: Any,
    value: Any,
    moment1: Any,
    moment2: Any,
    beta1_pow: Any,
    beta2_pow: Any,
    *,
    workspace: Any,
) -> None:
    real, direction = value.dtype.type, workspace.view(value.dtype)
    numbers = lamb_numbers(real, beta1_pow[0], beta2_pow[0], beta1, beta2, epsilon, decay)
    weights = steps = real(0)
    for i in range(len(value)):
        p = value[i]
        step, moment1[i], moment2[i] = lamb_direction(p, grad[i], moment1[i], moment2[i], numbers)
        direction[i], weights, steps = step, loose_add(weights, p * p), loose_add(steps, step * step)
    scale = real(rate[0] * lamb_trust(math.sqrt(weights), math.sqrt(steps)))
    for i in range(len(value)):
        value[i] -= scale * direction[i]
    beta1_pow[0] *= beta1
    beta2_pow[0] *= beta2


@elementwise
def _lamb(
    value: float,
    grad: float,
    moment1: float,
    moment2: float,
    beta1_pow: float,
    beta2_pow: float,
    rate: float,
    trust: float | None,
    beta1: float,
    beta2: float,
    epsilon: float,
    decay: float,
) -> tuple[float, ...]:
    numbers = 1.0, beta1_pow, beta2_pow, beta1, beta2, epsilon, decay
    step, moment1, moment2 = lamb_direction(value, grad, moment1, moment2, numbers)
    value -= (rate if trust is None else rate * trust) * step
    return value, moment1, moment2, beta1_pow * beta1, beta2_pow * beta2, value
