"""The native loop that runs a table of launches, and the native side of the thread pool.

A table is int64 words, linked by byte offsets from its start: a count of steps, a record for each step, which points
at the step's tasks, and the words of `thread_choice`. The tasks of a step are laid end to end by their work, and that
line is cut into equal parts for the threads. So one large tensor and a thousand small ones are split alike. Tasks of
length 0 come first and are not in the line: each part has an equal share of each.

A frame holds what differs between runs: an error record, the threads that this run may use, then the addresses and
numbers that arguments refer to.
"""

from __future__ import annotations

import time

from opsmith.runtime.core.timeline import CAPACITY, COUNT, END, EVENT_WORDS, EVENTS, LABEL, START, THREAD
from opsmith.runtime.cpu.failure import OUT_OF_MEMORY, OWN_ERROR
from opsmith.runtime.cpu.primitives import (
    atomic_add,
    atomic_load,
    atomic_swap,
    c_function,
    call_c,
    compare_and_swap,
    free,
    load_byte,
    malloc,
    pause,
    stack_words,
    touch,
    try_call,
    words,
)
from opsmith.runtime.cpu.thread_choice import ALONE, MODE, UNTIMED, note_run
from opsmith.runtime.plans.plan import WORKSPACE_BYTES

PARALLEL_WORK = 48_000  # elements touched; less is done before another core has fetched the data
_SHARE_WORK = 8_000  # is enough for each thread in a plan that is timed, whose data they already hold
PART_WORK = 1_000_000  # above this a thread's share is cut finer, so that idle threads can take some
MAX_PARTS_EACH = 8

STEP_TASKS, STEP_COUNT, STEP_WORK, STEP_LENGTH, STEP_LABEL, STEP_OPENS_CALL, STEP_WORDS = range(7)
TASK_FUNCTION, TASK_ARGUMENTS, TASK_SIZE, TASK_LENGTH, TASK_SKIPS, TASK_SKIP_COUNT, TASK_NAME = range(7)
TASK_WEIGHT, TASK_WORDS = 7, 8  # 0, or where to find the slot, offset and item size of one of `shared_weights`
FRAME_ZERO, FRAME_STATUS, FRAME_RECORD, FRAME_NAME, FRAME_POOL, FRAME_THREADS, FRAME_SPIN_NS, FRAME_SLOTS = range(8)
INTERRUPTED = -100  # a status: Python code, such as a signal handler, has raised, and its exception is set

# The pool is an array of lines, so that no two threads spin on one: three shared ones, then one a thread.
LINE = 128
# Words of line 0. The thread GUEST works for another framework: it uses GUEST_THREADS threads, of the pool GUEST_POOL.
# A pool with a TEAM_START has no workers, and borrows an OpenMP team for each step. LOG is the timeline's, or 0.
BUSY, THREADS, GUEST, GUEST_THREADS, GUEST_POOL, TEAM_START, TEAM_MEMBER, TEAM_RANK, LOG = range(9)
JOB_TABLE, JOB_STEP, JOB_FRAME, JOB_THREADS, JOB_PARTS_EACH, JOB_SPIN_NS = range(6)  # of line 1
JOB, DONE, FIRST_THREAD = LINE, 2 * LINE, 3 * LINE
PENDING, ASLEEP, LOCK, WORKSPACE = range(4)  # of a thread's line

_EAGER_SPIN_NS, _SPIN_NS = 50_000, 1_000_000
_GUEST_SPIN_NS = 10_000  # the other framework's threads will want the cores next
_SIGNAL_WORK, _SIGNAL_NS = 1_000_000, 50_000_000  # how often to read the clock, and to run signal handlers
_CLOCK = time.CLOCK_MONOTONIC
_clock_gettime = c_function("clock_gettime", "int")
_this_thread = c_function("PyThread_get_thread_ident")
take_gil, give_gil = c_function("PyGILState_Ensure", "int"), c_function("PyGILState_Release", "void")
_check_signals = c_function("PyErr_CheckSignals", "int")
_sched_yield = c_function("sched_yield", "int")
_acquire_lock = c_function("PyThread_acquire_lock", "int")
_release_lock = c_function("PyThread_release_lock", "void")


