"""Keeps histories right when a tensor with views is changed in place.

A write through a view changes the base's value, and so that of every other view. The base gets a node that
splices the written part in, and each view is then derived afresh from the base.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from opsmith.runtime.autograd.node import GradNode
from opsmith.runtime.core.meta import Layout, has_overlap
from opsmith.runtime.core.mode import mode
from opsmith.runtime.core.roles import roles
from opsmith.runtime.planning.copying import copy_into, copy_of, zeros_view
from opsmith.runtime.tensor import Tensor, new_tensor


class _Views(list["weakref.ref[Tensor]"]):
    limit = 32


def link_view(source: Any, view: Any) -> None:
    """Note that `view` is a window on `source`, if it is. Either may be a list."""
    if view.__class__ is list:
        for index, item in enumerate(view):
            link_view(source if isinstance(source, Tensor) else source[index], item)
    elif view is not None and view._storage is source._storage and mode.grad_enabled:
        if view._layout.dtype is not source._layout.dtype:  # no gradient passes between the two
            return
        base = view._base = source if source._base is None else source._base
        views = base._views
        if views is None:
            views = base._views = _Views()
        elif len(views) >= views.limit:
            views[:] = [reference for reference in views if reference() is not None]
            views.limit = 2 * len(views) + 32
        views.append(weakref.ref(view))


def base_of(tensor: Tensor) -> Tensor:
    base = tensor._base
    return base if base is not None and base._storage is tensor._storage else tensor


def window_on(tensor: Tensor, layout: Layout, address: int) -> Tensor:
    """Any view of a tensor's storage, with the history of the tensor's base. The caller vouches for its bounds."""
    base, view = base_of(tensor), new_tensor(layout, tensor._storage, address)
    link_view(base, view)
    if base._tracked and mode.grad_enabled:
        _Relocate((base,), (view,), (_window(base, base), _window(view, base), None))
    return view


def adopt_history(target: Tensor, value: Tensor) -> None:
    """`value` has just been copied into `target`: make the gradients of everything on that memory follow."""
    base = base_of(target)
    if base is target:
        base._edge, base._tracked = value._edge, value._tracked
    elif base._tracked or value._tracked:
        _Splice((base, value), (base,), (_window(base, base), _window(target, base)))
    refresh_views(base)


def refresh_views(base: Tensor) -> None:
    for reference in base._views or ():
        view = reference()
        if view is not None and base_of(view) is base:
            view._edge, view._tracked = None, False
            if base._tracked:
                _Relocate((base,), (view,), (_window(base, base), _window(view, base), None))


class _Window(NamedTuple):
    layout: Layout
    offset: int  # in elements, from the base's first element


def _window(tensor: Tensor, base: Tensor) -> _Window:
    return _Window(tensor._layout, (tensor._address - base._address) // tensor.dtype.itemsize)


def _relocate(x: Tensor, source: _Window, target: _Window, hole: _Window | None = None) -> Tensor:
    """Lay `x` on zeroed memory at `source`, clear `hole`, and read `target`. Swapping the two gives its gradient."""
    low = high = 0
    for layout, offset in (source, target):
        reach = [stride * (size - 1) for size, stride in zip(layout.shape, layout.strides, strict=True)]
        if layout.size:
            low = min(low, offset + sum(step for step in reach if step < 0))
            high = max(high, offset + sum(step for step in reach if step > 0))
    memory = copy_of(zeros_view(Layout.of((high - low + 1,), x.dtype, None, x._layout.backend)))

    def at(window: _Window, *, once: bool) -> Tensor:
        layout = window.layout
        if once:  # broadcast elements share a place, where their values add up
            shape = tuple(min(n, 1) if s == 0 else n for n, s in zip(layout.shape, layout.strides, strict=True))
            layout = Layout.of(shape, layout.dtype, layout.strides, layout.backend)
        return new_tensor(layout, memory._storage, memory._address + (window.offset - low) * x.dtype.itemsize)

    into = at(source, once=True)
    values = roles.reduce_as(x.detach(), into)
    if has_overlap(into._layout.shape, into._layout.strides):
        memory = roles.add_at_strides(values, memory, into.shape, into.strides, into._address - memory._address)
    else:
        copy_into(into, values)
    if hole is not None and hole.layout.size:
        copy_into(at(hole, once=True), zeros_view(hole.layout))
    result = at(target, once=False)
    if x._tracked and mode.grad_enabled:
        _Relocate((x,), (result,), (source, target, hole))
    return result


class _Relocate(GradNode):
    __slots__ = ()
    name = "a view"

    def apply(self, grads: list[Any], wanted: tuple[bool, ...], create_graph: bool) -> Sequence[Any]:
        source, target, hole = self.restore(False)
        return (_relocate(grads[0], target, source, hole),)


class _Splice(GradNode):
    __slots__ = ()
    name = "a write through a view"

    def apply(self, grads: list[Any], wanted: tuple[bool, ...], create_graph: bool) -> Sequence[Any]:
        whole, part = self.restore(False)
        return (
            _relocate(grads[0], whole, whole, part) if wanted[0] else None,
            _relocate(grads[0], whole, part) if wanted[1] else None,
        )
