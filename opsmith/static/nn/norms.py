"""Normalisations with a new scale and shift."""

from __future__ import annotations

import math

from opsmith import _C_ops
from opsmith.nn import functional as F
from opsmith.nn.argument_types import Format2D
from opsmith.nn.functional.windows import require_format
from opsmith.nn.initializer import Constant, Normal
from opsmith.nn.parameter import ParamAttr, ParamAttrLike
from opsmith.runtime.tensor import Tensor
from opsmith.static.nn.site import CallSite, activated


def batch_norm(
    input: Tensor,
    act: str | None = None,
    is_test: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-05,
    param_attr: ParamAttrLike | None = None,
    bias_attr: ParamAttrLike | None = None,
    data_layout: Format2D = "NCHW",
    in_place: bool = False,
    name: str | None = None,
    moving_mean_name: str | None = None,
    moving_variance_name: str | None = None,
    do_model_average_for_mean_and_var: bool = True,
    use_global_stats: bool = False,
) -> Tensor:
    """`nn.functional.batch_norm`, with new running statistics. The executor reuses memory whatever `in_place` says."""
    site = CallSite("batch_norm", input, name)
    shape, dtype = [site.channels(require_format(data_layout))], input.dtype.compute

    def statistic(name: str | None, start: float) -> Tensor:
        attr = ParamAttr(name, trainable=False, do_model_average=do_model_average_for_mean_and_var)
        return site.weight(shape, attr, Constant(start), dtype)

    scale, shift = site.weight(shape, param_attr, Constant(1.0), dtype), site.bias(shape, bias_attr, dtype)
    mean, variance = statistic(moving_mean_name, 0.0), statistic(moving_variance_name, 1.0)
    training = not (is_test or use_global_stats)
    return activated(F.batch_norm(input, mean, variance, scale, shift, training, momentum, epsilon, data_layout), act)


def layer_norm(
    input: Tensor,
    scale: bool = True,
    shift: bool = True,
    begin_norm_axis: int = 1,
    epsilon: float = 1e-05,
    param_attr: ParamAttrLike | None = None,
    bias_attr: ParamAttrLike | None = None,
    act: str | None = None,
    name: str | None = None,
) -> Tensor:
    """`nn.functional.layer_norm` over the axes from `begin_norm_axis` on."""
    site = CallSite("layer_norm", input, name)
    if (param_attr and not scale) or (bias_attr and not shift):
        raise ValueError(f"{site.function}: param_attr needs scale=True, and bias_attr needs shift=True")
    sizes = site.known(input.shape[begin_norm_axis:])
    weight = site.weight([math.prod(sizes)], param_attr, Constant(1.0)) if scale else None
    bias = site.bias([math.prod(sizes)], bias_attr) if shift else None
    return activated(F.layer_norm(input, sizes, weight, bias, epsilon), act)


def group_norm(
    input: Tensor,
    groups: int,
    epsilon: float = 1e-05,
    param_attr: ParamAttrLike | None = None,
    bias_attr: ParamAttrLike | None = None,
    act: str | None = None,
    data_layout: Format2D = "NCHW",
    name: str | None = None,
) -> Tensor:
    """`nn.functional.group_norm`. As in Paddle, it has a scale or a shift only if that one's attr is given."""
    site = CallSite("group_norm", input, name)
    scale, shift = _affine(site, require_format(data_layout), param_attr, bias_attr)
    return activated(F.group_norm(input, groups, epsilon, scale, shift, data_layout), act)


def instance_norm(
    input: Tensor,
    epsilon: float = 1e-05,
    param_attr: ParamAttrLike | None = None,
    bias_attr: ParamAttrLike | None = None,
    name: str | None = None,
) -> Tensor:
    """`nn.functional.instance_norm`, with parameters as `group_norm` has them."""
    scale, shift = _affine(CallSite("instance_norm", input, name), "NCHW", param_attr, bias_attr)
    return F.instance_norm(input, weight=scale, bias=shift, eps=epsilon)


def spectral_norm(
    weight: Tensor, dim: int = 0, power_iters: int = 1, eps: float = 1e-12, name: str | None = None
) -> Tensor:
    """The weight over its largest singular value, as in `nn.SpectralNorm`."""
    site = CallSite("spectral_norm", weight, name)
    if dim not in range(weight.ndim) or 0 in site.known(weight.shape):
        raise ValueError(f"{site.function}: a weight of shape {weight.shape} has no rows along dim {dim}")
    rows, frozen = weight.shape[dim], ParamAttr(initializer=Normal(), trainable=False)
    u, v = site.weight([rows], frozen), site.weight([weight.size // rows], frozen)
    return _C_ops.spectral_norm(weight, u, v, dim, power_iters, eps)


def _affine(
    site: CallSite, data_format: str, param_attr: ParamAttrLike | None, bias_attr: ParamAttrLike | None
) -> tuple[Tensor | None, Tensor | None]:
    shape = [site.channels(data_format)]
    scale = site.weight(shape, param_attr, Constant(1.0)) if param_attr else None
    return scale, site.bias(shape, bias_attr or False)
