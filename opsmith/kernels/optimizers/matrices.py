"""Muon and Adafactor, which treat a parameter as a matrix. Both follow PyTorch's forms."""

from __future__ import annotations

import math

import numpy as np

from opsmith.kernels.meta import Floats
from opsmith.kernels.optimizers.checks import check_scalars, check_update
from opsmith.runtime import Meta, arraywise, infer_meta, shapes_agree
from opsmith.runtime.dtypes import bfloat16

RATE_ADJUSTMENTS = ("original", "match_rms_adamw")
MOST_STEPS = 99


@infer_meta
def MuonInferMeta(
    param: Meta,
    grad: Meta,
    learning_rate: Meta,
    momentum_buffer: Meta,
    master_param: Meta | None,
    ns_coefficients: tuple[float, ...],
    ns_steps: int,
    adjust_lr_fn: str,
) -> tuple[Meta, Meta, Meta | None]:
    if param.ndim != 2:
        raise ValueError("param must be a matrix")
    check_update(param, master_param, master_param is not None, grad=grad, momentum_buffer=momentum_buffer)
    check_scalars(learning_rate=learning_rate)
    if len(ns_coefficients) != 3 or not 0 <= ns_steps <= MOST_STEPS:
        raise ValueError(
            f"it takes 3 ns_coefficients and 0 to {MOST_STEPS} ns_steps, got {ns_coefficients}, {ns_steps}"
        )
    if adjust_lr_fn not in RATE_ADJUSTMENTS:
        raise ValueError(f"adjust_lr_fn must be one of {list(RATE_ADJUSTMENTS)}, got {adjust_lr_fn!r}")
    return param, momentum_buffer, master_param


@arraywise
def muon(
    param: Floats,
    grad: Floats,
    learning_rate: Floats,
    momentum_buffer: Floats,
    master_param: Floats | None,
    momentum: float,
    weight_decay: float,
    nesterov: bool,
    ns_coefficients: tuple[float, float, float],
    ns_steps: int,
    epsilon: float,
    adjust_lr_fn: str,
) -> tuple[Floats, Floats, Floats]:
    weights, rate = param if master_param is None else master_param, learning_rate.reshape(())
    momentum_buffer = momentum_buffer + (1 - momentum) * (grad - momentum_buffer)
    update: Floats = grad + momentum * (momentum_buffer - grad) if nesterov else momentum_buffer
    rows, columns = param.shape
    if rows > columns:  # the Gram matrix is taken on the short side
        update = _orthogonalized(update.T, ns_coefficients, ns_steps, epsilon).T
    else:
        update = _orthogonalized(update, ns_coefficients, ns_steps, epsilon)
    if adjust_lr_fn == "original":
        adjustment = math.sqrt(max(1, rows / max(columns, 1)))
    else:
        adjustment = 0.2 * math.sqrt(max(rows, columns))
    weights = weights * (1 - rate * weight_decay) - rate * adjustment * update.astype(weights.dtype)
    return weights, momentum_buffer, weights


def _orthogonalized(x: Floats, coefficients: tuple[float, float, float], steps: int, epsilon: float) -> Floats:
    """Newton-Schulz steps, each result of which is rounded to bfloat16, as in Jordan et al. (2024)."""
    a, b, c = coefficients
    x = _rounded(x)
    x = _rounded(x / _rounded(np.maximum(np.sqrt(np.sum(x * x)), epsilon)))
    for _ in range(steps):
        narrow = x.astype(bfloat16.numpy)
        gram = _rounded(narrow @ narrow.T)
        x = _rounded(a * x + _rounded(b * gram + c * (gram @ gram)) @ x)
    return x


def _rounded(x: Floats) -> Floats:
    return x.astype(bfloat16.numpy).astype(np.float32)


@infer_meta
def AdafactorInferMeta(
    param: Meta,
    grad: Meta,
    learning_rate: Meta,
    step: Meta,
    row_var: Meta | None,
    col_var: Meta | None,
    variance: Meta | None,
    master_param: Meta | None,
) -> tuple[Meta | None, ...]:
    check_update(param, master_param, master_param is not None, grad=grad)
    check_scalars(learning_rate=learning_rate, step=step)
    shapes = variance_shapes(param.shape)
    for name, meta in {"row_var": row_var, "col_var": col_var, "variance": variance}.items():
        if name not in shapes and meta is not None:
            raise ValueError(f"argument {name!r} must be absent, since param has {param.ndim} axes")
        if name in shapes and (meta is None or not shapes_agree(meta.shape, shapes[name])):
            raise ValueError(f"argument {name!r} must have the shape {list(shapes[name])}")
        if meta is not None and meta.dtype not in (param.dtype, param.dtype.compute):
            raise ValueError(f"argument {name!r} must be {param.dtype.compute}, not {meta.dtype}")
    return param, step, row_var, col_var, variance, master_param


def variance_shapes(shape: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
    """Adafactor's state for a parameter: its variance, which is factored over the last two axes if there are two."""
    if len(shape) < 2:
        return {"variance": shape}
    return {"row_var": (*shape[:-1], 1), "col_var": (*shape[:-2], 1, shape[-1])}


@arraywise
def adafactor(
    param: Floats,
    grad: Floats,
    learning_rate: Floats,
    step: Floats,
    row_var: Floats | None,
    col_var: Floats | None,
    variance: Floats | None,
    master_param: Floats | None,
    epsilon1: float,
    epsilon2: float,
    beta2_decay: float,
    clip_threshold: float,
    weight_decay: float,
    maximize: bool,
) -> tuple[Floats | None, ...]:
    weights, rate = param if master_param is None else master_param, learning_rate.reshape(())
    step = step + 1
    count = step.reshape(()).astype(weights.dtype)
    share, squares = count**beta2_decay, grad * grad
    if variance is not None:
        estimate = variance = variance + share * (squares - variance)
    else:
        assert row_var is not None and col_var is not None
        row_var = row_var + share * (_mean(squares, -1) - row_var)
        col_var = col_var + share * (_mean(squares, -2) - col_var)
        estimate = row_var / np.maximum(_mean(row_var, -2), epsilon1) * col_var
    update = (-grad if maximize else grad) / np.sqrt(np.maximum(estimate, epsilon1 * epsilon1))
    size = np.maximum(epsilon2, _root_mean_square(weights)) * np.minimum(rate, 1 / np.sqrt(count))
    excess = np.maximum(1, _root_mean_square(update) / clip_threshold)
    weights = weights * (1 - rate * weight_decay) - size / excess * update
    return weights, step, row_var, col_var, variance, weights


def _mean(x: Floats, axis: int) -> Floats:
    """It is 0 for no elements, which keeps NaN out of an empty parameter's state."""
    total: Floats = np.sum(x, axis, keepdims=True)
    return total / max(x.shape[axis], 1)


def _root_mean_square(x: Floats) -> Floats:
    total: Floats = np.asarray(np.sum(x * x))
    return np.sqrt(total / max(x.size, 1))
