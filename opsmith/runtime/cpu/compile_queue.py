"""The kernels that will soon be needed, and the processes that compile them on the other cores.

Numba compiles under one lock, so threads would gain nothing. A worker is a new interpreter, since a fork would run
other libraries' handlers and copy their locks. It answers with cache entries, whose keys it has worked out itself, so
one that sees other source or settings is only of no use. Whatever a worker fails at, the program compiles for itself.
"""

from __future__ import annotations

import contextlib
import io
import multiprocessing
import os
import pickle
import pkgutil
import subprocess
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from opsmith.runtime.compiler.cache import Artifact
from opsmith.runtime.compiler.names import is_own
from opsmith.runtime.plans.marks import Marked

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

    from opsmith.runtime.cpu.native import Recipe, Request

Entries = dict[str, Artifact]
_IDLE_SECONDS = 3.0  # after which a worker ends
_USUAL_SIZE = 500  # bytes of bytecode that take as long as a copy or a row kernel
_WORKER = "import sys; sys.path[:] = sys.argv[2:]; import opsmith.runtime.cpu.compile_worker as w; w.serve(sys.argv[1])"


class _Job(NamedTuple):
    request: Request
    message: bytes  # from which a worker makes the same request
    size: int


def _size(request: Request) -> int:
    """A measure of how long it takes to compile."""
    source = request.identity[0]
    function = source.function if isinstance(source, Marked) else source
    return len(function.__code__.co_code) if isinstance(function, types.FunctionType) else _USUAL_SIZE


class _BuiltInPickler(pickle.Pickler):
    """Refuses all code but opsmith's own, so that a worker never imports a user's module."""

    def reducer_override(self, value: object) -> tuple[Callable[[str], object], tuple[str]]:
        if isinstance(value, Marked):
            name = f"{value.function.__module__}:{value.function.__qualname__}"
            if not value.is_built_in or pkgutil.resolve_name(name) is not value:
                raise pickle.PicklingError(name)
            return pkgutil.resolve_name, (name,)
        is_code = isinstance(value, (type, types.FunctionType)) and value is not pkgutil.resolve_name
        if is_code and not (is_own(value.__module__) or value.__module__ == "builtins"):
            raise pickle.PicklingError(repr(value))
        return NotImplemented  # type: ignore[no-any-return]


@contextlib.contextmanager
def _new_worker() -> Iterator[Connection]:
    """The line to a worker that is ready. Until then, the program is sooner done with any job."""
    ours, theirs = multiprocessing.Pipe()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _WORKER, str(theirs.fileno()), *map(str, sys.path)],
            stdin=subprocess.PIPE,  # it ends when this closes, however the program ends
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            process_group=0,  # out of the reach of Ctrl-C, which a notebook survives
        )
    with ours, process:
        try:
            ours.recv()
            yield ours
        finally:
            process.kill()


class CompileQueue:
    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._waiting = dict[str, _Job]()
        self._running: set[str] = set()
        self._done: dict[str, Entries] = {}
        self._workers = 0
        self._can_start = bool(sys.executable) and not getattr(sys, "frozen", False)

    def add(self, recipe: Recipe, request: Request) -> None:
        """Queue a request, if a worker can find all that its recipe names."""
        try:
            _BuiltInPickler(message := io.BytesIO()).dump(recipe)
        except (pickle.PicklingError, AttributeError, TypeError, ValueError):  # made at run time, as derived bodies are
            return
        with self._changed:
            if request.key not in self._running and request.key not in self._done:
                self._waiting[request.key] = _Job(request, message.getvalue(), _size(request))
                self._changed.notify_all()

    def start_workers(self, limit: int) -> None:
        """One for each job, up to `limit`."""
        with self._changed, contextlib.suppress(RuntimeError):  # no thread starts while Python ends
            while self._can_start and self._workers < min(limit, len(self._running) + len(self._waiting)):
                threading.Thread(target=self._feed_worker, daemon=True).start()
                self._workers += 1

    def take(self, key: str) -> Entries:
        """What has been compiled for `key`, or nothing if that is left to the caller.

        While a worker is at it, this thread does other jobs.
        """
        while True:
            with self._changed:
                self._changed.wait_for(lambda: key not in self._running or self._waiting)
                if key not in self._running:
                    self._waiting.pop(key, None)
                    return self._done.pop(key, {})
                other, job = self._next(min)
            with contextlib.suppress(Exception):  # it is raised again if that kernel is asked for
                self._done[other] = {other: job.request.compile()}

    def _next(self, pick: Callable[..., str]) -> tuple[str, _Job]:
        """Workers take the longest jobs, and the program the shortest, so as to be free again soon."""
        key = pick(self._waiting, key=lambda key: self._waiting[key].size)
        return key, self._waiting.pop(key)

    def _feed_worker(self) -> None:
        try:
            with _new_worker() as worker:
                while self._do_next(worker):
                    pass
        except (OSError, EOFError):
            self._can_start = False
        finally:
            with self._changed:
                self._workers -= 1

    def _do_next(self, worker: Connection) -> bool:
        with self._changed:
            if not self._changed.wait_for(lambda: self._waiting, _IDLE_SECONDS):
                return False
            key, job = self._next(max)
            self._running.add(key)
        try:
            worker.send_bytes(job.message)
            self._done[key] = entries = worker.recv()
        finally:
            with self._changed:
                self._running.remove(key)
                self._changed.notify_all()
        if key not in entries:  # it sees other source or settings, and so would any other
            self._can_start = False
        return self._can_start


QUEUE = CompileQueue()
