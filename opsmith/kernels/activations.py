"""Activation functions."""

from __future__ import annotations

from opsmith.runtime import elementwise


@elementwise
def relu(x: float) -> float:
    return max(x, 0)


@elementwise
def relu_grad(out: float, out_grad: float) -> float:
    return out_grad if out > 0 else 0.0
