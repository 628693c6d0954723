"""Gradients of eager tensors."""

from opsmith.autograd import backward_utils
from opsmith.autograd.functions import backward, grad
from opsmith.autograd.py_layer import PyLayer, PyLayerContext
from opsmith.runtime.core.mode import enable_grad, is_grad_enabled, no_grad, set_grad_enabled

__all__ = [
    "PyLayer",
    "PyLayerContext",
    "backward",
    "backward_utils",
    "enable_grad",
    "grad",
    "is_grad_enabled",
    "no_grad",
    "set_grad_enabled",
]
