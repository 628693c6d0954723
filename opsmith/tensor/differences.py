"""Differences between neighbours, and integrals by the trapezoidal rule."""

from __future__ import annotations

from opsmith.generated import _C_ops
from opsmith.runtime import normalize_axis
from opsmith.runtime.eager.methods import method, named
from opsmith.runtime.ops.argument_types import Scalar
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.tensor.manipulation import rank_of

__all__ = ["cumulative_trapezoid", "diff", "trapezoid"]


def _neighbours(caller: str, x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Each slice along `axis` but the first, and the one before it."""
    if not rank_of(caller, x):
        raise ValueError(f"{caller}: a tensor with no axes has no neighbours")
    before = (slice(None),) * normalize_axis(axis, x.ndim, f"{caller}: axis")
    return x[*before, 1:], x[*before, :-1]


@method
def diff(
    x: Tensor,
    n: int = 1,
    axis: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Each element less the one before it, `n` times over, once the ends are joined on. Bools give inequality."""
    if n < 1:
        raise ValueError(f"diff: n must be at least 1, got {n}")
    if prepend is not None or append is not None:
        x = _C_ops.concat([part for part in (prepend, x, append) if part is not None], axis)
    for _ in range(n):
        later, earlier = _neighbours("diff", x, axis)
        x = later != earlier if x.dtype == "bool" else later - earlier
    return named(x, name)


def _areas(caller: str, y: Tensor, x: Tensor | None, dx: Scalar | None, axis: int) -> Tensor:
    later, earlier = _neighbours(caller, y, axis)
    if not all(given is None or given.dtype.is_inexact for given in (x, y)):
        raise TypeError(f"{caller}: x and y must hold floats")
    if x is None:
        if isinstance(dx, (list, tuple)) or (isinstance(dx, TensorBase) and dx.ndim > 1):
            raise ValueError(f"{caller}: dx must be a number, or a tensor with at most one axis")
        return (later + earlier) * (0.5 if dx is None else dx / 2)
    if dx is not None:
        raise ValueError(f"{caller}: give x or dx, not both")
    widths = diff(x)[:, *[None] * (y.ndim - 1 - axis % y.ndim)] if x.ndim == 1 else diff(x, axis=axis % y.ndim)
    return (later + earlier) * (widths * 0.5)


@method
def trapezoid(
    y: Tensor, x: Tensor | None = None, dx: Scalar | None = None, axis: int = -1, name: str | None = None
) -> Tensor:
    """The integral along `axis` of the values y, which are taken at x, or else `dx` (by default 1) apart."""
    return named(_C_ops.sum(_areas("trapezoid", y, x, dx, axis), axis), name)


@method
def cumulative_trapezoid(
    y: Tensor, x: Tensor | None = None, dx: Scalar | None = None, axis: int = -1, name: str | None = None
) -> Tensor:
    """`trapezoid` up to each value but the first."""
    return named(_C_ops.cumsum(_areas("cumulative_trapezoid", y, x, dx, axis), axis), name)
