"""Eager mode, under Paddle's former name for it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from opsmith.runtime.backend import as_place
from opsmith.runtime.core.mode import handled_by, no_grad
from opsmith.runtime.eager.placement import set_default_place
from opsmith.runtime.ops.argument_types import PlaceLike

__all__ = ["guard", "no_grad"]


@contextlib.contextmanager
def guard(place: PlaceLike | None = None) -> Iterator[None]:
    """Eager mode inside the block, with `place` as the default one."""
    before = as_place(None)
    set_default_place(as_place(place))
    try:
        with handled_by(None):
            yield
    finally:
        set_default_place(before)
