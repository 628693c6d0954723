"""Dropout."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opsmith import _C_ops
from opsmith.kernels.random.dropout import check_options
from opsmith.runtime.eager.methods import named
from opsmith.runtime.tensor import TensorBase

__all__ = ["dropout", "dropout2d"]


def dropout(
    x: Any,
    p: Any = 0.5,
    axis: int | Sequence[int] | None = None,
    training: bool = True,
    inplace: bool = False,
    mode: str = "upscale_in_train",
    name: str | None = None,
) -> Any:
    """Zero each element with probability p (Srivastava et al., 2014).

    "upscale_in_train" divides the rest by 1 - p, and returns x itself outside training. "downscale_in_infer"
    leaves the rest alone, and multiplies by 1 - p outside training. With `axis`, the choice varies only along those
    axes, so whole slices go together.
    """
    if isinstance(p, (int, float)) and isinstance(x, TensorBase) and name is None:
        check_options(p, mode)
        if p == 0 or (not training and mode == "upscale_in_train"):
            return x
    axes = () if axis is None else (axis,) if isinstance(axis, int) else axis
    out = _C_ops.dropout(x, None, p, not training, mode, 0, False, axes)
    return named(_C_ops.assign_out_(out, x) if inplace else out, name)


def dropout2d(x: Any, p: float = 0.5, training: bool = True, data_format: str = "NCHW", name: str | None = None) -> Any:
    """Zero whole channels of a batch of images, each with probability p."""
    if data_format not in ("NCHW", "NHWC"):
        raise ValueError(f"dropout2d: data_format must be 'NCHW' or 'NHWC', got {data_format!r}")
    if x.ndim != 4:
        raise ValueError(f"dropout2d: x must have 4 axes, got shape {x.shape}")
    return dropout(x, p, (0, data_format.index("C")), training, name=name)
