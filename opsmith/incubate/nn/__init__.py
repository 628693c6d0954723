"""Paddle's fused layers and functions. Here they are compositions, which `to_static` fuses like any others."""

from typing import TYPE_CHECKING

from opsmith.gaps import late_names
from opsmith.incubate.nn import functional, memory_efficient_attention
from opsmith.incubate.nn.layer import FusedDropoutAdd, FusedLinear

__all__ = ["FusedDropoutAdd", "FusedLinear", "functional", "memory_efficient_attention"]


if not TYPE_CHECKING:
    __getattr__ = late_names(globals(), {})
