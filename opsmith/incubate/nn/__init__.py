"""Paddle's fused layers and functions. Here they are compositions, which `to_static` fuses like any others."""

from opsmith.incubate.nn import functional, memory_efficient_attention
from opsmith.incubate.nn.layer import FusedDropoutAdd, FusedLinear

__all__ = ["FusedDropoutAdd", "FusedLinear", "functional", "memory_efficient_attention"]
