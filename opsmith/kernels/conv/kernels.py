"""The kernels. A `record` is that of a `Layout`, and `spill` has a row for each worker, which may be empty."""

from __future__ import annotations

from typing import TYPE_CHECKING

from opsmith.kernels.conv.tasks import Job, write_convolution, write_correlation
from opsmith.kernels.simd.routines import address_of, typed_routine
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime import kernel, prange
from opsmith.runtime.compiler.intrinsics import intrinsic
from opsmith.runtime.cpu.elements import Elements
from opsmith.runtime.cpu.emitter import Emitter, Int

if TYPE_CHECKING:
    from opsmith.kernels.meta import Array, Floats, Integers

_PIECE = 1024


@intrinsic
def _convolve(typing: object, key: object, job: object, bias: object, bias_stride: object, rectifies: object) -> object:
    return typed_routine(write_convolution, (Job,), key, job, bias, bias_stride, rectifies)


@intrinsic
def _correlate(typing: object, key: object, job: object, bias_totals: object, bias_bytes: object) -> object:
    return typed_routine(write_correlation, (Job,), key, job, bias_totals, bias_bytes)


@kernel(check_bounds=False, check_races=False)
def convolve(
    key: str,
    record: Integers,
    image: Floats,
    weights: Floats,
    bias: Floats,
    bias_stride: int,
    rectifies: int,
    spill: Array,
    out: Floats,
    *,
    workspace: Array,
) -> None:
    for worker in prange(len(spill)):
        space = address_of(spill) + worker * spill.shape[1] if spill.shape[1] else address_of(workspace)
        job = worker, address_of(record), space, address_of(image), address_of(weights), address_of(out)
        _convolve(key, job, address_of(bias), bias_stride, rectifies)


@kernel(check_bounds=False, check_races=False)
def correlate(
    key: str,
    record: Integers,
    image: Floats,
    out_grad: Floats,
    spill: Array,
    totals: Floats,
    bias_totals: Floats,
    *,
    workspace: Array,
) -> None:
    """Each share's part of the gradient. `bias_totals` is [shares, groups, filters in whole vectors, or none]."""
    for worker in prange(len(spill)):
        space = address_of(spill) + worker * spill.shape[1] if spill.shape[1] else address_of(workspace)
        job = worker, address_of(record), space, address_of(image), address_of(totals), address_of(out_grad)
        _correlate(key, job, address_of(bias_totals), bias_totals.shape[2] * bias_totals.itemsize)


def _write_sum(e: Emitter, tile: Tile, shares: Int, count: Int, length: Int, first: Int, total: Int) -> None:
    items, builder = Elements(e, tile.compute, tile.compute), e.builder
    with e.loop(first, length.at_most(first + _PIECE), tile.lanes) as index:
        for is_ragged in e.cases([length - index >= tile.lanes]):
            left, sums = length - index if is_ragged else None, e.variable(items.zeros(tile.lanes))
            with e.loop(0, count) as share:
                terms = items.load(shares + (share * length + index) * items.size, tile.lanes, left)
                builder.store(items.add(builder.load(sums), terms), sums)
            items.store(builder.load(sums), total + index * items.size, left)


@intrinsic
def _add_shares(
    typing: object, key: object, shares: object, count: object, length: object, first: object, total: object
) -> object:
    return typed_routine(_write_sum, (), key, shares, count, length, first, total)


@kernel(check_bounds=False, check_races=False)
def add_shares(key: str, shares: Floats, total: Floats) -> None:
    """Sum [shares, length] over its first axis, in order."""
    for piece in prange((len(total) + _PIECE - 1) // _PIECE):
        _add_shares(key, address_of(shares), len(shares), len(total), piece * _PIECE, address_of(total))
