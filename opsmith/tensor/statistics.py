"""Order statistics, counts and histograms."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from opsmith.generated import _C_ops
from opsmith.runtime import normalize_axes
from opsmith.runtime.dtypes import get_default_dtype
from opsmith.runtime.eager.methods import method, named
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.ir.core import Value
from opsmith.runtime.ops.argument_types import Axis, Ints, Scalar, TensorData
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.tensor.creation import to_tensor
from opsmith.tensor.manipulation import ANOTHER_RANK, moveaxis, rank_of, requiring, size_along
from opsmith.tensor.reduction import cast_if

__all__ = ["count_nonzero", "histogram_bin_edges", "histogramdd", "median", "nanmedian", "nanquantile", "quantile"]

_INTERPOLATIONS = ("linear", "lower", "higher", "nearest", "midpoint")


@method
def count_nonzero(x: Tensor, axis: Axis = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """How many elements are not zero."""
    return named(_C_ops.sum(cast_if(x, "bool"), axis, "int64", keepdim), name)


def _middle(
    op: Callable[..., tuple[Tensor, Tensor]], x: Tensor, axis: Axis, keepdim: bool, mode: str
) -> Tensor | tuple[Tensor, Tensor]:
    if isinstance(axis, (list, tuple)) and not axis:
        raise ValueError(f"{op.__name__}: axis cannot be empty; None stands for all axes")
    if isinstance(axis, TensorBase):
        raise TypeError(f"{op.__name__}: axis must be an int or a list of them, not a tensor")
    out, positions = op(x, axis, keepdim, mode)
    return (out, positions) if mode == "min" and not (axis is None or isinstance(axis, (list, tuple))) else out


@method
def median(
    x: Tensor, axis: Axis = None, keepdim: bool = False, mode: str = "avg", name: str | None = None
) -> Tensor | tuple[Tensor, Tensor]:
    """The median, or NaN if there is one. Of two middle elements it is the mean ("avg") or the lower ("min").

    The mean is float32 unless x is float64. With "min" and one axis, the positions are returned too.
    """
    rank_of("median", x)
    x = cast_if(x, x.dtype.compute) if mode == "avg" else x
    return named(_middle(_C_ops.median, x, axis, keepdim, mode), name)


@method
def nanmedian(
    x: Tensor, axis: Axis = None, keepdim: bool = False, mode: str = "avg", name: str | None = None
) -> Tensor | tuple[Tensor, Tensor]:
    """`median` of the elements that are not NaN."""
    return named(_middle(_C_ops.nanmedian, x, axis, keepdim, mode), name)


def _shares(caller: str, q: Scalar | Sequence[float], x: Tensor) -> Tensor:
    shares = q if isinstance(q, TensorBase) else to_tensor(q, "float64", place_of(x))
    known = [] if isinstance(q, Value) else np.ravel(q.numpy() if isinstance(q, Tensor) else q).tolist()
    if shares.ndim > 1 or not shares.size or not all(0 <= at <= 1 for at in known):
        raise ValueError(f"{caller}: q must be one or more numbers in [0, 1], got {q}")
    if shares.shape == [-1]:
        shares = requiring(shares, size_along(shares, 0) != 1, f"{caller}: q has one element, {ANOTHER_RANK}")
    return _C_ops.flatten(cast_if(shares, shares.dtype.compute if shares.is_floating_point() else "float64"))


def _quantile(
    caller: str, x: Tensor, q: Scalar | Sequence[float], axis: Axis, keepdim: bool, interpolation: str, skips_nan: bool
) -> Tensor:
    rank, shares = rank_of(caller, x), _shares(caller, q, x)
    if interpolation not in _INTERPOLATIONS or not x.is_floating_point():
        raise ValueError(f"{caller}: it takes floats and one of {_INTERPOLATIONS}, got {x.dtype} and {interpolation!r}")
    listed = () if axis is None else axis if isinstance(axis, Sequence) else [axis]
    axes = sorted(normalize_axes(listed, rank, f"{caller}: axis"))[:rank] or list(range(rank))
    kept = rank - len(axes)
    lines = _C_ops.flatten(moveaxis(x, axes, list(range(kept, rank))), kept, -1)
    if lines.shape[-1] == 0:
        lines = _C_ops.pad(lines, [0, 0] * kept + [0, 1], math.nan)
    nans = _C_ops.sum(_C_ops.isnan(lines), -1, "int64", True)
    last = _C_ops.shape(lines)[-1] - 1
    span = (last - nans).clip(0) if skips_nan else _C_ops.expand_as(last, nans)
    position = cast_if(shares * cast_if(span, shares.dtype), "float64")
    order = _C_ops.argsort(lines.detach(), -1)[1]

    def element(rounding: Callable[[Tensor], Tensor]) -> Tensor:
        ranks = _C_ops.minimum(_C_ops.cast(rounding(position.detach()), "int64"), span)
        ranks = ranks if skips_nan else _C_ops.where(nans > 0, last, ranks)  # NaN is sorted last
        ranks = _C_ops.where((shares >= 0) & (shares <= 1), ranks, last + 1)  # a program's q can fail only here
        return _C_ops.take_along_axis(lines, _C_ops.take_along_axis(order, ranks, -1), -1)

    if interpolation in ("linear", "midpoint"):
        low, high = element(_C_ops.floor), element(_C_ops.ceil)
        weight = _C_ops.frac(position) if interpolation == "linear" else _C_ops.full_like(position, 0.5)
        is_infinite = (low == high) & low.isinf()
        start, stop = (_C_ops.where(is_infinite, _C_ops.zeros_like(end), end) for end in (low, high))
        out = _C_ops.where(is_infinite, low, _C_ops.lerp(start, stop, cast_if(weight, x.dtype)))
    else:
        out = element({"lower": _C_ops.floor, "higher": _C_ops.ceil, "nearest": _C_ops.round}[interpolation])
    out = _C_ops.unsqueeze(out, axes if keepdim else ())
    return out[..., 0] if shares.size == 1 else moveaxis(out, -1, 0)


@method
def quantile(
    x: Tensor,
    q: Scalar | Sequence[float],
    axis: Axis = None,
    keepdim: bool = False,
    interpolation: str = "linear",
    name: str | None = None,
) -> Tensor:
    """The value that a share `q` of the elements lie below, or NaN if there is one. Several shares add a first axis.

    Between two elements, `interpolation` is "linear", "lower", "higher", "nearest" or "midpoint".
    """
    return named(_quantile("quantile", x, q, axis, keepdim, interpolation, False), name)


@method
def nanquantile(
    x: Tensor, q: Scalar | Sequence[float], axis: Axis = None, keepdim: bool = False, interpolation: str = "linear"
) -> Tensor:
    """`quantile` of the elements that are not NaN."""
    return _quantile("nanquantile", x, q, axis, keepdim, interpolation, True)


def _edges(low: Tensor, high: Tensor, bins: int) -> Tensor:
    """Equal bins in float64. An empty range is widened to 1."""
    if not isinstance(bins, int) or bins <= 0:
        raise ValueError(f"the number of bins must be a positive int, got {bins!r}")
    low, high = (_C_ops.cast(end.detach(), "float64") for end in (low, high))
    spare = _C_ops.cast(low == high, "float64") / 2
    return _C_ops.lerp(low - spare, high + spare, _C_ops.linspace(0, 1, bins + 1, "float64", place_of(low)))


@method
def histogram_bin_edges(
    input: Tensor, bins: int = 100, min: float = 0.0, max: float = 0.0, name: str | None = None
) -> Tensor:
    """The edges of `bins` equal parts of [min, max], or of the elements' span if both are zero."""
    if max < min:
        raise ValueError(f"histogram_bin_edges: min must not exceed max, got {min} and {max}")
    ends = to_tensor([min, max], "float64", place_of(input)) if min or max else [_C_ops.min(input), _C_ops.max(input)]
    return named(_C_ops.cast(_edges(ends[0], ends[1], bins), get_default_dtype()), name)


