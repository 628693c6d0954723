"""Linear maps, dropout and padding."""

from __future__ import annotations

from collections.abc import Sequence

from opsmith import _C_ops
from opsmith.generated.functional import linear
from opsmith.kernels.random.dropout import check_options
from opsmith.nn.argument_types import DataFormat, DropoutMode, Format2D, PadMode
from opsmith.runtime.eager.methods import named
from opsmith.runtime.ops.argument_types import Ints, Scalar
from opsmith.runtime.tensor import Tensor, TensorBase

__all__ = ["dropout", "dropout2d", "linear", "pad", "zeropad2d"]

_PAD_FORMATS = ("NCL", "NLC", "NCHW", "NHWC", "NCDHW", "NDHWC")


def dropout(
    x: Tensor,
    p: Scalar = 0.5,
    axis: Ints | None = None,
    training: bool = True,
    inplace: bool = False,
    mode: DropoutMode = "upscale_in_train",
    name: str | None = None,
) -> Tensor:
    """Zero each element with probability p (Srivastava et al., 2014).

    "upscale_in_train" divides the rest by 1 - p, and returns x itself outside training. "downscale_in_infer"
    leaves the rest alone, and multiplies by 1 - p outside training. With `axis`, the choice varies only along those
    axes, so whole slices go together.
    """
    if isinstance(p, (int, float)) and isinstance(x, TensorBase) and name is None:
        check_options(p, mode)
        if p == 0 or (not training and mode == "upscale_in_train"):
            return x
    if axis is None:
        axis = ()
    axes = (axis,) if isinstance(axis, int) else axis
    out = _C_ops.dropout(x, None, p, not training, mode, 0, False, axes)
    return named(_C_ops.assign_out_(out, x) if inplace else out, name)


def dropout2d(
    x: Tensor, p: float = 0.5, training: bool = True, data_format: Format2D = "NCHW", name: str | None = None
) -> Tensor:
    """Zero whole channels of a batch of images, each with probability p."""
    if data_format not in ("NCHW", "NHWC"):
        raise ValueError(f"dropout2d: data_format must be 'NCHW' or 'NHWC', got {data_format!r}")
    if x.ndim != 4:
        raise ValueError(f"dropout2d: x must have 4 axes, got shape {x.shape}")
    return dropout(x, p, (0, data_format.index("C")), training, name=name)


def pad(
    x: Tensor,
    pad: Sequence[int | Tensor] | Tensor,
    mode: PadMode = "constant",
    value: float = 0.0,
    data_format: DataFormat | None = None,
    pad_from_left_axis: bool = True,
    name: str | None = None,
) -> Tensor:
    """Widen `x` with `value`, or in the mode "reflect", "replicate" or "circular".

    `pad` holds a width before and after each axis, from the last spatial axis backwards: [left, right, top, bottom].
    Constant padding of every axis is listed from the first axis instead, unless `pad_from_left_axis` is false.
    """
    if not isinstance(x, TensorBase):
        raise TypeError(f"pad: x must be a Tensor, got {type(x).__name__}")
    if data_format is not None and (data_format not in _PAD_FORMATS or len(data_format) != x.ndim):
        raise ValueError(f"pad: data_format must be one of {_PAD_FORMATS} and fit shape {x.shape}, got {data_format!r}")
    if not hasattr(pad, "__len__"):
        raise TypeError(f"pad: pad must be a list of widths, got {type(pad).__name__}")
    count, odd = divmod(len(pad), 2)
    channels_last = data_format is not None and data_format.endswith("C")
    pads_spatial_axes = mode != "constant" or count == x.ndim - 2
    trailing = 1 if channels_last and pads_spatial_axes else 0  # axes after the padded ones
    if odd or count + trailing > x.ndim:
        raise ValueError(f"pad: {len(pad)} widths do not pair up with axes of shape {x.shape}")
    if not (mode == "constant" and count == x.ndim and pad_from_left_axis):
        widths: list[int | Tensor] = [pad[2 * axis + side] for axis in reversed(range(count)) for side in (0, 1)]
        pad = [0, 0] * (x.ndim - count - trailing) + widths + [0, 0] * trailing
    return named(_C_ops.pad(x, pad, value, mode), name)


def zeropad2d(
    x: Tensor, padding: Sequence[int | Tensor] | Tensor, data_format: Format2D = "NCHW", name: str | None = None
) -> Tensor:
    """Images widened with zeros, by [left, right, top, bottom]."""
    return pad(x, padding, data_format=data_format, name=name)
