"""The trust ratios of LARS and LAMB on a GPU. Each kernel takes a `piece`, and so is one launch for a whole group."""

from __future__ import annotations

import math

import numpy as np

from opsmith.kernels.meta import Floats
from opsmith.kernels.optimizers import layerwise_rules as rules
from opsmith.kernels.optimizers.norms import PIECE
from opsmith.kernels.optimizers.norms_cuda import thread_share
from opsmith.runtime import gpu, kernel


def _block_norm(sums: Floats) -> float:
    total = 0.0
    for i in gpu.threads(len(sums)):
        total += sums[i]
    return math.sqrt(gpu.block_sum(total))


@kernel(backend="cuda", check_bounds=False)
def lars_trust(
    sums: Floats, coeff: float, decay: float, epsilon: float, rescale: float, trust: Floats, *, piece: int
) -> None:
    weight, grad = _block_norm(sums[0]), _block_norm(sums[1]) * abs(rescale)
    if gpu.thread_index() == 0:
        trust[0] = rules.lars_trust(weight, grad, coeff, decay, epsilon)


@kernel(backend="cuda", check_bounds=False)
def lamb_squares(
    value: Floats,
    grad: Floats,
    moment1: Floats,
    moment2: Floats,
    beta1_pow: Floats,
    beta2_pow: Floats,
    beta1: float,
    beta2: float,
    epsilon: float,
    decay: float,
    sums: Floats,
    *,
    piece: int,
) -> None:
    real: type = value.dtype.type
    numbers = rules.lamb_numbers(real, beta1_pow[0], beta2_pow[0], beta1, beta2, epsilon, decay)
    weights = steps = 0.0
    for i in thread_share(piece, PIECE, len(value)):
        step = np.float64(rules.lamb_direction(value[i], grad[i], moment1[i], moment2[i], numbers)[0])
        weight = np.float64(value[i])
        weights, steps = weights + weight * weight, steps + step * step
    weights, steps = gpu.block_sum(weights), gpu.block_sum(steps)
    if gpu.thread_index() == 0:
        sums[0, piece], sums[1, piece] = weights, steps


@kernel(backend="cuda", check_bounds=False)
def lamb_trust(sums: Floats, trust: Floats, *, piece: int) -> None:
    weight, step = _block_norm(sums[0]), _block_norm(sums[1])
    if gpu.thread_index() == 0:
        trust[0] = rules.lamb_trust(weight, step)
