"""Keeps Python's cyclic collector from making the time for a large program or spec grow faster than its size.

The generator and the runtime share this, so it imports neither.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
from collections.abc import Iterator
from types import ModuleType

_MANY_OBJECTS = 2000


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


def import_module(name: str) -> ModuleType:
    """Importing is such work. Searching what it makes would be a tenth of the time to a first training step."""
    with collector_paused():
        before = gc.get_count()[0]
        module = importlib.import_module(name)
        if gc.get_count()[0] - before > _MANY_OBJECTS and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()  # which leaves every object in the oldest generation, unsearched
    return module
