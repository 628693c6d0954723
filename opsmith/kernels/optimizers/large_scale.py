"""Updates that come from online, private and distributed training. They return new tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from opsmith.kernels.meta import Array, Ops
from opsmith.kernels.optimizers.checks import check_update
from opsmith.kernels.optimizers.descent import MomentumInferMeta, momentum
from opsmith.kernels.reduction.lengths import clip_by_norm
from opsmith.runtime import DType, Meta, arraywise, composite, elementwise, infer_meta
from opsmith.runtime.core.mode import no_grad
from opsmith.runtime.eager.placement import place_of

if TYPE_CHECKING:
    from opsmith.runtime.tensor import Tensor

_PAGE = 4096  # bytes


@infer_meta
def FtrlInferMeta(param: Meta, squares: Meta, linear: Meta, grad: Meta) -> tuple[Meta, Meta, Meta]:
    check_update(param, None, False, squared_accumulator=squares, linear_accumulator=linear, grad=grad)
    return param, squares, linear


@elementwise
def ftrl(
    param: float, squares: float, linear: float, grad: float, rate: float, l1: float, l2: float, lr_power: float
) -> tuple[float, float, float]:
    total = squares + grad * grad
    curvature = total**-lr_power / rate
    linear += grad - (curvature - squares**-lr_power / rate) * param
    value = 0.0 if abs(linear) <= l1 else (math.copysign(l1, linear) - linear) / (curvature + 2 * l2)
    return value, total, linear


@infer_meta
def DecayedAdagradInferMeta(param: Meta, grad: Meta, moment: Meta) -> tuple[Meta, Meta]:
    check_update(param, None, False, grad=grad, moment=moment)
    return param, moment


@elementwise
def decayed_adagrad(
    param: float, grad: float, moment: float, learning_rate: float, decay: float, epsilon: float
) -> tuple[float, float]:
    moment = decay * moment + (1 - decay) * grad * grad
    return param - learning_rate * grad / (math.sqrt(moment) + epsilon), moment


@composite
def dpsgd(
    ops: Ops, param: Tensor, grad: Tensor, rate: Tensor, clip: float, batch_size: float, sigma: float, seed: int
) -> Tensor:
    with no_grad():
        shape = ops.shape(grad) if -1 in grad.shape else grad.shape
        noise = ops.gaussian(shape, 0.0, sigma / batch_size, seed, grad.dtype, place_of(grad))
        result: Tensor = ops.sgd_(param.clone(), rate, ops.clip_by_norm(grad, clip) + noise)[0]
    return result


@arraywise
def dgc_clip_by_norm(x: Array, current_step: Array, max_norm: float, rampup_begin_step: float) -> Array:
    begin = np.trunc(rampup_begin_step)
    return np.where((begin >= 0) & (np.trunc(current_step).reshape(()) >= begin), clip_by_norm(x, max_norm), x)


@infer_meta
def DgcMomentumInferMeta(
    param: Meta, grad: Meta, velocity: Meta, master_param: Meta | None, method: str, multi_precision: bool
) -> tuple[Meta | None, ...]:
    MomentumInferMeta(param, grad, velocity, master_param, method, multi_precision)
    return param, velocity, master_param, grad


@elementwise
def dgc_momentum(
    param: float,
    grad: float,
    velocity: float,
    learning_rate: float,
    master_param: float | None,
    step: float,
    ranks: float,
    mu: float,
    use_nesterov: bool,
    method: str,
    coeff: float,
    rescale_grad: float,
    rampup_begin_step: float,
) -> tuple[float, ...]:
    value = param if master_param is None else master_param
    begin, mean = math.trunc(rampup_begin_step), grad / ranks
    if begin < 0:
        return value, velocity, value, grad
    if step < begin:
        options = mu, use_nesterov, method, coeff, rescale_grad
        value, velocity, _ = momentum(value, mean, velocity, learning_rate, None, *options)
    else:
        value -= learning_rate * mean
    return value, velocity, value, mean


@composite
def coalesce_tensor(
    ops: Ops,
    tensors: Sequence[Tensor],
    dtype: DType | None,
    copy_data: bool,
    set_constant: bool,
    persist_output: bool,
    constant: float,
    use_align: bool,
    align_size: int,
    size_of_dtype: int,
    shapes: tuple[int, ...],
    ranks: tuple[int, ...],
) -> tuple[list[Tensor], Tensor]:
    dtype = dtype or tensors[0].dtype
    if any(x.dtype is not dtype or -1 in x.shape for x in tensors):
        raise ValueError(f"coalesce_tensor: every input must be {dtype}, and of a known shape")
    own = tuple(size for x in tensors for size in x.shape), tuple(x.ndim for x in tensors)
    if (shapes or ranks) and (shapes, ranks) != own:
        raise ValueError("coalesce_tensor: concated_shapes and concated_ranks must be empty, or those of the inputs")
    itemsize = size_of_dtype if size_of_dtype > 0 else dtype.itemsize
    alignment = (align_size if align_size > 0 else _PAGE) if use_align else 1
    rooms = [-(-x.size * itemsize // alignment) * alignment // itemsize for x in tensors]
    is_constant = set_constant and not copy_data
    with no_grad():
        fused = ops.full([sum(rooms)], constant if is_constant else 0, dtype, place_of(tensors[0]))
        parts = [room[: x.size].reshape(x.shape) for room, x in zip(ops.split(fused, rooms), tensors, strict=True)]
        if copy_data or (persist_output and not is_constant):
            for x, part in zip(tensors, parts, strict=True):
                ops.assign_out_(x, part)
    return parts, fused
