"""Pooling. `padding` takes the forms that `conv2d` lists, and must be less than the window."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real

from opsmith import _C_ops
from opsmith.nn.argument_types import Format1D, Format2D, Format3D, OutputSize, Padding, TensorOrTuple
from opsmith.nn.functional.windows import FORMATS, per_axis, read_padding, require_format, require_rank, sizes_per_axis
from opsmith.runtime.eager.methods import named
from opsmith.runtime.ops.argument_types import IntArray, Ints
from opsmith.runtime.tensor import Tensor

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "fractional_max_pool2d",
    "fractional_max_pool3d",
    "lp_pool1d",
    "lp_pool2d",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
]


# The size, the strides, the padding of each side, and the op's `padding_algorithm`.
_Window = tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...], str]


def max_pool1d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    name: str | None = None,
) -> TensorOrTuple:
    """`max_pool2d` along the last axis of [N, C, L]."""
    window = _row_window(kernel_size, stride, padding, ceil_mode, "NCL")
    return named(_from_row(_maxima(_as_row("max_pool1d", x), window, return_mask, ceil_mode, "NCHW")), name)


def max_pool2d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: Format2D = "NCHW",
    name: str | None = None,
) -> TensorOrTuple:
    """The maximum of each window, or NaN if it holds one. The stride is the window's size unless given.

    `return_mask` adds where each maximum lies, as `row * width + column`. `ceil_mode` keeps a last window that
    overhangs the end.
    """
    window = _window(kernel_size, stride, padding, ceil_mode, data_format, 2)
    return named(_maxima(x, window, return_mask, ceil_mode, data_format), name)


def max_pool3d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: Format3D = "NCDHW",
    name: str | None = None,
) -> TensorOrTuple:
    """`max_pool2d` for volumes. The mask holds `(layer * height + row) * width + column`."""
    window = _window(kernel_size, stride, padding, ceil_mode, data_format, 3)
    return named(_maxima(x, window, return_mask, ceil_mode, data_format), name)


def avg_pool1d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    exclusive: bool = True,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Tensor:
    """`avg_pool2d` along the last axis of [N, C, L]."""
    window = _row_window(kernel_size, stride, padding, ceil_mode, "NCL")
    return named(
        _C_ops.squeeze(_means(_as_row("avg_pool1d", x), window, ceil_mode, exclusive, None, "NCHW"), [2]), name
    )


def avg_pool2d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: Format2D = "NCHW",
    name: str | None = None,
) -> Tensor:
    """The mean of each window. Padding counts as zeros unless `exclusive`; `divisor_override` replaces the count."""
    window = _window(kernel_size, stride, padding, ceil_mode, data_format, 2)
    return named(_means(x, window, ceil_mode, exclusive, divisor_override, data_format), name)


def avg_pool3d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: Format3D = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """`avg_pool2d` for volumes."""
    window = _window(kernel_size, stride, padding, ceil_mode, data_format, 3)
    return named(_means(x, window, ceil_mode, exclusive, divisor_override, data_format), name)


def lp_pool1d(
    x: Tensor,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    data_format: Format1D = "NCL",
    name: str | None = None,
) -> Tensor:
    """`lp_pool2d` along one axis."""
    window = _row_window(kernel_size, stride, padding, ceil_mode, data_format)
    height, layout = (2, "NCHW") if data_format == "NCL" else (1, "NHWC")
    return named(
        _C_ops.squeeze(_norms(_as_row("lp_pool1d", x, height), norm_type, window, ceil_mode, layout), [height]), name
    )


def lp_pool2d(
    x: Tensor,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    data_format: Format2D = "NCHW",
    name: str | None = None,
) -> Tensor:
    """`sum(x ** norm_type) ** (1 / norm_type)` over each window. A `norm_type` of infinity gives the maximum."""
    window = _window(kernel_size, stride, padding, ceil_mode, data_format, 2)
    return named(_norms(x, norm_type, window, ceil_mode, data_format), name)


def adaptive_avg_pool1d(x: Tensor, output_size: OutputSize, name: str | None = None) -> Tensor:
    """`adaptive_avg_pool2d` along the last axis of [N, C, L]."""
    require_rank("adaptive_avg_pool1d", x, 3)
    return named(adaptive_pool(x, _counts(output_size, 1), "avg"), name)


def adaptive_avg_pool2d(
    x: Tensor, output_size: OutputSize, data_format: Format2D = "NCHW", name: str | None = None
) -> Tensor:
    """The means of as many windows as give `output_size`, in which None keeps the size of that axis."""
    is_last = require_format(data_format, FORMATS[2]).endswith("C")
    return named(adaptive_pool(x, _counts(output_size, 2), "avg", is_last), name)


def adaptive_avg_pool3d(
    x: Tensor, output_size: OutputSize, data_format: Format3D = "NCDHW", name: str | None = None
) -> Tensor:
    """`adaptive_avg_pool2d` for volumes."""
    is_last = require_format(data_format, FORMATS[3]).endswith("C")
    return named(adaptive_pool(x, _counts(output_size, 3), "avg", is_last), name)


def adaptive_max_pool1d(
    x: Tensor, output_size: OutputSize, return_mask: bool = False, name: str | None = None
) -> TensorOrTuple:
    """`adaptive_max_pool2d` along the last axis of [N, C, L]."""
    require_rank("adaptive_max_pool1d", x, 3)
    return named(adaptive_pool(x, _counts(output_size, 1), "max", return_mask=return_mask), name)


def adaptive_max_pool2d(
    x: Tensor, output_size: OutputSize, return_mask: bool = False, name: str | None = None
) -> TensorOrTuple:
    """The maxima of as many windows as give `output_size`, in which None keeps the size of that axis."""
    return named(adaptive_pool(x, _counts(output_size, 2), "max", return_mask=return_mask), name)


def adaptive_max_pool3d(
    x: Tensor, output_size: OutputSize, return_mask: bool = False, name: str | None = None
) -> TensorOrTuple:
    """`adaptive_max_pool2d` for volumes."""
    return named(adaptive_pool(x, _counts(output_size, 3), "max", return_mask=return_mask), name)


def fractional_max_pool2d(
    x: Tensor,
    output_size: OutputSize,
    kernel_size: Ints | None = None,
    random_u: float | None = None,
    return_mask: bool = False,
    name: str | None = None,
) -> TensorOrTuple:
    """The maxima of windows that step unevenly, so as to give `output_size` (Graham, 2014).

    `random_u`, between 0 and 1, picks the steps, and is drawn on each call unless given. Without `kernel_size`, each
    window reaches to the next.
    """
    both = _C_ops.fractional_max_pool2d(x, *_fractions(output_size, kernel_size, random_u, 2))
    return named(both if return_mask else both[0], name)


def fractional_max_pool3d(
    x: Tensor,
    output_size: OutputSize,
    kernel_size: Ints | None = None,
    random_u: float | None = None,
    return_mask: bool = False,
    name: str | None = None,
) -> TensorOrTuple:
    """`fractional_max_pool2d` for volumes."""
    both = _C_ops.fractional_max_pool3d(x, *_fractions(output_size, kernel_size, random_u, 3))
    return named(both if return_mask else both[0], name)


def max_unpool1d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    data_format: Format1D = "NCL",
    output_size: IntArray | None = None,
    name: str | None = None,
) -> Tensor:
    """`max_unpool2d` along the last axis of [N, C, L]."""
    size, strides, sides, _ = _row_window(kernel_size, stride, padding, False, _channels_first(data_format, 1))
    target = _unpooled_size(output_size, 1)
    rows = _as_row("max_unpool1d", x), _as_row("max_unpool1d", indices)
    return named(_C_ops.squeeze(_C_ops.unpool(*rows, size, strides, sides, target and (1, *target), "NCHW"), [2]), name)


def max_unpool2d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    data_format: Format2D = "NCHW",
    output_size: IntArray | None = None,
    name: str | None = None,
) -> Tensor:
    """Zeros, with `x` put back at the places `indices` that `max_pool2d` returned for these windows.

    The result has the least size that pools to that of `x`, or `output_size`, which is less than a stride from it.
    """
    size, strides, sides, _ = _window(kernel_size, stride, padding, False, _channels_first(data_format, 2), 2)
    return named(_C_ops.unpool(x, indices, size, strides, sides, _unpooled_size(output_size, 2), data_format), name)


def max_unpool3d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    data_format: Format3D = "NCDHW",
    output_size: IntArray | None = None,
    name: str | None = None,
) -> Tensor:
    """`max_unpool2d` for volumes."""
    size, strides, sides, _ = _window(kernel_size, stride, padding, False, _channels_first(data_format, 3), 3)
    return named(
        _C_ops.unpool3d(x, indices, size, strides, sides, _known(_unpooled_size(output_size, 3)), data_format), name
    )


def adaptive_pool(
    x: Tensor, counts: Sequence[int | Tensor], how: str, is_last: bool = False, return_mask: bool = False
) -> TensorOrTuple:
    """By "max" or "avg", along as many axes as there are counts."""
    if len(counts) == 1:
        height = 1 if is_last else 2
        return _from_row(adaptive_pool(_C_ops.unsqueeze(x, [height]), (1, *counts), how, is_last, return_mask), height)
    if return_mask:
        with_index = _C_ops.max_pool2d_with_index if len(counts) == 2 else _C_ops.max_pool3d_with_index
        return with_index(x, _known(counts), adaptive=True)
    if len(counts) == 2:
        return _C_ops.pool2d(x, counts, data_format=FORMATS[2][is_last], pooling_type=how, adaptive=True)
    return _C_ops.pool3d(x, _known(counts), data_format=FORMATS[3][is_last], pooling_type=how, adaptive=True)


def _known(sizes: Sequence[int | Tensor]) -> list[int]:
    known = [size for size in sizes if isinstance(size, int)]
    if len(known) < len(sizes):
        raise TypeError("this pooling's output_size must be known when the program is built")
    return known


def _maxima(x: Tensor, window: _Window, return_mask: bool, ceil_mode: bool, data_format: str) -> TensorOrTuple:
    size, strides, sides, algorithm = window
    if return_mask:
        with_index = _C_ops.max_pool2d_with_index if len(size) == 2 else _C_ops.max_pool3d_with_index
        return with_index(x, size, strides, sides, False, False, ceil_mode, algorithm, data_format)
    pool = _C_ops.pool2d if len(size) == 2 else _C_ops.pool3d
    return pool(x, size, strides, sides, ceil_mode, True, data_format, "max", False, False, algorithm)


def _means(
    x: Tensor, window: _Window, ceil_mode: bool, exclusive: bool, divisor: float | None, data_format: str
) -> Tensor:
    if divisor is not None and not (isinstance(divisor, Real) and divisor > 0):
        raise ValueError(f"divisor_override must be positive, got {divisor!r}")
    size, strides, sides, algorithm = window
    pool = _C_ops.pool2d if len(size) == 2 else _C_ops.pool3d
    return pool(
        x, size, strides, sides, ceil_mode, exclusive, data_format, "avg", False, False, algorithm, float(divisor or 0)
    )


def _norms(x: Tensor, norm_type: float, window: _Window, ceil_mode: bool, data_format: str) -> Tensor:
    size, strides, sides, algorithm = window
    return _C_ops.lp_pool2d(
        x, size, strides, sides, ceil_mode, True, data_format, "lp", False, False, algorithm, float(norm_type)
    )


def _window(
    kernel_size: Ints, stride: Ints | None, padding: Padding, ceil_mode: bool, data_format: str, axes: int
) -> _Window:
    size = per_axis("kernel_size", kernel_size, axes)
    sides, algorithm = read_padding(padding, require_format(data_format, FORMATS[axes]))
    if ceil_mode and algorithm == "VALID":
        raise ValueError("padding 'VALID' keeps every window inside the image, so ceil_mode must be False")
    return size, size if stride is None else per_axis("stride", stride, axes), sides, algorithm


def _row_window(kernel_size: Ints, stride: Ints | None, padding: Padding, ceil_mode: bool, data_format: str) -> _Window:
    """A sequence is pooled as an image of one row."""
    size, strides, sides, algorithm = _window(kernel_size, stride, padding, ceil_mode, data_format, 1)
    return (1, *size), (1, *strides), (0, 0, *sides), algorithm


def _as_row(function: str, x: Tensor, height: int = 2) -> Tensor:
    require_rank(function, x, 3)
    return _C_ops.unsqueeze(x, [height])


def _from_row(result: TensorOrTuple, height: int = 2) -> TensorOrTuple:
    if isinstance(result, tuple):
        return tuple(_C_ops.squeeze(item, [height]) for item in result)
    return _C_ops.squeeze(result, [height])


def _counts(output_size: OutputSize, axes: int) -> tuple[int | Tensor, ...]:
    """With -1 for None."""
    if output_size.__class__ is int and output_size > 0:
        return (output_size,) * axes
    sizes = (None,) * axes if output_size is None else output_size
    kept = [False] * axes
    if isinstance(sizes, (list, tuple)):
        kept, sizes = [size is None for size in sizes], [1 if size is None else size for size in sizes]
    counts = sizes_per_axis("output_size", sizes, axes)
    if any(isinstance(count, int) and count < 1 for count in counts):
        raise ValueError(f"output_size must be positive or None, got {output_size!r}")
    return tuple(-1 if is_kept else count for is_kept, count in zip(kept, counts, strict=True))


def _fractions(
    output_size: OutputSize, kernel_size: Ints | None, random_u: float | None, axes: int
) -> tuple[Sequence[int], Sequence[int], float]:
    if random_u is not None and not 0 < random_u < 1:
        raise ValueError(f"random_u must lie between 0 and 1, got {random_u}")
    return _known(_counts(output_size, axes)), per_axis("kernel_size", kernel_size or 0, axes), float(random_u or 0)


def _channels_first(data_format: str, axes: int) -> str:
    if data_format != FORMATS[axes][0]:
        raise ValueError(f"unpooling needs data_format {FORMATS[axes][0]!r}, got {data_format!r}")
    return data_format


def _unpooled_size(output_size: IntArray | None, axes: int) -> tuple[int | Tensor, ...]:
    """The spatial sizes, which may also be given as a whole shape."""
    if isinstance(output_size, (list, tuple)) and len(output_size) == axes + 2:
        output_size = output_size[2:]
    return () if output_size is None else sizes_per_axis("output_size", output_size, axes)
