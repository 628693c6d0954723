"""Pooling. `padding` takes the forms that `conv2d` lists, and must be less than the window."""

from __future__ import annotations

from opsmith import _C_ops
from opsmith.nn.argument_types import Format2D, OutputSize, Padding, TensorOrTuple
from opsmith.nn.functional.windows import per_axis, read_padding, require_format
from opsmith.runtime.eager.methods import named
from opsmith.runtime.ops.argument_types import Ints
from opsmith.runtime.tensor import Tensor

__all__ = ["adaptive_avg_pool2d", "adaptive_max_pool2d", "avg_pool2d", "max_pool2d"]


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
    size, strides, sides, algorithm = _window(kernel_size, stride, padding, ceil_mode, data_format)
    if return_mask:
        both = _C_ops.max_pool2d_with_index(x, size, strides, sides, False, False, ceil_mode, algorithm, data_format)
        return named(both, name)
    out = _C_ops.pool2d(x, size, strides, sides, ceil_mode, True, data_format, "max", False, False, algorithm)
    return named(out, name)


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
    if divisor_override is not None and not divisor_override > 0:
        raise ValueError(f"avg_pool2d: divisor_override must be positive, got {divisor_override}")
    size, strides, sides, algorithm = _window(kernel_size, stride, padding, ceil_mode, data_format)
    divisor = float(divisor_override or 0)
    out = _C_ops.pool2d(
        x, size, strides, sides, ceil_mode, exclusive, data_format, "avg", False, False, algorithm, divisor
    )
    return named(out, name)


def adaptive_avg_pool2d(
    x: Tensor, output_size: OutputSize, data_format: Format2D = "NCHW", name: str | None = None
) -> Tensor:
    """The means of as many windows as give `output_size`, in which None keeps the size of that axis."""
    counts = _counts(output_size)
    return named(_C_ops.pool2d(x, counts, data_format=data_format, pooling_type="avg", adaptive=True), name)


def adaptive_max_pool2d(
    x: Tensor, output_size: OutputSize, return_mask: bool = False, name: str | None = None
) -> TensorOrTuple:
    """The maxima of as many windows as give `output_size`, in which None keeps the size of that axis."""
    counts = _counts(output_size)
    if return_mask:
        return named(_C_ops.max_pool2d_with_index(x, counts, adaptive=True), name)
    return named(_C_ops.pool2d(x, counts, adaptive=True), name)


def _window(
    kernel_size: Ints, stride: Ints | None, padding: Padding, ceil_mode: bool, data_format: Format2D
) -> tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...], str]:
    """The size, the strides, the padding of each side, and the op's `padding_algorithm`."""
    size = per_axis("kernel_size", kernel_size)
    sides, algorithm = read_padding(padding, require_format(data_format))
    if ceil_mode and algorithm == "VALID":
        raise ValueError("padding 'VALID' keeps every window inside the image, so ceil_mode must be False")
    return size, size if stride is None else per_axis("stride", stride), sides, algorithm


def _counts(output_size: OutputSize) -> tuple[int, ...]:
    sizes = output_size if isinstance(output_size, (list, tuple)) else (output_size,) * 2
    counts = per_axis("output_size", [1 if size is None else size for size in sizes])
    if min(counts) < 1:
        raise ValueError(f"output_size must be positive or None, got {output_size!r}")
    return tuple(-1 if size is None else count for size, count in zip(sizes, counts, strict=True))
