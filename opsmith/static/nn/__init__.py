"""Control flow, and layers as functions that make their own parameters."""

from typing import TYPE_CHECKING

from opsmith.gaps import late_names
from opsmith.static.nn.control import case, cond, switch_case, while_loop
from opsmith.static.nn.convolutions import conv2d, conv2d_transpose, conv3d, conv3d_transpose, deform_conv2d
from opsmith.static.nn.dense import bilinear_tensor_product, embedding, fc, prelu
from opsmith.static.nn.norms import batch_norm, group_norm, instance_norm, layer_norm, spectral_norm
from opsmith.static.nn.py_layers import static_pylayer

__all__ = [
    "batch_norm",
    "bilinear_tensor_product",
    "case",
    "cond",
    "conv2d",
    "conv2d_transpose",
    "conv3d",
    "conv3d_transpose",
    "deform_conv2d",
    "embedding",
    "fc",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "prelu",
    "spectral_norm",
    "static_pylayer",
    "switch_case",
    "while_loop",
]


if not TYPE_CHECKING:
    __getattr__ = late_names(globals(), {})
