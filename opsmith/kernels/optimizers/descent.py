"""Gradient descent: plain, with momentum, averaged, and by signs."""

from __future__ import annotations

from typing import Any

from opsmith.kernels.optimizers import asgd_cuda
from opsmith.kernels.optimizers.checks import check_scalars, check_update, columns
from opsmith.kernels.optimizers.norms import PIECE, flat
from opsmith.runtime import Buffer, Context, Meta, PerTensor, elementwise, infer_meta, kernel, lowering, prange


@infer_meta
def SgdInferMeta(param: Meta, grad: Meta, master_param: Meta | None, multi_precision: bool) -> None:
    check_update(param, master_param, multi_precision, grad=grad)


@elementwise
def sgd(param: float, learning_rate: float, grad: float, master_param: float | None) -> tuple[float, float]:
    value = (param if master_param is None else master_param) - learning_rate * grad
    return value, value


@infer_meta
def MomentumInferMeta(
    param: Meta, grad: Meta, velocity: Meta, master_param: Meta | None, method: str, multi_precision: bool
) -> None:
    check_update(param, master_param, multi_precision, grad=grad, velocity=velocity)
    if method not in ("", "l2_decay"):
        raise ValueError(f"regularization_method must be '' or 'l2_decay', got {method!r}")


@infer_meta
def MergedMomentumInferMeta(
    param: list[Meta],
    grad: list[Meta],
    velocity: list[Meta],
    master_param: list[Meta] | None,
    methods: tuple[str, ...],
    coeffs: tuple[float, ...],
    multi_precision: bool,
) -> None:
    if len(methods) != len(coeffs):
        raise ValueError(f"there are {len(methods)} regularization methods for {len(coeffs)} coefficients")
    for *metas, method in columns(
        param, grad=grad, velocity=velocity, master_param=master_param, regularization_method=methods
    ):
        MomentumInferMeta(*metas, method or "", multi_precision)  # type: ignore[call-arg]


@elementwise
def momentum(
    param: float,
    grad: float,
    velocity: float,
    learning_rate: float,
    master_param: float | None,
    mu: float,
    use_nesterov: bool,
    regularization_method: str,
    regularization_coeff: float,
    rescale_grad: float,
) -> tuple[float, float, float]:
    value = param if master_param is None else master_param
    grad *= rescale_grad
    if regularization_method == "l2_decay":
        grad += regularization_coeff * value
    velocity = mu * velocity + grad
    value -= learning_rate * (grad + mu * velocity if use_nesterov else velocity)
    return value, velocity, value


@infer_meta
def AsgdInferMeta(
    param: Meta,
    grad: Meta,
    learning_rate: Meta,
    d: Meta,
    y: Meta,
    n: Meta,
    master_param: Meta | None,
    multi_precision: bool,
) -> None:
    if y.ndim == param.ndim + 1:
        if y.shape[0] == 0 or n.dtype.name != "int64":
            raise ValueError("a ring 'y' needs at least one row, and an int64 count 'n'")
        y = Meta(y.shape[1:], y.dtype)
    check_update(param, master_param, multi_precision, grad=grad, d=d, y=y)
    check_scalars(learning_rate=learning_rate)


@lowering
def asgd(
    ctx: Context,
    grad: Buffer,
    learning_rate: Buffer,
    n: Buffer,
    param: Buffer,
    d: Buffer,
    y: Buffer,
    master_param: Buffer | None,
) -> None:
    if y.ndim == param.ndim:
        inputs = master_param or param, grad, PerTensor(learning_rate), d, y, PerTensor(n)
        ctx.map(_asgd, *inputs, out=(param, d, y, master_param), dtype=param.dtype)
    else:
        _step_with_ring(ctx, grad, learning_rate, n, (param, d, y, master_param), advances=False)


@infer_meta
def AsgdStepInferMeta(
    param: Meta,
    grad: Meta,
    learning_rate: Meta,
    d: Meta,
    y: Meta,
    n: Meta,
    master_param: Meta | None,
    multi_precision: bool,
) -> None:
    if y.ndim != param.ndim + 1:
        raise ValueError("argument 'y' must be a ring of gradients, with one more axis than param")
    if n.size != 1:
        raise ValueError("argument 'n' must have one element")
    AsgdInferMeta(param, grad, learning_rate, d, y, n, master_param, multi_precision)


