"""Functions on eager parameters, their gradients, and the layers that hold them."""

from typing import TYPE_CHECKING

from opsmith.gaps import late_names
from opsmith.nn.utils.parameters import clip_grad_norm_, clip_grad_value_, parameters_to_vector, vector_to_parameters

__all__ = [
    "clip_grad_norm_",
    "clip_grad_value_",
    "parameters_to_vector",
    "remove_weight_norm",
    "spectral_norm",
    "vector_to_parameters",
    "weight_norm",
]

if TYPE_CHECKING:
    from opsmith.nn.utils.reparametrization import remove_weight_norm, spectral_norm, weight_norm
else:
    __getattr__ = late_names(
        globals(), {"opsmith.nn.utils.reparametrization": "remove_weight_norm spectral_norm weight_norm"}
    )