def run_table(table: int, frame: int, pool: int) -> None:
    """Run every step, stopping at the first error. A caller that finds the pool busy works alone."""
    log, unchecked_work, checked_at = words(pool)[LOG], 0, 0
    is_guest = words(pool)[GUEST] != 0 and words(pool)[GUEST] == _this_thread()
    guest_threads = words(pool)[GUEST_THREADS]
    if is_guest:
        pool = words(pool)[GUEST_POOL]
    owns_pool = compare_and_swap(pool + 8 * BUSY, 0, 1)
    block = 0 if owns_pool else malloc(WORKSPACE_BYTES + 64)
    if not owns_pool and block == 0:
        words(frame)[FRAME_STATUS] = OUT_OF_MEMORY
        return
    workspace = words(pool + FIRST_THREAD)[WORKSPACE] if owns_pool else (block + 63) & -64
    threads = words(pool)[THREADS] if owns_pool else 1
    if is_guest:
        threads = min(threads, guest_threads)
    choice = words(table + 8 * (1 + words(table)[0] * STEP_WORDS))  # only the pool's owner uses it
    is_timed = threads > 1 and choice[MODE] != UNTIMED
    began = _now() if is_timed else 0
    if is_timed and choice[MODE] == ALONE:
        threads = 1
    least_work = min(threads * _SHARE_WORK, PARALLEL_WORK) if is_timed else PARALLEL_WORK
    words(frame)[FRAME_POOL], words(frame)[FRAME_THREADS] = pool, threads
    words(frame)[FRAME_SPIN_NS] = _GUEST_SPIN_NS if is_guest else _SPIN_NS
    for index in range(words(table)[0]):
        step = table + 8 * (1 + index * STEP_WORDS)
        work = words(step)[STEP_WORK]
        if unchecked_work >= _SIGNAL_WORK and words(step)[STEP_OPENS_CALL]:
            unchecked_work, now = 0, _now()
            if checked_at == 0:
                checked_at = now
            elif now - checked_at > _SIGNAL_NS:
                checked_at = now
                if _is_interrupted():
                    words(frame)[FRAME_STATUS] = INTERRUPTED
                    break
        unchecked_work += work
        started = _now() if log else 0
        run_step(table, step, frame, workspace, least_work)
        if log:
            _note(log, words(step)[STEP_LABEL], started)
        if words(frame)[FRAME_STATUS]:
            break
    if is_timed:
        note_run(choice, _now() - began)
    if owns_pool:
        atomic_swap(pool + 8 * BUSY, 0)
    else:
        free(block)


