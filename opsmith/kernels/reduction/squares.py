"""Sums of squares over the whole range of every dtype."""

from __future__ import annotations

import math

from opsmith.kernels.reduction.mapped import Mapped, reduce_mapped
from opsmith.kernels.reduction.reduce import Axes, reduce
from opsmith.runtime import Buffer, Context, dtypes, elementwise

_LARGE, _SMALL = 2.0**600, 2.0**-600  # in these units the squares fit, of the largest and of the smallest float64
_LEAST = 2.0**-900  # a smaller sum may lack squares that have vanished


def squares_about(center: Buffer | None) -> Mapped:
    return Mapped(dtypes.float64, _square, (center,))


def sum_of_squares(ctx: Context, x: Buffer, axes: Axes, center: Buffer | None = None) -> tuple[Buffer, Buffer | float]:
    """The float64 sums of `((x - center) / unit)^2`, and their units. Only float64 can need a second pass for that."""
    totals = reduce_mapped(ctx, "sum", x, axes, squares_about(center))
    if x.dtype is not dtypes.float64 or not x.size:
        return totals, 1.0
    units, fits = ctx.scratch(totals.shape, "float64"), ctx.scratch(totals.shape, "bool")
    ctx.map(_unit, totals, out=(units, fits))
    if fits.size > 1:
        each, fits = fits, ctx.scratch((1,), "bool")
        reduce(ctx, "min", each, range(each.ndim), out=fits.bits())
    with ctx.skipped_if(fits):
        scaled = Mapped(x.dtype, _square_in_units, (0.0 if center is None else center, units))
        reduce_mapped(ctx, "sum", x, axes, scaled, out=totals)
    return totals, units


@elementwise
def _unit(total: float) -> tuple[float, bool]:
    unit = _LARGE if total == math.inf else _SMALL if total < _LEAST else 1.0
    return unit, unit == 1


@elementwise
def _square(x: float, center: float | None) -> float:
    deviation = x if center is None else x - center
    return deviation * deviation


@elementwise
def _square_in_units(x: float, center: float, unit: float) -> float:
    deviation = x / unit - center / unit if unit > 1 else (x - center) / unit
    return deviation * deviation
