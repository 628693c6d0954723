"""Paddle's fused functions."""

from typing import TYPE_CHECKING

from opsmith.gaps import late_names
from opsmith.generated.functional import swiglu
from opsmith.incubate.nn.functional.feed_forward import fused_bias_act, fused_dropout_add
from opsmith.incubate.nn.functional.norms import (
    fused_bias_dropout_residual_layer_norm,
    fused_layer_norm,
    fused_rms_norm,
)
from opsmith.incubate.nn.functional.products import fused_linear, fused_linear_activation, fused_matmul_bias
from opsmith.incubate.nn.functional.rotary import fused_rotary_position_embedding

__all__ = [
    "fused_bias_act",
    "fused_bias_dropout_residual_layer_norm",
    "fused_dropout_add",
    "fused_layer_norm",
    "fused_linear",
    "fused_linear_activation",
    "fused_matmul_bias",
    "fused_rms_norm",
    "fused_rotary_position_embedding",
    "swiglu",
]


if not TYPE_CHECKING:
    __getattr__ = late_names(globals(), {})
