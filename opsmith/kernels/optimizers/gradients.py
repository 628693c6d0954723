"""Clipping and decay. They write into tensors that the caller brings, so a group runs them with the update."""

from __future__ import annotations

from typing import Any

from opsmith.kernels.optimizers.checks import check_scalars
from opsmith.kernels.optimizers.descent import sign_of
from opsmith.kernels.optimizers.norms import condensed, norm_of, sum_squares
from opsmith.runtime import Buffer, Context, Meta, Number, elementwise, infer_meta, kernel, lowering, shapes_agree


@infer_meta
def ClipFactorInferMeta(factor: Meta, grads: list[Meta]) -> None:
    check_scalars(factor=factor)
    if any(grad.dtype.kind != "float" for grad in grads):
        raise ValueError("argument 'grads' must hold floats")


@lowering
def clip_factor(ctx: Context, grads: list[Buffer], max_norm: Number, factor: Buffer) -> None:
    ctx.launch(_clip_factor, condensed(ctx, sum_squares(ctx, grads)), max_norm, out=factor.reshape(1))


@kernel(backend="any", check_bounds=False)
def _clip_factor(sums: Any, max_norm: float, factor: Any) -> None:
    norm = norm_of(sums)
    factor[0] = 1.0 if norm <= max_norm else max_norm / norm


@infer_meta
def AdjustGradientInferMeta(result: Meta, grad: Meta, param: Meta | None) -> None:
    for name, meta in {"result": result, "param": param}.items():
        if meta is not None and (meta.dtype.kind != "float" or not shapes_agree(meta.shape, grad.shape)):
            raise ValueError(f"argument {name!r} must be floats of grad's shape {list(grad.shape)}")


@infer_meta
def AdjustMasterGradientInferMeta(result: Meta, grad: Meta, param: Meta, master_param: Meta) -> None:
    AdjustGradientInferMeta(result, grad, param)
    AdjustGradientInferMeta(result, grad, master_param)


@elementwise
def adjust_gradient(
    grad: float, param: float | None, factor: float | None, low: float, high: float, l1: float, l2: float
) -> float:
    grad = min(max(grad if factor is None else grad * factor, low), high)
    return grad if param is None else grad + l2 * param + l1 * sign_of(param)
