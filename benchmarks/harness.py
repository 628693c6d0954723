"""Runs each library in its own process, in turns, so that all meet the same machine and none disturbs another."""

from __future__ import annotations

import multiprocessing
import os
import signal
import statistics
from dataclasses import dataclass
from typing import Any

from benchmarks.case import Case
from benchmarks.worker import serve


class Process:
    """A worker that is stopped between its turns, since idle thread pools spin."""

    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(theirs,))
        self._process.start()
        theirs.close()

    def ask(self, *request: object) -> Any:
        assert self._process.pid is not None
        os.kill(self._process.pid, signal.SIGCONT)
        self._pipe.send(request)
        answer, failure = self._pipe.recv()
        os.kill(self._process.pid, signal.SIGSTOP)
        if failure:
            raise RuntimeError(f"{request} failed:\n{failure}")
        return answer

    def close(self) -> None:
        self._process.kill()
        self._process.join()


@dataclass(frozen=True)
class Result:
    case: Case
    medians: dict[str, float]  # seconds or bytes, ours first

    @property
    def ours(self) -> list[str]:
        return list(self.medians)[: self.case.ours]

    @property
    def peers(self) -> list[str]:
        """The fastest first."""
        return sorted(list(self.medians)[self.case.ours :], key=self.medians.__getitem__)

    def ratio(self, name: str) -> float:
        return self.medians[self.peers[0]] / self.medians[name]


class Harness:
    def __init__(self, rounds: int) -> None:
        self.rounds = rounds
        self._processes: dict[str, Process] = {}
        # Every library gets every core, and its own idea of how to use them.
        for name in [name for name in os.environ if name.startswith("OPENBLAS_")]:
            del os.environ[name]
        self.cores = len(os.sched_getaffinity(0))
        os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPSMITH_NUM_THREADS"), str(self.cores)))

    def run(self, suite: str, index: int, case: Case) -> Result:
        if case.memory:
            return Result(case, {name: _fresh_memory(suite, index, name) for name in case.contenders})
        if case.counted:
            return Result(case, {x: self._process(x).ask("count", suite, index, x) for x in case.contenders})
        samples: dict[str, list[float]] = {name: [] for name in case.contenders}
        for name in samples:
            self._process(name).ask("prepare", suite, index, name)
        for _ in range(self.rounds):
            for name, times in samples.items():
                times.append(self._process(name).ask("time", name))
        for process in self._processes.values():
            process.ask("forget")
        return Result(case, {name: statistics.median(times) for name, times in samples.items()})

    def close(self) -> None:
        for process in self._processes.values():
            process.close()

    def _process(self, contender: str) -> Process:
        library = contender.partition(":")[0]
        if library not in self._processes:
            self._processes[library] = Process()
        return self._processes[library]


def _fresh_memory(suite: str, index: int, contender: str) -> float:
    process = Process()
    try:
        return float(process.ask("memory", suite, index, contender))
    finally:
        process.close()
