"""Dropout of whole channels, and dropout that keeps the mean and the variance."""

from __future__ import annotations

from opsmith import _C_ops
from opsmith.generated import definitions
from opsmith.nn.argument_types import Format3D
from opsmith.nn.functional.common import dropout
from opsmith.runtime.eager.methods import named
from opsmith.runtime.tensor import Tensor
from opsmith.tensor.precision import in_float32

__all__ = ["alpha_dropout", "dropout1d", "dropout3d", "feature_alpha_dropout"]

_SELU_FLOOR = -1.7580993408473766  # what SELU tends to on the left


def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero whole channels of [channels, length], or of a batch of those, each with probability p."""
    if input.ndim not in (2, 3):
        raise ValueError(f"dropout1d: input must have 2 or 3 axes, got shape {input.shape}")
    return dropout(input, p, tuple(range(input.ndim - 1)), training, inplace)


def dropout3d(
    x: Tensor, p: float = 0.5, training: bool = True, data_format: Format3D = "NCDHW", name: str | None = None
) -> Tensor:
    """Zero whole channels of a batch of volumes, each with probability p."""
    if data_format not in ("NCDHW", "NDHWC"):
        raise ValueError(f"dropout3d: data_format must be 'NCDHW' or 'NDHWC', got {data_format!r}")
    if x.ndim != 5:
        raise ValueError(f"dropout3d: x must have 5 axes, got shape {x.shape}")
    return dropout(x, p, (0, data_format.index("C")), training, name=name)


def alpha_dropout(x: Tensor, p: float = 0.5, training: bool = True, name: str | None = None) -> Tensor:
    """Set each element to SELU's floor with probability p, and keep mean 0 and variance 1 (Klambauer et al., 2017)."""
    return _alpha_dropout("alpha_dropout", x, p, training, (), name)


def feature_alpha_dropout(x: Tensor, p: float = 0.5, training: bool = True, name: str | None = None) -> Tensor:
    """`alpha_dropout` of whole channels, which lie along axis 1."""
    if x.ndim < 2:
        raise ValueError(f"feature_alpha_dropout: x needs a batch axis and a channel axis, got shape {x.shape}")
    return _alpha_dropout("feature_alpha_dropout", x, p, training, (0, 1), name)


def _alpha_dropout(caller: str, x: Tensor, p: float, training: bool, axes: tuple[int, ...], name: str | None) -> Tensor:
    if not 0 <= p <= 1:
        raise ValueError(f"{caller}: p must be in [0, 1], got {p}")
    if not training or p == 0:
        return x
    factor = 0.0 if p == 1 else ((1 - p) * (1 + p * _SELU_FLOOR**2)) ** -0.5

    def dropped(x: Tensor) -> Tensor:
        above_floor = dropout(x - _SELU_FLOOR, p, axes, mode="downscale_in_infer")
        return _C_ops.scale(above_floor, factor, factor * _SELU_FLOOR * (1 - p))

    return named(in_float32(definitions.dropout, dropped, x), name)
