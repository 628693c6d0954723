"""A process that compiles kernels for another, which `compile_queue.py` starts."""

from __future__ import annotations

import gc
import os
import pickle
import sys
import threading
from multiprocessing.connection import Connection

from opsmith.runtime.compiler import cache
from opsmith.runtime.cpu import native

_OBJECTS_PER_COLLECTION = 1_000_000  # collecting at the usual pace takes a tenth of the time


def serve(descriptor: str) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    parent = Connection(int(descriptor))
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    with native.using_numba():
        native.compiler()
    parent.send(None)
    while True:
        message = parent.recv_bytes()
        # The parent stores what it uses, so nothing touches the cache's folder once the parent has gone.
        with cache.held_back() as entries:
            try:
                make, arguments = pickle.loads(message)
                request = make(*arguments)
                entries[request.key] = cache.read(request.key) or request.compile()
            except Exception:  # the parent meets it too, and reports it
                entries.clear()
        parent.send(entries)


def _end_with_parent() -> None:
    sys.stdin.buffer.read()
    os._exit(0)
