"""Paddle's fused functions."""

from opsmith.generated.functional import swiglu
from opsmith.incubate.nn.functional.products import fused_linear, fused_linear_activation, fused_matmul_bias

__all__ = ["fused_linear", "fused_linear_activation", "fused_matmul_bias", "swiglu"]
