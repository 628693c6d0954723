"""The process in which one library runs."""

from __future__ import annotations

import gc
import math
import os
import re
import time
import traceback
import warnings
from multiprocessing.connection import Connection
from pathlib import Path

from benchmarks.case import Work, cases_of

ROUND_SECONDS = 0.1


class Worker:
    def __init__(self) -> None:
        self.ready: dict[str, tuple[Work, int]] = {}

    def prepare(self, suite: str, index: int, contender: str) -> None:
        work = cases_of(suite)[index].contenders[contender]()
        _seconds(work, 1)  # compiles
        self.ready[contender] = work, 1
        deadline = time.perf_counter() + 3 * ROUND_SECONDS
        while time.perf_counter() < deadline:  # a later call may compile too
            self.time(contender)

    def time(self, contender: str) -> float:
        """Seconds for one call. Each turn sets the number of calls in the next."""
        work, calls = self.ready[contender]
        _seconds(work, calls // 4)  # wakes the threads and refills the caches after the others' turns
        each = _seconds(work, calls) / calls
        self.ready[contender] = work, math.ceil(ROUND_SECONDS / each)
        return each

    def memory(self, suite: str, index: int, contender: str) -> float:
        work = cases_of(suite)[index].contenders[contender]()
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = _status_bytes("VmRSS")
        _seconds(work, 10)
        return _status_bytes("VmHWM") - before

    def count(self, suite: str, index: int, contender: str) -> object:
        return cases_of(suite)[index].contenders[contender]()()

    def forget(self) -> None:
        self.ready.clear()
        gc.collect()


def _seconds(work: Work, calls: int) -> float:
    started = time.perf_counter()
    for _ in range(calls):
        work()
    return time.perf_counter() - started


def _status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def serve(pipe: Connection) -> None:
    warnings.simplefilter("ignore")
    os.environ.setdefault("GLOG_minloglevel", "2")
    worker = Worker()
    while True:
        method, *arguments = pipe.recv()
        try:
            pipe.send((getattr(worker, method)(*arguments), None))
        except Exception:
            pipe.send((None, traceback.format_exc()))
