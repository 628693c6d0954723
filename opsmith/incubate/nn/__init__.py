"""Paddle's fused layers and functions. Here they are compositions, which `to_static` fuses like any others."""

from opsmith.incubate.nn import functional

__all__ = ["functional"]
