"""Gradients of eager tensors."""

from typing import TYPE_CHECKING

from opsmith.autograd import backward_utils
from opsmith.autograd.functions import backward, grad
from opsmith.autograd.py_layer import PyLayer, PyLayerContext
from opsmith.autograd.py_layer import PyLayer as Function
from opsmith.gaps import late_names
from opsmith.runtime.core.mode import enable_grad, is_grad_enabled, no_grad, set_grad_enabled

__all__ = [
    "Function",
    "PyLayer",
    "PyLayerContext",
    "backward",
    "backward_utils",
    "enable_grad",
    "grad",
    "hessian",
    "is_grad_enabled",
    "jacobian",
    "no_grad",
    "saved_tensors_hooks",
    "set_grad_enabled",
]

if TYPE_CHECKING:
    from opsmith.autograd.derivatives import hessian, jacobian
    from opsmith.autograd.saving import saved_tensors_hooks
else:
    __getattr__ = late_names(
        globals(),
        {"opsmith.autograd.derivatives": "hessian jacobian", "opsmith.autograd.saving": "saved_tensors_hooks"},
    )
