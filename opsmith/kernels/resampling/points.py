"""The vector code for a run of grid_sample's points. A `variant` is a pixel's channels, and 1 if linear or else 0."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from opsmith.kernels.simd.routines import typed_routine, with_choice
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime.compiler.intrinsics import cgutils, intrinsic, ir, types
from opsmith.runtime.cpu.elements import Elements
from opsmith.runtime.cpu.emitter import Emitter, Int
from opsmith.runtime.dtypes import int64

BORDER = 2  # pixels of zeros round the stage
POINTS = 256  # at a time, whose results are transposed in the workspace
# The workspace holds a pixel for each point, then the offset of its first corner, and then its fraction on each axis.
_OFFSETS = 64 * (POINTS + 1)
_FRACTIONS = _OFFSETS + 8 * POINTS


class _Job(NamedTuple):
    stage: Int
    points: Int
    workspace: Int


def _write_split(
    e: Emitter, tile: Tile, positions: Int, pitch: Int, points: Int, space: Int, steps: Sequence[Int]
) -> None:
    """Positions along each axis lie `pitch` bytes after those along the last."""
    builder, items, words = e.builder, Elements(e, tile.dtype, tile.dtype), Elements(e, int64, int64)
    with e.loop(0, points, tile.lanes) as first:
        offsets = words.zeros(tile.lanes)
        for axis, step in enumerate(steps):
            position = items.load(positions + pitch * axis + first * items.size, tile.lanes, points - first)
            kind = position.type
            name = f"llvm.floor.v{kind.count}{kind.element.intrinsic_name}"
            floor = builder.call(
                cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name), [position]
            )
            # NaN lies on the border, and stays in the fraction.
            least = kind([-BORDER] * kind.count)
            floor = builder.select(builder.fcmp_ordered(">", floor, least), floor, least)
            items.store(builder.fsub(position, floor), space + _FRACTIONS + (first + axis * POINTS) * items.size)
            index = builder.sext(builder.fptosi(floor, ir.VectorType(ir.IntType(32), kind.count)), offsets.type)
            stride = builder.bitcast(step.value, ir.VectorType(ir.IntType(64), 1))
            offsets = words.mul_add(index, words.shuffle(stride, stride, [0] * kind.count), offsets)
        words.store(offsets, space + _OFFSETS + first * 8)


class _Point:
    """One turn of a routine's loop: the address of the first corner, and along each axis the step and two weights.

    Three channels are read as four, which is one instruction, unless the point is to be `exact`.
    """

    def __init__(
        self, variant: str, e: Emitter, tile: Tile, job: _Job, steps: Sequence[Int], index: Int, exact: bool = False
    ) -> None:
        self.builder, self.items = builder, items = e.builder, Elements(e, tile.dtype, tile.dtype)
        self.channels, is_linear = map(int, variant.split())
        self.lanes = 4 if self.channels == 3 and not exact else self.channels
        self.own, word = job.workspace + index * (self.channels * items.size), ir.IntType(64)
        self.corner = job.stage + Int(
            builder, builder.load((job.workspace + _OFFSETS + index * 8).pointer(word), typ=word)
        )
        self.axes = []
        for axis, step in enumerate(steps if is_linear else ()):
            after = items.broadcast(job.workspace + _FRACTIONS + (index + axis * POINTS) * items.size, self.lanes)
            self.axes.append((step, builder.fsub(after.type([1] * self.lanes), after), after))

    def read(self, address: Int, axes: int) -> list[ir.Value]:
        """The value, and then its slope along each of the first `axes`. LLVM drops whatever is not used."""
        if axes == 0:
            return [self.items.load(address, self.lanes)]
        step, before, after = self.axes[axes - 1]
        near, far = self.read(address, axes - 1), self.read(address + step, axes - 1)
        mixed = [self.items.mul_add(b, after, self.builder.fmul(a, before)) for a, b in zip(near, far, strict=True)]
        return [*mixed, self.builder.fsub(far[0], near[0])]

    def add(self, address: Int, axes: int, value: ir.Value) -> None:
        if axes == 0:
            self.items.store(self.items.add(self.items.load(address, self.lanes), value), address)
            return
        step, before, after = self.axes[axes - 1]
        self.add(address, axes - 1, self.builder.fmul(value, before))
        self.add(address + step, axes - 1, self.builder.fmul(value, after))


def _write_read(variant: str, e: Emitter, tile: Tile, job: _Job, steps: Sequence[Int]) -> None:
    with e.loop(0, job.points) as index:
        point = _Point(variant, e, tile, job, steps, index)
        point.items.store(point.read(point.corner, len(point.axes))[0], point.own)


def _write_spread(variant: str, e: Emitter, tile: Tile, job: _Job, steps: Sequence[Int]) -> None:
    with e.loop(0, job.points) as index:
        point = _Point(variant, e, tile, job, steps, index, exact=True)
        point.add(point.corner, len(point.axes), point.items.load(point.own, point.lanes))


def _write_slopes(variant: str, e: Emitter, tile: Tile, job: _Job, steps: Sequence[Int], out: Sequence[Int]) -> None:
    with e.loop(0, job.points) as index:
        point = _Point(variant, e, tile, job, steps, index)
        items, grad = point.items, point.items.load(point.own, point.lanes)
        for axis, slope in enumerate(point.read(point.corner, len(point.axes))[1:]):
            terms = e.builder.fmul(slope, grad)
            if point.channels == 3:
                terms = items.shuffle(terms, items.zeros(4), [0, 1, 2, 4])
            items.store(items.sum_lanes(terms), out[0] + out[1] * axis + index * items.size)


@intrinsic
def split(
    typing: object,
    key: types.Type,
    positions: types.Type,
    pitch: types.Type,
    points: types.Type,
    space: types.Type,
    steps: types.Type,
) -> object:
    return typed_routine(_write_split, (), key, positions, pitch, points, space, steps)


@intrinsic
def read(typing: object, key: types.Type, variant: types.Type, job: types.Type, steps: types.Type) -> object:
    return with_choice(_write_read, [_Job], key, variant, job, steps)


@intrinsic
def spread(typing: object, key: types.Type, variant: types.Type, job: types.Type, steps: types.Type) -> object:
    return with_choice(_write_spread, [_Job], key, variant, job, steps)


@intrinsic
def differentiate(
    typing: object, key: types.Type, variant: types.Type, job: types.Type, steps: types.Type, out: types.Type
) -> object:
    return with_choice(_write_slopes, [_Job], key, variant, job, steps, out)
