"""Processes that make batches ahead of time. Each has its own pipe, so reading them in turn keeps the order."""

from __future__ import annotations

import collections
import contextlib
import multiprocessing
import pickle
import queue
import random
import signal
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np

from opsmith.runtime.cpu.pool import set_num_threads
from opsmith.runtime.eager.placement import leave_gpu
from opsmith.tensor.random import seed


class Exhausted(Exception):
    """A stream of samples has ended."""


class WorkerInfo(NamedTuple):
    id: int
    num_workers: int
    dataset: Any
    seed: int


_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """In a DataLoader's worker: its `id`, `num_workers`, its copy of the `dataset`, and its `seed`. Elsewhere None."""
    return _info


class Workers:
    """Runs `fetch` on tasks in a process for each seed. They end when this object is closed or collected."""

    def __init__(
        self, seeds: list[int], dataset: Any, fetch: Callable[[Any], Any], start: Callable[[int], Any] | None
    ) -> None:
        # Forking needs no picklable data set and keeps the compiled kernels, but is safe only on Linux.
        context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self._processes: list[Any] = []
        self._pipes: list[Connection] = []
        self.close = weakref.finalize(self, _stop, multiprocessing.current_process(), self._processes, self._pipes)
        for index, own_seed in enumerate(seeds):
            ours, theirs = context.Pipe()
            info = WorkerInfo(index, len(seeds), dataset, own_seed)
            process = context.Process(target=_serve, args=(theirs, ours, info, fetch, start), daemon=True)
            self._pipes.append(ours)
            with theirs:
                process.start()
            self._processes.append(process)

    def map(self, tasks: Iterable[Any], ahead: int, timeout: float) -> Iterator[Any]:
        """The results in the order of the tasks, with up to `ahead` under way in each worker."""
        remaining = iter(tasks)
        waiting: collections.deque[int] = collections.deque()

        def submit(worker: int) -> None:
            for task in remaining:
                with contextlib.suppress(OSError):  # a dead worker is reported when its turn comes
                    self._pipes[worker].send(task)
                waiting.append(worker)
                return

        for worker in list(range(len(self._pipes))) * ahead:
            submit(worker)
        while waiting:
            worker = waiting.popleft()
            try:
                result = self._receive(worker, timeout)
            except Exhausted:
                continue
            submit(worker)
            yield result

    def _receive(self, worker: int, timeout: float) -> Any:
        pipe, process, started = self._pipes[worker], self._processes[worker], time.monotonic()
        try:
            while not pipe.poll(0.05):
                if not process.is_alive() and not pipe.poll():  # a child of the worker may hold the pipe open
                    raise EOFError
                if timeout and time.monotonic() - started > timeout:
                    break
            message = pipe.recv_bytes() if pipe.poll() else None
        except (EOFError, OSError):
            process.join(1)
            raise RuntimeError(f"DataLoader: worker {worker} died with exit code {process.exitcode}") from None
        if message is None:
            raise TimeoutError(f"DataLoader: worker {worker} gave no batch within {timeout} seconds")
        error, result = pickle.loads(message)
        if error is not None:
            raise error
        return result


def _stop(parent: Any, processes: list[Any], pipes: list[Connection]) -> None:
    if multiprocessing.current_process() is not parent:  # a forked copy of this object owns nothing
        return
    for process in processes:
        process.terminate()
    for process in processes:
        process.join(1)
        process.kill()
        process.join()
    for pipe in pipes:
        pipe.close()


def _serve(
    pipe: Connection,
    parents_end: Connection,
    info: WorkerInfo,
    fetch: Callable[[Any], Any],
    start: Callable[[int], Any] | None,
) -> None:
    global _info
    _info = info
    parents_end.close()  # or else the parent's death would go unnoticed
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C, and stops its workers
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    set_num_threads(1)
    leave_gpu("a DataLoader's worker cannot use the GPU; keep the data set on the CPU, or pass num_workers=0")
    for reseed in (seed, random.seed, np.random.seed):
        reseed(info.seed)
    if (torch := sys.modules.get("torch")) is not None:  # exported ops draw from its generator
        torch.default_generator.manual_seed(info.seed)
    # Sending from a thread keeps this one reading, so that two full pipes never wait for each other.
    outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_send_all, args=(outbox, pipe), daemon=True).start()
    while True:
        try:
            task = pipe.recv()
        except (EOFError, OSError):
            return
        try:
            if start is not None:
                start(info.id)
                start = None
            outbox.put(pickle.dumps((None, fetch(task)), pickle.HIGHEST_PROTOCOL))
        except Exception as error:
            outbox.put(_failure(error, info.id))


def _send_all(outbox: queue.SimpleQueue[bytes], pipe: Connection) -> None:
    with contextlib.suppress(OSError):
        while True:
            pipe.send_bytes(outbox.get())


def _failure(error: Exception, worker: int) -> bytes:
    """The exception with its traceback as a note, or a RuntimeError if it would not survive the trip."""
    note = f"Raised in DataLoader worker {worker}:\n{traceback.format_exc()}"
    error.add_note(note)
    try:
        message = pickle.dumps((error, None))
        pickle.loads(message)
    except Exception:
        return pickle.dumps((RuntimeError(note), None))
    return message
