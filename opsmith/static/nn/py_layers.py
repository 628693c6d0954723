"""A custom gradient in a program, from two functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from opsmith.autograd.py_layer import PyLayer, PyLayerContext
from opsmith.runtime.tensor import Tensor

__all__ = ["static_pylayer"]


def static_pylayer(
    forward_fn: Callable[..., object],
    inputs: Sequence[Tensor],
    backward_fn: Callable[..., object] | None = None,
    name: str | None = None,
) -> object:
    """`forward_fn(*inputs)`, with the gradient `backward_fn(*grads)`. It takes one for each result."""
    if not isinstance(inputs, (list, tuple)):
        raise TypeError(f"static_pylayer: inputs must be a list, got {type(inputs).__name__}")
    if backward_fn is None and not all(getattr(x, "stop_gradient", True) for x in inputs):
        raise ValueError("static_pylayer: an input has stop_gradient=False, so backward_fn must be given")

    class Stated(PyLayer):
        @staticmethod
        def forward(ctx: PyLayerContext, *args: Tensor) -> object:
            return forward_fn(*args)

        @staticmethod
        def backward(ctx: PyLayerContext, *grads: Tensor) -> object:
            return backward_fn and backward_fn(*grads)

    Stated.__name__ = name or "static_pylayer"
    result = Stated.apply(*inputs)
    if isinstance(result, (list, tuple)):
        return result[0] if len(result) == 1 else list(result)
    return result
