"""Lets a lowering keep, from run to run, what it makes of weights that the program does not write."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Sequence

from opsmith.runtime.backend import get_backend
from opsmith.runtime.core.meta import Layout, Shape
from opsmith.runtime.dtypes import DType
from opsmith.runtime.planning.context import Context
from opsmith.runtime.plans.buffer import Buffer


class KeptCopy:
    """A tensor that `make()` fills from `sources`. All plans that ask for the same one share it."""

    def __init__(self, layout: Layout, recipe: Callable[..., None], arguments: Sequence[Hashable]) -> None:
        backend, ctx = get_backend(layout.backend), Context(layout.backend)
        self.tensor = backend.empty(layout)
        self.sources = [x.slot.fixed._storage for x in arguments if isinstance(x, Buffer)]
        self.stamp: int | None = None  # tells the state of the sources that it was made from
        recipe(ctx, *arguments, ctx.constant(self.tensor))
        self.make = backend.prepare(ctx.finish([]))


_copies: weakref.WeakValueDictionary[Hashable, KeptCopy] = weakref.WeakValueDictionary()


def kept(ctx: Context, shape: Shape, dtype: DType, recipe: Callable[..., None], *arguments: Hashable) -> Buffer:
    """What `recipe(ctx, *arguments, out)` plans. If all its buffers are steady, it runs only when one has changed.

    It must store each element of `out` once, as another thread may be reading them meanwhile.
    """
    if not all(x.slot.is_steady for x in arguments if isinstance(x, Buffer)):
        out = ctx.scratch(shape, dtype)
        recipe(ctx, *arguments, out)
        return out
    layout = Layout.of(shape, dtype, None, ctx.backend)
    key = layout, recipe, *map(_identity, arguments)
    copy = _copies.get(key) or _copies.setdefault(key, KeptCopy(layout, recipe, arguments))
    out = ctx.constant(copy.tensor)
    out.slot.kept = copy
    return out


def _identity(x: Hashable) -> Hashable:
    """A copy holds its sources, so no other storage can take the id of one."""
    if not isinstance(x, Buffer):
        return x
    return id(x.slot.fixed._storage), x.slot.fixed._address + x.offset, x.shape, x.strides, x.dtype
