"""Paddle's fused functions."""

from opsmith.generated.functional import swiglu

__all__ = ["swiglu"]