def _all_edges(points: Tensor, bins: Ints | tuple[TensorData, ...], ranges: Sequence[float] | None) -> list[Tensor]:
    count = points.shape[1]
    counts = bins if isinstance(bins, (list, tuple)) else [bins] * count
    if len(counts) != count or (ranges is not None and len(ranges) != 2 * count):
        raise ValueError(f"histogramdd: bins needs an item, and ranges two numbers, for each of {count} coordinates")
    if ranges is None:
        ends = _C_ops.stack([_C_ops.min(points, 0), _C_ops.max(points, 0)], 1)
    else:
        ends = _C_ops.reshape(to_tensor(ranges, "float64", place_of(points)), [count, 2])
    edges = [_edges(ends[at, 0], ends[at, 1], own) if isinstance(own, int) else own for at, own in enumerate(counts)]
    return [to_tensor(own, points.dtype, place_of(points)) for own in edges]


@method
def histogramdd(
    x: Tensor,
    bins: Ints | tuple[TensorData, ...] = 10,
    ranges: Sequence[float] | None = None,
    density: bool = False,
    weights: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, list[Tensor]]:
    """The histogram of points, whose coordinates lie along the last axis, and its edges for each coordinate.

    `bins` is a number, or for each coordinate a number or the edges. `ranges` lists a low and a high end for each.
    """
    if rank_of("histogramdd", x) < 2 or not x.is_floating_point():
        raise ValueError(f"histogramdd: x must hold floats, on at least 2 axes, got {x.meta}")
    points = _C_ops.flatten(x.detach(), 0, -2)
    edges = _all_edges(points, bins, ranges)
    sizes, cells = [len(own) + 1 for own in edges], _C_ops.zeros_like(points[:, 0], "int64")
    for at, own in enumerate(edges):  # each coordinate has a spare cell at either end, for what lies outside
        is_on_last_edge = _C_ops.cast(points[:, at] == own[-1], "int64")
        cells = cells * sizes[at] + _C_ops.searchsorted(own, points[:, at], right=True) - is_on_last_edge
    totals = _C_ops.bincount(cells, None if weights is None else _C_ops.flatten(weights), math.prod(sizes))
    hist = _C_ops.cast(_C_ops.reshape(totals, sizes)[(slice(1, -1),) * len(sizes)], x.dtype)
    if density:
        volumes = _C_ops.meshgrid([own[1:] - own[:-1] for own in edges])
        hist = hist / math.prod(volumes, start=_C_ops.sum(hist))
    return named(hist, name), edges