def run_step(table: int, step: int, frame: int, workspace: int, least_work: int) -> None:
    """Share the step among the frame's threads, if it has `least_work`."""
    pool, threads, work = words(frame)[FRAME_POOL], words(frame)[FRAME_THREADS], words(step)[STEP_WORK]
    if threads == 1 or work < least_work:
        _run_part(table, step, frame, 0, 1, workspace)
        return
    parts_each = min(max(work // (threads * PART_WORK), 1), MAX_PARTS_EACH)
    job = words(pool + JOB)
    job[JOB_TABLE], job[JOB_STEP], job[JOB_FRAME] = table, step, frame
    job[JOB_THREADS], job[JOB_PARTS_EACH] = threads, parts_each
    job[JOB_SPIN_NS] = words(frame)[FRAME_SPIN_NS]
    words(pool + DONE)[0] = 0
    for thread in range(threads):
        line = pool + FIRST_THREAD + LINE * thread
        atomic_swap(line + 8 * PENDING, parts_each)
        if atomic_load(line + 8 * ASLEEP) and atomic_swap(line + 8 * ASLEEP, 0):
            _release_lock(words(line)[LOCK])
    if words(pool)[TEAM_START]:
        call_c(words(pool)[TEAM_START], words(pool)[TEAM_MEMBER], pool, threads, 0)
    else:
        _take_parts(pool, 0)
    spins = 0
    while atomic_load(pool + DONE) < threads * parts_each:
        pause()
        spins += 1
        if spins > 2000:
            _sched_yield()


def _now() -> int:
    clock = stack_words(2)
    _clock_gettime(_CLOCK, clock)
    nanoseconds: int = words(clock)[0] * 1_000_000_000 + words(clock)[1]
    return nanoseconds


def _is_interrupted() -> bool:
    state = take_gil()
    has_raised: bool = _check_signals() != 0
    give_gil(state)
    return has_raised


def _note(log: int, label: int, started: int) -> None:
    ended, index = _now(), atomic_add(log + 8 * COUNT, 1)
    if index < CAPACITY:
        event = words(log + 8 * (EVENTS + index * EVENT_WORDS))
        event[LABEL], event[THREAD], event[START], event[END] = label, _this_thread(), started, ended


def work(pool: int, thread: int) -> None:
    """A worker's life: spin for a moment after each job, since the next is usually close, and then sleep."""
    line = pool + FIRST_THREAD + LINE * thread
    idle_since = spins = 0
    while True:
        if atomic_load(line + 8 * PENDING):
            _take_parts(pool, thread)
            idle_since = spins = 0
        pause()
        spins += 1
        if spins % 128:
            continue
        now = _now()
        if idle_since == 0:
            idle_since = now
        elif now - idle_since > atomic_load(pool + JOB + 8 * JOB_SPIN_NS):
            atomic_swap(line + 8 * ASLEEP, 1)
            # Whoever clears the flag owes the wake-up; if that is this thread, none is coming.
            if not (atomic_load(line + 8 * PENDING) and atomic_swap(line + 8 * ASLEEP, 0)):
                _acquire_lock(words(line)[LOCK], 1)
            idle_since = 0
        elif now - idle_since > _EAGER_SPIN_NS:
            _sched_yield()


def team_member(pool: int) -> None:
    """What each thread of a borrowed OpenMP team runs. A team that is smaller than was asked for still does it all."""
    _take_parts(pool, call_c(words(pool)[TEAM_RANK]))


def _take_parts(pool: int, thread: int) -> None:
    """Run this thread's own parts, which keeps data in its cache, and then any that others have not begun.

    So nobody waits for a thread that is asleep or has no core. The job is read only after a part is claimed,
    when it cannot change.
    """
    job, workspace = words(pool + JOB), words(pool + FIRST_THREAD + LINE * thread)[WORKSPACE]
    threads = atomic_load(pool + JOB + 8 * JOB_THREADS)
    for turn in range(threads):
        owner = (thread + turn) % threads
        pending = pool + FIRST_THREAD + LINE * owner + 8 * PENDING
        left = atomic_load(pending)
        while left > 0:
            if compare_and_swap(pending, left, left - 1):
                each = job[JOB_PARTS_EACH]
                part, parts = (owner + 1) * each - left, job[JOB_THREADS] * each
                _run_part(job[JOB_TABLE], job[JOB_STEP], job[JOB_FRAME], part, parts, workspace)
                atomic_add(pool + DONE, 1)
            left = atomic_load(pending)


def _run_part(table: int, step: int, frame: int, part: int, parts: int, workspace: int) -> None:
    total = words(step)[STEP_LENGTH]
    low = total // parts * part
    high = total if part + 1 == parts else low + total // parts
    for index in range(words(step)[STEP_COUNT]):
        task = words(table + words(step)[STEP_TASKS] + 8 * TASK_WORDS * index)
        size, length = task[TASK_SIZE], task[TASK_LENGTH]
        first, last, whole = low, high, length
        if length == 0:
            first, last, whole = part, part + 1, parts
        if last <= 0:
            break
        if first < whole:
            # Cuts in a long task fall on multiples of 64, which keeps whole vectors and cache lines together.
            grain = -64 if size >= 4096 else -1
            begin = 0 if first <= 0 else int(size * (first / whole)) & grain
            end = size if last >= whole else int(size * (last / whole)) & grain
            skips = words(table + task[TASK_SKIPS])
            for flag in range(task[TASK_SKIP_COUNT]):
                if load_byte(words(frame)[skips[2 * flag]] + skips[2 * flag + 1]):
                    end = begin
            if begin < end:
                if task[TASK_WEIGHT] and parts > 1:
                    weight = words(table + task[TASK_WEIGHT])
                    start = words(frame)[weight[0]] + weight[1]
                    touch(start + begin * weight[2], start + end * weight[2])
                arguments = table + task[TASK_ARGUMENTS]
                status, record = try_call(task[TASK_FUNCTION], arguments, frame, begin, end, size, workspace)
                if status and compare_and_swap(frame + 8 * FRAME_STATUS, 0, status):
                    words(frame)[FRAME_RECORD], words(frame)[FRAME_NAME] = record, task[TASK_NAME]
                elif status == OWN_ERROR:
                    free(record)
        low, high = low - length, high - length
