"""Keeps Python's cyclic collector from making the time for a large program or spec grow faster than its size.

The generator and the runtime share this, so it imports neither.
"""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """For work that makes many objects which all survive it, so that each collection would search them in vain."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
