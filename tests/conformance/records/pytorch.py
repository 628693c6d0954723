"""PyTorch's forms of the optimizers, as its documentation gives them. tests/peers compares them with PyTorch itself."""

import numpy as np

from tests.conformance.kit import NONZERO, POSITIVE, WIDE, Domain, N, T, case, given, record

RATE, STEP = given([0.1], dtype=WIDE), given(3.0, dtype="float32")


def sgd(param, grad, learning_rate, momentum_buffer, momentum, dampening, weight_decay, nesterov, maximize):
    grad = (-grad if maximize else grad) + weight_decay * param
    if momentum_buffer is not None:
        momentum_buffer = momentum * momentum_buffer + (1 - dampening) * grad
        grad = grad + momentum * momentum_buffer if nesterov else momentum_buffer
    return param - learning_rate.item() * grad, momentum_buffer


def adam(param, grad, learning_rate, step, exp_avg, exp_avg_sq, max_exp_avg_sq, rate1, rate2, eps, **options):
    rate, decay, t = learning_rate.item(), options["weight_decay"], step + 1
    grad = (-grad if options["maximize"] else grad) + (0 if options["decoupled"] else decay) * param
    m, v = (1 - rate1) * exp_avg + rate1 * grad, (1 - rate2) * exp_avg_sq + rate2 * grad**2
    peak = None if max_exp_avg_sq is None else np.maximum(v, max_exp_avg_sq)
    change = m / (1 - (1 - rate1) ** t) / (np.sqrt((v if peak is None else peak) / (1 - (1 - rate2) ** t)) + eps)
    return param * (1 - rate * decay * options["decoupled"]) - rate * change, t, m, v, peak


def rmsprop(param, grad, learning_rate, step, square_avg, momentum_buffer, grad_avg, rate, eps, **options):
    grad = (-grad if options["maximize"] else grad) + options["weight_decay"] * param
    v = (1 - rate) * square_avg + rate * grad**2
    mean = None if grad_avg is None else (1 - rate) * grad_avg + rate * grad
    change = grad / (np.sqrt(v if mean is None else v - mean**2) + eps)
    if momentum_buffer is not None:
        change = momentum_buffer = options["momentum"] * momentum_buffer + change
    return param - learning_rate.item() * change, step + 1, v, momentum_buffer, mean


def pair(*shape):
    return T(*shape), T(*shape, domain=NONZERO), RATE


record(
    "torch_sgd_",
    sgd,
    case(*pair(N), T(N), 0.9, 0.25, 0.5),
    case(*pair(2, N), None),
    case(*pair(), T(), 0.9, nesterov=True, maximize=True),
)
record(
    "torch_adam_",
    adam,
    case(*pair(N), STEP, T(N), T(N, domain=POSITIVE), None, 0.25, 0.125, 0.01, 0.5),
    case(*pair(2, 3), STEP, T(2, 3), *(T(2, 3, domain=POSITIVE) for _ in "vv"), 1.0, 0.5, 0.01, 0.5, True, True),
    case(*pair(), given(0.0, dtype="float32"), T(), T(domain=POSITIVE), None),
)
record(
    "torch_rmsprop_",
    rmsprop,
    case(*pair(N), STEP, T(N, domain=POSITIVE), None, None, 0.25, 0.01, 0.5),
    case(
        *pair(2, 3),
        STEP,
        T(2, 3, domain=Domain(4, 6)),
        T(2, 3),
        T(2, 3, domain=Domain(-1, 1)),
        0.25,
        0.01,
        0.0,
        0.9,
        True,
    ),
    case(*pair(), STEP, T(domain=POSITIVE), T(), None, momentum=0.5),
)
