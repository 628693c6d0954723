"""An addition with an activation, or with dropout."""

from __future__ import annotations

from typing import Literal

from opsmith import _C_ops
from opsmith.incubate.nn.functional.norms import plus, refuse_quantization
from opsmith.nn.argument_types import DropoutMode
from opsmith.nn.functional import dropout
from opsmith.runtime.eager.methods import named
from opsmith.runtime.tensor import Tensor


def fused_bias_act(
    x: Tensor,
    bias: Tensor | None = None,
    dequant_scales: None = None,
    shift: None = None,
    smooth: None = None,
    act_method: Literal["gelu", "relu", "geglu", "swiglu"] = "gelu",
    compute_dtype: str = "default",
    quant_scale: float = -1,
    quant_round_type: int = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> Tensor:
    """The activation of `x + bias`. "geglu" and "swiglu" multiply that of the last axis's first half by its second.

    The other arguments are for quantised tensors, which are not supported.
    """
    refuse_quantization("fused_bias_act", quant_scale)
    if x.dtype.kind != "float" or any(given is not None for given in (dequant_scales, shift, smooth)):
        raise NotImplementedError("fused_bias_act: integers, dequant_scales, shift and smooth are not supported")
    x = plus(x, bias)
    if act_method == "geglu":
        gate, value = x.chunk(2, -1)
        return _C_ops.multiply(_C_ops.gelu(gate), value)
    if act_method == "swiglu":
        return _C_ops.swiglu(x, None)
    if act_method not in ("gelu", "relu"):
        raise ValueError(f"fused_bias_act: act_method must be 'gelu', 'relu', 'geglu' or 'swiglu', got {act_method!r}")
    return _C_ops.gelu(x) if act_method == "gelu" else _C_ops.relu(x)


def fused_dropout_add(
    x: Tensor,
    y: Tensor,
    p: float = 0.5,
    training: bool = True,
    mode: DropoutMode = "upscale_in_train",
    name: str | None = None,
) -> Tensor:
    """`dropout(x) + y`."""
    return named(plus(dropout(x, p, training=training, mode=mode), y), name)
