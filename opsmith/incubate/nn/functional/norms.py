"""The norms that first add a bias and a residual."""

from __future__ import annotations

from opsmith import _C_ops
from opsmith.generated import definitions
from opsmith.nn.argument_types import DropoutMode
from opsmith.nn.functional import dropout
from opsmith.runtime.eager.methods import named
from opsmith.runtime.tensor import Tensor
from opsmith.tensor.precision import in_float32, widened
from opsmith.tensor.reduction import cast_if


def plus(x: Tensor, other: Tensor | None) -> Tensor:
    return x if other is None else _C_ops.add(x, other)


def refuse_quantization(caller: str, quant_scale: float) -> None:
    if quant_scale > 0:
        raise NotImplementedError(f"{caller}: a quantised result is not supported, so quant_scale must not be positive")


def _trailing(x: Tensor, begin: int) -> list[int]:
    return list(range(begin % x.ndim, x.ndim))


def fused_rms_norm(
    x: Tensor,
    norm_weight: Tensor,
    norm_bias: Tensor | None,
    epsilon: float,
    begin_norm_axis: int = 1,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    quant_scale: float = -1,
    quant_round_type: int = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    """The `rms_norm` of `x + bias + residual` plus `norm_bias`, that sum, and the inverse of its root mean square."""
    refuse_quantization("fused_rms_norm", quant_scale)

    def normalized(x: Tensor, bias: Tensor | None, residual: Tensor | None) -> tuple[Tensor, Tensor]:
        total = plus(plus(x, bias), residual)
        out = _C_ops.rms_norm(total, norm_weight, epsilon, begin_norm_axis)
        shift = None if norm_bias is None else cast_if(norm_bias, out.dtype).reshape(out.shape[begin_norm_axis:])
        return plus(out, shift), total

    out, total = in_float32(definitions.rms_norm, normalized, x, bias, residual)
    return out, total, (widened(total.detach()).square().mean(_trailing(x, begin_norm_axis)) + epsilon).rsqrt()


def fused_layer_norm(
    x: Tensor,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    epsilon: float,
    residual_alpha: float = 1.0,
    begin_norm_axis: int = 1,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    quant_scale: float = -1,
    quant_round_type: int = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The `layer_norm` of `x + bias + residual_alpha * residual`, that sum, and its rows' means and variances.

    With neither `norm_weight` nor `norm_bias`, the first result is the sum too.
    """
    refuse_quantization("fused_layer_norm", quant_scale)

    def normalized(x: Tensor, bias: Tensor | None, residual: Tensor | None) -> tuple[Tensor, Tensor]:
        total = plus(plus(x, bias), None if residual is None else residual * residual_alpha)
        if norm_weight is None and norm_bias is None:
            return total, total
        return _C_ops.layer_norm(total, norm_weight, norm_bias, epsilon, begin_norm_axis), total

    out, total = in_float32(definitions.layer_norm, normalized, x, bias, residual)
    rows, axes = widened(total.detach()), _trailing(x, begin_norm_axis)
    return out, total, rows.mean(axes).flatten(), rows.var(axes, unbiased=False).flatten()


def fused_bias_dropout_residual_layer_norm(
    x: Tensor,
    residual: Tensor,
    bias: Tensor | None = None,
    ln_scale: Tensor | None = None,
    ln_bias: Tensor | None = None,
    dropout_rate: float = 0.5,
    ln_epsilon: float = 1e-05,
    training: bool = True,
    mode: DropoutMode = "upscale_in_train",
    name: str | None = None,
) -> Tensor:
    """The `layer_norm` of `residual + dropout(x + bias)` over the last axis."""
    total = plus(dropout(plus(x, bias), dropout_rate, training=training, mode=mode), residual)
    return named(_C_ops.layer_norm(total, ln_scale, ln_bias, ln_epsilon, -1), name)
