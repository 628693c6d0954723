"""Raw copies between tensors, beneath ops and autograd."""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith.runtime.backend import Run, get_backend, misplaced
from opsmith.runtime.core.caching import on_forget, remember
from opsmith.runtime.core.meta import Layout, has_overlap
from opsmith.runtime.core.mode import mode
from opsmith.runtime.dtypes import DType
from opsmith.runtime.planning.context import Context
from opsmith.runtime.tensor import Tensor, new_tensor, tensor_from_array

_copies: dict[tuple[Layout, Layout], Run] = {}
_zeros: dict[str, Tensor] = {}
_shape_only: dict[Layout, Tensor] = {}
on_forget(_copies.clear)


def copy_into(target: Tensor, source: Tensor) -> None:
    """Overwrite `target`, broadcasting and converting `source`. It counts as an in-place write."""
    for journal in mode.journals:
        journal.note_write(target)
    _copy(target, source)


def _copy(target: Tensor, source: Tensor) -> None:
    if mode.handler is not None:
        mode.handler.before_host_access()
    key = (target._layout, source._layout)
    run = _copies.get(key)
    if run is None:
        require_writable(target._layout, "the target")
        if source._layout.backend != target._layout.backend:
            raise misplaced("the source", source._layout.backend, "the target", target._layout.backend)
        context = Context(target._layout.backend)
        into = context.parameter(target)
        context.copy(context.parameter(source), into)
        run = remember(_copies, key, get_backend(context.backend).prepare(context.finish([])), 1024)
    run(target, copy_of(source) if source._storage is target._storage else source)
    target._storage.version += 1


def copy_of(source: Tensor) -> Tensor:
    return converted(source, source._layout.dtype)


def converted(source: Tensor, dtype: DType) -> Tensor:
    """A contiguous copy in this dtype, which is real even while a program is being built."""
    layout = source._layout
    target = get_backend(layout.backend).empty(Layout.of(layout.shape, dtype, None, layout.backend))
    _copy(target, source)
    return target


def require_writable(layout: Any, name: str) -> None:
    if not layout.is_contiguous and has_overlap(layout.shape, layout.strides):
        kind = "a broadcast view" if 0 in layout.strides else "a view"
        raise ValueError(f"{name} is {kind}, whose elements share memory; clone() it before writing")


def zeros_view(layout: Layout) -> Tensor:
    """Zeros of a layout's shape and dtype that take no memory, and so must never be written."""
    found = _shape_only.get(layout)
    if found is None:
        zero = _zeros.get(layout.backend)
        if zero is None:
            zero = _zeros[layout.backend] = tensor_from_array(np.zeros(1, np.complex128), layout.backend)
        spread = Layout.of(layout.shape, layout.dtype, (0,) * len(layout.shape), layout.backend)
        found = remember(_shape_only, layout, new_tensor(spread, zero._storage, zero._address), 1024)
    return found
