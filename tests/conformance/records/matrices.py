"""Muon and Adafactor, as PyTorch's documentation gives them. tests/peers compares them with PyTorch itself."""

import numpy as np

from opsmith.runtime.dtypes import bfloat16
from tests.conformance.kit import NONZERO, POSITIVE, WIDE, N, T, case, given, record

RATE, STEP = given([0.1], dtype=WIDE), given([3.0], dtype="float32")


def rounded(x):
    return np.asarray(x).astype(bfloat16.numpy).astype(float)


def muon(param, grad, learning_rate, momentum_buffer, momentum, weight_decay, nesterov, adjust_lr_fn, **options):
    buffer, (rows, columns) = momentum * momentum_buffer + (1 - momentum) * grad, param.shape
    x = rounded(momentum * buffer + (1 - momentum) * grad if nesterov else buffer)
    x = x.T if rows > columns else x
    x, (a, b, c) = rounded(x / rounded(max(np.linalg.norm(x), options["epsilon"]))), options["ns_coefficients"]
    for _ in range(options["ns_steps"]):
        gram = rounded(x @ x.T)
        x = rounded(a * x + rounded(b * gram + c * gram @ gram) @ x)
    factor = max(1, rows / max(columns, 1)) ** 0.5 if adjust_lr_fn == "original" else 0.2 * max(rows, columns) ** 0.5
    rate = learning_rate.item()
    return (1 - rate * weight_decay) * param - rate * factor * (x.T if rows > columns else x), buffer, None


def adafactor(param, grad, learning_rate, step, row_var, col_var, variance, epsilon1, epsilon2, **options):
    def rms(x):
        return np.linalg.norm(x) / max(x.size, 1) ** 0.5

    t, rate = step.item() + 1, learning_rate.item()
    beta = 1 - t ** options["beta2_decay"]
    if variance is None:
        row_var = beta * row_var + (1 - beta) * (grad**2).mean(-1, keepdims=True)
        col_var = beta * col_var + (1 - beta) * (grad**2).mean(-2, keepdims=True)
        estimate = row_var @ col_var / np.maximum(row_var.mean(-2, keepdims=True), epsilon1)
    else:
        estimate = variance = beta * variance + (1 - beta) * grad**2
    update = (-grad if options["maximize"] else grad) / np.maximum(np.sqrt(estimate), epsilon1)
    change = max(epsilon2, rms(param)) * min(rate, t**-0.5) * update / max(1, rms(update) / options["clip_threshold"])
    return (1 - rate * options["weight_decay"]) * param - change, step + 1, row_var, col_var, variance, None


def variances(*shape):
    return T(*shape, domain=POSITIVE, dtype=WIDE)


record(
    "muon_",
    muon,
    case(T(N, 4), T(N, 4), RATE, T(N, 4, dtype=WIDE), None, ns_steps=2),
    case(T(3, 2), T(3, 2), RATE, T(3, 2), None, 0.5, 0.0, False, [1.5, -0.5, 0.0], 1, 8.0, "match_rms_adamw"),
    sizes=(0, 1, 17),  # with more elements, one of them would be rounded the other way
)
record(
    "adafactor_",
    adafactor,
    case(T(N), T(N, domain=NONZERO), RATE, STEP, None, None, variances(N), None, 1e-7),
    case(
        T(2, 3, 4), T(2, 3, 4), RATE, STEP, variances(2, 3, 1), variances(2, 1, 4), None, None, 1.5, 2.0, -0.5, 1.1, 0.5
    ),
    case(T(), T(), RATE, STEP, None, None, variances(), None, 1e-7, maximize=True),
)
