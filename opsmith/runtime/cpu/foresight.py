"""Finds the kernels that a plan lacks before it is encoded, so that they compile side by side."""

from __future__ import annotations

import multiprocessing
import os
from collections.abc import Callable

from opsmith.runtime.cpu import launcher, native, runner, sweep, table
from opsmith.runtime.cpu.compile_queue import QUEUE
from opsmith.runtime.cpu.native_helpers import native_address
from opsmith.runtime.cpu.pool import POOL
from opsmith.runtime.plans.plan import Plan

_MAX_JOBS = 8  # each takes some 200 MB, and few plans lack more kernels


def compile_jobs() -> int:
    """How many processes compile at once, this one included."""
    if (text := os.environ.get("OPSMITH_COMPILE_JOBS")) is None:
        # The other cores of a pool of processes have work already.
        return 1 if multiprocessing.parent_process() else min(POOL.size, _MAX_JOBS)
    if not text.strip().isdecimal() or int(text) < 1:
        raise ValueError(f"OPSMITH_COMPILE_JOBS must be a whole number, at least 1, got {text!r}")
    return int(text)


def foresee(plan: Plan) -> bool:
    """Queue what the plan lacks, and say whether other processes may compile."""
    if (jobs := compile_jobs()) == 1:
        return False
    with native.not_compiling(QUEUE.add):
        table.ask_for_kernels(plan)
        if _lacks(runner.run_table):  # the cache is new, and nearly every program needs these too
            _lacks(launcher.launch, for_c=True)
            _lacks(runner.work, for_c=True)
            _lacks(sweep.sweep)
    QUEUE.start_workers(jobs - 1)
    return True


def _lacks(helper: Callable[..., object], *, for_c: bool = False) -> bool:
    try:
        native_address(helper, for_c=for_c)
    except native.NotCompiledError:
        return True
    return False
