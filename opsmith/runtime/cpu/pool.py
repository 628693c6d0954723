"""The process's one thread pool: its size, its start, and its revival after a fork."""

from __future__ import annotations

import _thread
import contextlib
import ctypes
import os
import threading
from collections.abc import Callable

from opsmith.runtime.core.cores import usable_cores
from opsmith.runtime.cpu import runner
from opsmith.runtime.cpu.native_helpers import native_address
from opsmith.runtime.plans.plan import WORKSPACE_BYTES

MAX_THREADS = 256


def _allocate(nbytes: int) -> int:
    """Zeroed memory that is never freed, since workers run until the process ends."""
    calloc = ctypes.CDLL(None).calloc
    calloc.restype, calloc.argtypes = ctypes.c_void_p, [ctypes.c_size_t, ctypes.c_size_t]
    address: int | None = calloc(nbytes + 4096, 1)
    if not address:
        raise MemoryError("out of memory for the thread pool")
    return (address + 4095) & -4096


def _default_threads() -> int:
    if (text := os.environ.get("OPSMITH_NUM_THREADS")) is not None:
        if not text.strip().isdecimal() or not 1 <= int(text) <= MAX_THREADS:
            raise ValueError(f"OPSMITH_NUM_THREADS must be a number from 1 to {MAX_THREADS}, got {text!r}")
        return int(text)
    return min(usable_cores(), MAX_THREADS)


class _Lines:
    """The memory through which the runner hands out parts."""

    def __init__(self) -> None:
        self.address = _allocate(runner.FIRST_THREAD + runner.LINE * MAX_THREADS)
        self._line(0)[runner.WORKSPACE] = _allocate(WORKSPACE_BYTES)
        self._words(0)[runner.THREADS] = 1

    def _words(self, offset: int) -> ctypes.Array[ctypes.c_int64]:
        return (ctypes.c_int64 * (runner.LINE // 8)).from_address(self.address + offset)

    def _line(self, thread: int) -> ctypes.Array[ctypes.c_int64]:
        return self._words(runner.FIRST_THREAD + runner.LINE * thread)


class Pool(_Lines):
    def __init__(self) -> None:
        super().__init__()
        self.size = _default_threads()
        self._started = 1  # the calling thread is thread 0
        self._wanted = False
        self._lock = threading.Lock()
        os.register_at_fork(after_in_child=self._after_fork)

    def resize(self, size: int) -> None:
        self.size = size
        if self._wanted:
            self.start()

    def log_into(self, address: int) -> None:
        """Have every launch noted in the timeline at this address, or with 0 in none."""
        self._words(0)[runner.LOG] = address

    def start(self) -> None:
        """Start the workers. Called for the first plan that is large enough to use them."""
        with self._lock:
            self._wanted = True
            for thread in range(self._started, self.size):
                work = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)(native_address(runner.work, for_c=True))
                line = self._line(thread)
                line[runner.WORKSPACE] = line[runner.WORKSPACE] or _allocate(WORKSPACE_BYTES)
                line[runner.LOCK] = _held_lock()
                _thread.start_new_thread(work, (self.address, thread))
                self._started += 1
            self._words(0)[runner.THREADS] = self.size

    def _after_fork(self) -> None:
        for thread in range(self._started):
            self._line(thread)[runner.PENDING] = self._line(thread)[runner.ASLEEP] = 0
        self._words(0)[runner.BUSY] = 0
        self._started, self._lock = 1, threading.Lock()
        self.resize(self.size)


class _Team(_Lines):
    """Stands in for the pool, with the threads of an OpenMP runtime for workers."""

    def __init__(self, openmp: ctypes.CDLL) -> None:
        functions = openmp.GOMP_parallel, openmp.omp_get_thread_num
        start, rank = (ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions)
        super().__init__()
        header = self._words(0)
        header[runner.TEAM_START], header[runner.TEAM_RANK] = start, rank
        header[runner.TEAM_MEMBER] = native_address(runner.team_member, for_c=True)

    def grow(self, size: int) -> None:
        for line in map(self._line, range(size)):
            line[runner.WORKSPACE] = line[runner.WORKSPACE] or _allocate(WORKSPACE_BYTES)
        self._words(0)[runner.THREADS] = max(size, self._words(0)[runner.THREADS])


class GuestThreads:
    """Inside this reusable context, the calling thread's launches run on another framework's OpenMP threads.

    Two pools that take turns spin against each other. Where there is no team to borrow, our own workers serve, and
    go to sleep at once. `count` gives the number of threads to use, and `library` is linked with the OpenMP runtime.
    There is one guest at a time: a thread that another displaces just uses our own pool.
    """

    def __init__(self, count: Callable[[], int], library: str | None) -> None:
        self._count, self._library = count, library
        self._header = memoryview(POOL._words(0)).cast("B").cast("q")
        self._team: _Team | None = None
        self._ready_for = 0
        os.register_at_fork(after_in_child=self._after_fork)

    def __enter__(self) -> None:
        count, header = self._count(), self._header
        if count > self._ready_for:
            self._prepare(count)
        header[runner.GUEST_THREADS], header[runner.GUEST] = count, _thread.get_ident()

    def __exit__(self, *_: object) -> None:
        if self._header[runner.GUEST] == _thread.get_ident():
            self._header[runner.GUEST] = 0

    def _prepare(self, count: int) -> None:
        with POOL._lock:
            if self._team is None and self._library is not None:
                with contextlib.suppress(OSError, AttributeError):
                    self._team = _Team(ctypes.CDLL(self._library))
            if self._team is not None:
                self._team.grow(min(count, MAX_THREADS))
            self._header[runner.GUEST_POOL] = (self._team or POOL).address
            self._ready_for = count

    def _after_fork(self) -> None:
        """GNU OpenMP would wait for ever for threads that the child does not have."""
        self._team = self._library = None
        self._ready_for = self._header[runner.GUEST] = 0


def _held_lock() -> int:
    """One of CPython's plain locks, which are portable and work without the GIL."""
    lock: int = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))()
    ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(("PyThread_acquire_lock", ctypes.pythonapi))(lock, 1)
    return lock


POOL = Pool()


def get_num_threads() -> int:
    """How many threads run large launches, the calling one included."""
    return POOL.size


def set_num_threads(count: int) -> None:
    """Choose how many threads run large launches. The default is OPSMITH_NUM_THREADS, or else every core."""
    if isinstance(count, bool) or not isinstance(count, int):
        raise TypeError(f"set_num_threads: count must be an int, got {type(count).__name__}")
    if not 1 <= count <= MAX_THREADS:
        raise ValueError(f"set_num_threads: count must be from 1 to {MAX_THREADS}, got {count}")
    POOL.resize(count)
