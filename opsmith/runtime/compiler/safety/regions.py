"""What a kernel's names may hold, as far as memory is concerned: numbers, tuples, and views of known regions."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from opsmith.runtime.compiler.safety.polynomial import ONE, ZERO, Polynomial, Signs, counter


@dataclass(frozen=True)
class Position:
    """Where an access lies along one axis. `frames` are the slices through which the axis is seen."""

    index: Polynomial | None = None  # anywhere
    frames: tuple[Hashable, ...] = ()


@dataclass(frozen=True)
class Region:
    """Part of the memory `root`. Positions can be compared only between regions of one `layout`."""

    root: Hashable
    layout: Hashable = None
    positions: tuple[Position, ...] = ()
    may_be_copy: bool = False  # as the result of an unknown function may

    @property
    def anywhere(self) -> Region:
        return Region(self.root, may_be_copy=self.may_be_copy)


@dataclass(frozen=True)
class View:
    """An array that lies within `regions`, or a value that may be one. With no region it is the turn's own.

    `axes` is None if the rank is unknown. Otherwise it gives, for each axis, the position that an index along it
    settles, or None if such an index tells nothing more.
    """

    regions: tuple[Region, ...] = ()
    axes: tuple[int | None, ...] | None = None
    shape: tuple[Polynomial | None, ...] = ()

    @classmethod
    def whole(cls, root: Hashable, layout: Hashable, shape: Sequence[Polynomial | None]) -> View:
        return cls((Region(root, layout, (Position(),) * len(shape)),), tuple(range(len(shape))), tuple(shape))

    @classmethod
    def within(cls, regions: Iterable[Region], rank: int | None = None) -> View:
        return cls(tuple(dict.fromkeys(regions)), None if rank is None else (None,) * rank, (None,) * (rank or 0))

    @classmethod
    def view_or_copy(cls, regions: Iterable[Region], rank: int | None = None) -> View:
        return cls.within((replace(region, may_be_copy=True) for region in regions), rank)

    @property
    def rank(self) -> int | None:
        return None if self.axes is None else len(self.axes)

    @property
    def is_contiguous(self) -> bool:
        """Whether it is known to be the last axes of an array, whole and in order."""
        if not (self.regions and self.axes):
            return False
        count = len(self.regions[0].positions)
        return self.axes == tuple(range(count - len(self.axes), count)) and None not in self.shape


@dataclass(frozen=True)
class Static:
    """A Python object that is known at compile time, such as None, a function or a module."""

    value: object


@dataclass(frozen=True)
class Slice:
    start: Value
    stop: Value
    step: Value


Value = Polynomial | View | Static | Slice | tuple["Value", ...]


def is_static(value: Value, what: object) -> bool:
    return isinstance(value, Static) and value.value is what


def regions_of(value: Value) -> list[Region]:
    if isinstance(value, tuple):
        return [region for item in value for region in regions_of(item)]
    return list(value.regions) if isinstance(value, View) else []


def rank_of(value: Value) -> int | None:
    """0 for a number, and None for what may be anything."""
    if isinstance(value, View):
        return value.rank
    return 0 if isinstance(value, (Polynomial, Static)) else None


def subscript(view: View, items: Sequence[Value]) -> View:
    """`view[items]`. An element is a view of rank 0."""
    if view.axes is None:
        return view
    spare = len(view.axes) - sum(not (is_static(item, None) or is_static(item, ...)) for item in items)
    if spare < 0 or not all(isinstance(item, (Polynomial, Static, Slice)) for item in items):
        # An array in an index may cover several axes, so only the integers before it are of use.
        count = next((at for at, item in enumerate(items) if not isinstance(item, Polynomial)), 0)
        return View.within(subscript(view, items[:count]).regions if 0 < count <= len(view.axes) else view.regions)
    if not any(is_static(item, ...) for item in items):
        items = [*items, Static(...)]
    positions = list(view.regions[0].positions) if view.regions else []
    left = list(zip(view.axes, view.shape, strict=True))
    kept: list[tuple[int | None, Polynomial | None]] = []
    for item in items:
        if isinstance(item, Static):
            kept += [left.pop(0) for _ in range(spare)] if item.value is ... else [(None, ONE)]
            continue
        axis, size = left.pop(0)
        if isinstance(item, Slice):
            kept.append(_slice(positions, axis, size, item))
        elif axis is not None and isinstance(item, Polynomial):
            positions[axis] = replace(positions[axis], index=item)
    regions = view.regions
    if any(axis is not None for axis in view.axes):
        regions = (replace(regions[0], positions=tuple(positions)),)
    return View(regions, tuple(axis for axis, _ in kept), tuple(size for _, size in kept))


def _slice(
    positions: list[Position], axis: int | None, size: Polynomial | None, item: Slice
) -> tuple[int | None, Polynomial | None]:
    """Narrows `positions`, and gives the new view's axis and its size."""
    given = [x for x in (item.start, item.stop, item.step) if not is_static(x, None)]
    if not given:
        return axis, size
    if axis is None or not all(isinstance(x, Polynomial) for x in given):
        return None, None
    if not any(isinstance(x, Polynomial) and x.varies for x in given):
        positions[axis] = Position(None, (*positions[axis].frames, item))
        return axis, None
    start = item.start if isinstance(item.start, Polynomial) else ZERO
    if isinstance(item.stop, Polynomial):
        step = item.step if isinstance(item.step, Polynomial) else ONE
        if all(map(Signs(start, item.stop).is_nonnegative, (start, item.stop, step))):
            positions[axis] = replace(positions[axis], index=counter(start, item.stop, ONE, varies=True)[1])
    return None, None


def relabel(view: View, how: Hashable, shape: Sequence[Polynomial | None]) -> View:
    """The same elements under other indices, as after a reshape. `how` must be the same in every turn."""
    is_exact = bool(view.axes) and None not in (view.axes or ())
    if not is_exact or any(x.index is not None and x.index.varies for x in view.regions[0].positions):
        return View.within(view.regions, len(shape))
    return View.whole(view.regions[0].root, (view.regions[0], view.axes, how), shape)