@lowering
def asgd_step(
    ctx: Context,
    grad: Buffer,
    learning_rate: Buffer,
    param: Buffer,
    d: Buffer,
    y: Buffer,
    n: Buffer,
    master_param: Buffer | None,
) -> None:
    _step_with_ring(ctx, grad, learning_rate, n, (param, d, y, master_param), advances=True)


def _step_with_ring(
    ctx: Context,
    grad: Buffer,
    learning_rate: Buffer,
    n: Buffer,
    outputs: tuple[Buffer, Buffer, Buffer, Buffer | None],
    *,
    advances: bool,
) -> None:
    """With `advances`, `n` does not count this step yet."""
    param, d, y, master_param = outputs
    state = master_param or param, d, y
    dense = [ctx.contiguous(buffer) for buffer in state]
    rows = dense[0].reshape(param.size), dense[1].reshape(param.size), dense[2].reshape(y.shape[0], param.size)
    operands = flat(ctx, grad), learning_rate.reshape(1), n.reshape(1), rows
    if ctx.backend == "cuda":
        asgd_cuda.step(ctx, *operands, advances)
    else:
        if advances:
            ctx.map(_incremented, n, out=n)
        ctx.launch(_asgd_ring, *operands, out=rows, work=7 * param.size)
    rounded_param = None if master_param is None else param
    for source, target in ctx.each(zip((*dense, dense[0]), (*state, rounded_param), strict=True)):
        if target is not None:
            ctx.copy(source, target)


@elementwise(dtypes=["int64"])
def _incremented(count: int) -> int:
    return count + 1


@elementwise
def _asgd(value: float, grad: float, learning_rate: float, d: float, y: float, n: float) -> tuple[float, ...]:
    d = d - y + grad
    value -= learning_rate / n * d
    return value, d, grad, value


@kernel(check_bounds=False, check_races=False)
def _asgd_ring(grad: Any, learning_rate: Any, count: Any, _read: Any, value: Any, total: Any, ring: Any) -> None:
    oldest = ring[(count[0] - 1) % len(ring)]
    rate = value.dtype.type(learning_rate[0] / min(count[0], len(ring)))
    for start in prange(0, len(value), PIECE):
        p, g, d, y = value[start : start + PIECE], grad[start:], total[start:], oldest[start:]
        for i in range(len(p)):
            newest = g[i]
            summed = d[i] - y[i] + newest
            d[i], y[i], p[i] = summed, newest, p[i] - rate * summed


@infer_meta
def RpropInferMeta(
    param: Meta,
    grad: Meta,
    prev: Meta,
    learning_rate: Meta,
    master_param: Meta | None,
    learning_rate_range: Meta,
    etas: Meta,
    multi_precision: bool,
) -> None:
    check_update(param, master_param, multi_precision, grad=grad, prev=prev, learning_rate=learning_rate)
    for name, meta in {"learning_rate_range": learning_rate_range, "etas": etas}.items():
        if meta.shape != (2,) or meta.dtype.kind != "float":
            raise ValueError(f"argument {name!r} must be two floats")


@lowering
def rprop(
    ctx: Context,
    grad: Buffer,
    limits: Buffer,
    etas: Buffer,
    param: Buffer,
    prev: Buffer,
    size: Buffer,
    master_param: Buffer | None,
) -> None:
    numbers = (PerTensor(pair[index]) for pair in (limits, etas) for index in (0, 1))
    outputs = param, prev, size, master_param
    ctx.map(_rprop, master_param or param, grad, prev, size, *numbers, out=outputs, dtype=param.dtype)


@elementwise
def _rprop(
    value: float, grad: float, prev: float, size: float, low: float, high: float, shrink: float, grow: float
) -> tuple[float, ...]:
    sign = sign_of(grad)
    agreement = sign * prev  # the product of two tiny gradients would underflow
    size = min(max(size * (grow if agreement > 0 else shrink if agreement < 0 else 1.0), low), high)
    value -= 0.0 if agreement < 0 else sign * size
    return value, 0.0 if agreement < 0 else grad, size, value


def sign_of(x: float) -> float:
    return 1.0 if x > 0 else -1.0 if x < 0 else x
