"""Reductions. Each takes one axis, several, or None for all of them."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence

from opsmith.generated import _C_ops, definitions
from opsmith.generated.methods import all as all
from opsmith.generated.methods import amax as amax
from opsmith.generated.methods import amin as amin
from opsmith.generated.methods import any as any
from opsmith.generated.methods import logsumexp as logsumexp
from opsmith.runtime.core.meta import normalize_axes
from opsmith.runtime.core.mode import casting, mode
from opsmith.runtime.dtypes import as_dtype, float32, float64
from opsmith.runtime.eager.methods import method, named
from opsmith.runtime.ops.argument_types import Axis, DTypeLike
from opsmith.runtime.ops.definition import OpDefinition
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.tensor.known import plain

__all__ = [
    "cumsum",
    "max",
    "mean",
    "min",
    "norm",
    "prod",
    "std",
    "sum",
    "var",
]

_INFINITY = float("inf")
_LARGE, _PARTS = 1 << 22, 32  # an input of this many elements is cast in so many parts


@method
def sum(
    x: Tensor,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    out: None = None,
) -> Tensor:
    """The sum. Bools and integers give int64 unless `dtype` is given."""
    refuse_out("sum", out)
    if dtype is True or dtype is False:  # type: ignore[comparison-overlap]  # PyTorch's order
        dtype, keepdim = None if keepdim is False else keepdim, dtype
    if mode.amp is not None and dtype is None and _is_widened_by_amp(definitions.sum, x):
        with casting(None):
            return named(_C_ops.sum(x, axis, float32, keepdim), name)
    return named(_C_ops.sum(x, axis, dtype, keepdim), name)


@method
def mean(
    x: Tensor,
    axis: Axis = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: None = None,
) -> Tensor:
    """The mean. If `dtype` is given, x is cast to it first."""
    refuse_out("mean", out)
    if mode.amp is not None and dtype is None and _is_widened_by_amp(definitions.mean, x):
        with casting(None):
            return mean(x, axis, keepdim, name, dtype=float32)
    if _widens(x, dtype) and x.size > 0:  # a sum converts its input piece by piece, where a cast would copy it all
        total = _C_ops.sum(x, axis, "float64", keepdim)
        if total.size > 0:
            return named(cast_if(total / (x.size // total.size), dtype), name)
    return named(_C_ops.mean(cast_if(x, dtype), axis, keepdim), name)


def _listed(axis: Axis) -> list[int]:
    if axis is None:
        return []
    return list(axis) if isinstance(axis, Sequence) else [axis]


def _is_large(x: object) -> bool:
    """Whether it is worth sparing a cast of x. A program, and a tool that watches ops, get the plain ones."""
    return isinstance(x, Tensor) and x.size >= _LARGE and mode.handler is None and not mode.watchers


def _is_widened_by_amp(op: OpDefinition, x: Tensor) -> bool:
    policy = mode.amp
    if policy is None or not (policy.is_on and _is_large(x) and x.dtype.is_half):
        return False
    return policy.dtype_for(op, {x.dtype}) is float32


def _in_parts(
    reduce: Callable[[Tensor, Axis], Tensor], x: Tensor, axis: Axis, keepdim: bool, dtype: DTypeLike
) -> Tensor:
    """Cast and reduce a part of x at a time. `reduce` keeps its axes, and must serve for its own results too."""
    axes = normalize_axes(_listed(axis), x.ndim) or tuple(range(x.ndim))
    along = x.shape.index(builtins.max(x.shape))
    wide = float64 if as_dtype(dtype).kind == "float" else dtype  # as the running totals of one op are
    step, before = -(-x.shape[along] // _PARTS), (slice(None),) * along
    parts = (x[(*before, slice(at, at + step))] for at in range(0, x.shape[along], step))
    result = _C_ops.concat([reduce(cast_if(cast_if(part, dtype), wide), axes) for part in parts], along)
    result = cast_if(reduce(result, axes) if along in axes else result, dtype)
    return result if keepdim else _C_ops.squeeze(result, axes)


def _casts_in_parts(x: Tensor, axis: Axis, dtype: DTypeLike) -> bool:
    """A gradient would keep every part."""
    is_plain = axis is None or isinstance(axis, (int, list, tuple))
    return _is_large(x) and is_plain and as_dtype(dtype).itemsize > x.dtype.itemsize and not x._tracked


def _widens(x: object, dtype: object) -> bool:
    """Whether `dtype` is a float that holds every element of x exactly."""
    if dtype is None or not isinstance(x, TensorBase):
        return False
    wider = as_dtype(dtype)
    return wider.kind == "float" and not x.dtype.is_complex and wider.itemsize > x.dtype.itemsize


@method
def max(x: Tensor, axis: Axis = None, keepdim: bool = False, name: str | None = None, *, out: None = None) -> Tensor:
    """The largest element. A NaN wins, and elements that tie share the gradient."""
    refuse_out("max", out)
    return named(_C_ops.max(x, axis, keepdim), name)


@method
def min(x: Tensor, axis: Axis = None, keepdim: bool = False, name: str | None = None, *, out: None = None) -> Tensor:
    """The smallest element. A NaN wins, and elements that tie share the gradient."""
    refuse_out("min", out)
    return named(_C_ops.min(x, axis, keepdim), name)


@method
def prod(
    x: Tensor,
    axis: Axis = None,
    keepdim: bool = False,
    dtype: DTypeLike | None = None,
    out: None = None,
    name: str | None = None,
) -> Tensor:
    """The product. If `dtype` is given, x is cast to it first."""
    refuse_out("prod", out)
    if dtype is not None and _casts_in_parts(x, axis, dtype):
        return named(_in_parts(lambda part, axes: _C_ops.prod(part, axes, True), x, axis, keepdim, dtype), name)
    return named(_C_ops.prod(cast_if(x, dtype), axis, keepdim), name)


@method
def cumsum(
    x: Tensor, axis: int | Tensor | None = None, dtype: DTypeLike | None = None, name: str | None = None
) -> Tensor:
    """Running sums along `axis`, or of the flattened x. Bools and integers give int64 unless `dtype` is given."""
    return named(
        cast_if(_C_ops.cumsum(cast_if(x, dtype), -1 if axis is None else plain(axis), axis is None), dtype), name
    )


@method
def var(
    x: Tensor,
    axis: Axis = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    correction: float = 1,
) -> Tensor:
    """The variance. It divides by `n - correction`, or by n if `unbiased` is False."""
    if unbiased is not None and correction != 1:
        raise ValueError("var: give `unbiased` or `correction`, not both")
    return named(_C_ops.var(x, axis, keepdim, correction if unbiased is None else float(bool(unbiased))), name)


@method
def std(x: Tensor, axis: Axis = None, unbiased: bool = True, keepdim: bool = False, name: str | None = None) -> Tensor:
    """The square root of `var`. Where the elements are equal, its gradient is zero."""
    return named(_C_ops.std(x, axis, keepdim, 1.0 if unbiased is None else float(bool(unbiased))), name)


@method
def norm(
    x: Tensor,
    p: float | str | None = None,
    axis: Axis = None,
    keepdim: bool = False,
    out: None = None,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """A matrix norm over two axes, or a vector norm over any other number of them or of the flattened x.

    The default is the root of the sum of squares, which is also p="fro". For a matrix, p=1 is the largest sum of
    magnitudes in a column and p=inf that in a row, and p=2 the largest singular value; their negatives give the
    smallest. "nuc" is the sum of the singular values.
    """
    refuse_out("norm", out)
    axes = _listed(axis)
    if isinstance(p, str) and p not in ("fro", "nuc"):
        raise ValueError(f"norm: p must be a number, 'fro', 'nuc' or None, got {p!r}")
    if p == "nuc" or (len(axes) == 2 and p in (2, -2)):
        return named(_norm_of_singular_values(cast_if(x, dtype), p, axes or list(range(x.ndim)), keepdim), name)
    if isinstance(x, TensorBase) and (x.dtype if dtype is None else as_dtype(dtype)).is_complex:
        x, dtype = magnitudes(cast_if(x, dtype)), None
    if p is None or isinstance(p, str) or len(axes) != 2:
        order = 2.0 if p is None or isinstance(p, str) else p
        if dtype is not None and order != 0 and _casts_in_parts(x, axis, dtype):
            return named(
                _in_parts(lambda part, at: _C_ops.p_norm(part, order, at, True), x, axes, keepdim, dtype), name
            )
        return named(_C_ops.p_norm(cast_if(x, dtype), order, axes, keepdim), name)
    if abs(p) not in (1, _INFINITY):
        raise ValueError(f"norm: for a matrix, p must be 'fro', 'nuc', 1, -1, 2, -2, inf or -inf, got {p!r}")
    summed_axis = axes[0] if abs(p) == 1 else axes[1]
    sums = _C_ops.p_norm(cast_if(x, dtype), 1.0, summed_axis, True)
    extreme = _C_ops.max if p > 0 else _C_ops.min
    return named(extreme(sums, axes, keepdim), name)


def _norm_of_singular_values(x: Tensor, p: float | str | None, axes: list[int], keepdim: bool) -> Tensor:
    if len(axes) != 2:
        raise ValueError(f"norm: p='nuc' needs two axes, got {axes}")
    pair = normalize_axes(axes, x.ndim, "norm: axis")
    values = singular_values(_C_ops.transpose(x, [*(axis for axis in range(x.ndim) if axis not in pair), *pair]))
    result = _C_ops.p_norm(values, 1.0 if p == "nuc" else _INFINITY if p == 2 else -_INFINITY, -1)
    return _C_ops.unsqueeze(result, sorted(pair)) if keepdim else result


def singular_values(x: Tensor) -> Tensor:
    """A gradient will need the vectors, and one decomposition is cheaper than two."""
    needs_vectors = isinstance(x, TensorBase) and mode.grad_enabled and not x.stop_gradient
    return _C_ops.svd(x)[1] if needs_vectors else _C_ops.svdvals(x)


def magnitudes(x: Tensor) -> Tensor:
    """What has the norms of x, and is real."""
    return _C_ops.abs(x) if isinstance(x, TensorBase) and x.dtype.is_complex else x


def cast_if(x: Tensor, dtype: DTypeLike | None) -> Tensor:
    return x if dtype is None or (isinstance(x, TensorBase) and x.dtype is as_dtype(dtype)) else _C_ops.cast(x, dtype)


def refuse_out(function: str, out: object) -> None:
    """`numpy.sum(tensor)` and its like call the method with `out=None`."""
    if out is not None:
        raise NotImplementedError(f"{function}: `out` is not supported; use the result")
