"""Gradients of eager tensors."""

from opsmith.autograd.functions import backward, grad
from opsmith.runtime.mode import enable_grad, is_grad_enabled, no_grad, set_grad_enabled

__all__ = ["backward", "enable_grad", "grad", "is_grad_enabled", "no_grad", "set_grad_enabled"]
