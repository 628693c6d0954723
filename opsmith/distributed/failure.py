"""Ends the whole job when one rank fails, since the others would wait for it for ever."""

from __future__ import annotations

import os
import sys
import time
from typing import Any

from opsmith.runtime.core.mpi import world


class _ReportAndAbort:
    def __init__(self) -> None:
        self._report, self._process = sys.excepthook, os.getpid()

    def __call__(self, *exception: Any) -> None:
        if os.getpid() != self._process:  # a forked child is no rank
            self._report(*exception)
            return
        try:
            print(f"Rank {world.rank} of {world.size} failed:", file=sys.stderr)
            self._report(*exception)
            sys.stderr.flush()
            sys.stdout.flush()
            time.sleep(0.2)  # mpiexec drops the output that it has not passed on yet
        finally:
            world.abort()


def end_job_on_exception() -> None:
    """Wrap whichever hook reports uncaught exceptions now."""
    if world.size > 1 and not isinstance(sys.excepthook, _ReportAndAbort):
        sys.excepthook = _ReportAndAbort()


end_job_on_exception()  # a rank may fail while the others already wait in `init_parallel_env`
