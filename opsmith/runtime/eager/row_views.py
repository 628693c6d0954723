"""A short cut for `x[i]` and `x[i:j]` on data.

A plan holds its view's offset, so walking through a data set would plan anew at every step.
"""

from __future__ import annotations

import functools
from typing import Any

from opsmith.runtime.autograd.aliasing import link_view
from opsmith.runtime.core.meta import Layout
from opsmith.runtime.core.mode import mode
from opsmith.runtime.tensor import Tensor, new_tensor

_layout_of = functools.lru_cache(256)(Layout.of)  # or the layout would die with each batch, and be built again


def leading_rows(x: Any, index: Any) -> Tensor | None:
    """The view that the indexing op would give, or None where that op has something to record or to refuse."""
    if mode.handler is not None or x._tracked or not isinstance(x, Tensor) or not x._layout.shape:
        return None
    layout = x._layout
    shape, strides = layout.shape, layout.strides
    if index.__class__ is int and -shape[0] <= index < shape[0]:
        start, shape, strides = index % shape[0], shape[1:], strides[1:]
    elif index.__class__ is slice and index.step is None and _is_plain(index.start) and _is_plain(index.stop):
        start, stop, _ = index.indices(shape[0])
        start, shape = start if stop > start else 0, (max(stop - start, 0), *shape[1:])
    else:
        return None
    window = _layout_of(shape, layout.dtype, None if layout.is_contiguous else strides, layout.backend)
    view = new_tensor(window, x._storage, x._address + start * layout.strides[0] * layout.dtype.itemsize)
    link_view(x, view)
    return view


def _is_plain(bound: object) -> bool:
    return bound is None or bound.__class__ is int
