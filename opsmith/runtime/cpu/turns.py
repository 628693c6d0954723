"""Runs the turns of a Loop. To the runner a loop is one more task, whose arguments hold the table of its body.

Each worker has a piece of the loop's memory: a line for handing out turns, a frame of its own, and its scratch.
"""

from __future__ import annotations

from opsmith.runtime.cpu.failure import OWN_ERROR
from opsmith.runtime.cpu.primitives import atomic_add, atomic_load, atomic_swap, compare_and_swap, free, words
from opsmith.runtime.cpu.runner import (
    FRAME_NAME,
    FRAME_POOL,
    FRAME_RECORD,
    FRAME_SLOTS,
    FRAME_SPIN_NS,
    FRAME_STATUS,
    FRAME_THREADS,
    LINE,
    PARALLEL_WORK,
    STEP_WORDS,
    run_step,
)

# MEMORY, START and STOP are references, of two words each. BODY and SCRATCH count bytes, from the arguments and from
# a worker's piece. The bindings follow this header, those that move first.
MEMORY, START, STOP = 0, 2, 4
COUNT, WORKERS, PIECE_BYTES, SCRATCH, BODY, BINDINGS, MOVING, HEADER_WORDS = range(6, 14)
BINDING_SLOT, BINDING_OFFSET, BINDING_STRIDE, BINDING_TABLE, BINDING_WORDS = range(5)
NEXT, END, CLAIMED = range(3)  # of a worker's line
FRAME_SCRATCH, FIRST_BINDING = FRAME_SLOTS, FRAME_SLOTS + 1


def run_in_order(arguments: int, frame: int, begin: int, end: int, total: int, workspace: int) -> None:
    """Run every turn on this thread, which shares out the large steps if it has the pool."""
    inner = _new_frame(arguments, frame, _value(arguments, MEMORY, frame))
    for word in (FRAME_POOL, FRAME_THREADS, FRAME_SPIN_NS):
        words(inner)[word] = words(frame)[word]
    start, stop = _span(arguments, frame)
    for turn in range(start, stop):
        if not _run_turn(arguments, frame, inner, turn, workspace):
            return


def deal_turns(arguments: int, frame: int, begin: int, end: int, total: int, workspace: int) -> None:
    """Give each worker an equal run of turns. This is the step before `run_shared`."""
    memory, workers = _value(arguments, MEMORY, frame), words(arguments)[WORKERS]
    start, stop = _span(arguments, frame)
    for worker in range(workers):
        line = words(memory + worker * words(arguments)[PIECE_BYTES])
        line[NEXT] = start + (stop - start) * worker // workers
        line[END] = start + (stop - start) * (worker + 1) // workers
        line[CLAIMED] = 0


def run_shared(arguments: int, frame: int, begin: int, end: int, total: int, workspace: int) -> None:
    """Become a worker, run its turns, and then any that the others have not begun.

    A worker goes on until no turn is left, so a call that finds them all claimed has nothing to do.
    """
    memory, workers, size = _value(arguments, MEMORY, frame), words(arguments)[WORKERS], words(arguments)[PIECE_BYTES]
    worker, tried = (begin + end) * workers // (2 * total), 0
    while atomic_swap(memory + worker * size + 8 * CLAIMED, 1):
        worker, tried = (worker + 1) % workers, tried + 1
        if tried == workers:
            return
    inner = _new_frame(arguments, frame, memory + worker * size)
    for other in range(workers):
        line = memory + (worker + other) % workers * size
        turn = atomic_add(line + 8 * NEXT, 1)
        while turn < words(line)[END]:
            if atomic_load(frame + 8 * FRAME_STATUS) or not _run_turn(arguments, frame, inner, turn, workspace):
                return
            turn = atomic_add(line + 8 * NEXT, 1)


def _value(arguments: int, word: int, frame: int) -> int:
    value: int = words(frame)[words(arguments)[word]] + words(arguments)[word + 1]
    return value


def _span(arguments: int, frame: int) -> tuple[int, int]:
    start = max(_value(arguments, START, frame), 0)
    return start, max(min(_value(arguments, STOP, frame), words(arguments)[COUNT]), start)


def _new_frame(arguments: int, frame: int, piece: int) -> int:
    inner = piece + LINE
    for word in range(FRAME_SLOTS):
        words(inner)[word] = 0
    words(inner)[FRAME_THREADS], words(inner)[FRAME_SCRATCH] = 1, piece + words(arguments)[SCRATCH]
    for index in range(words(arguments)[MOVING], words(arguments)[BINDINGS]):
        words(inner)[FIRST_BINDING + index] = _value(arguments, HEADER_WORDS + index * BINDING_WORDS, frame)
    return inner


def _run_turn(arguments: int, frame: int, inner: int, turn: int, workspace: int) -> bool:
    """Whether the turn went well. If not, its error is passed on to `frame`."""
    for index in range(words(arguments)[MOVING]):
        word = HEADER_WORDS + index * BINDING_WORDS
        value = _value(arguments, word, frame) + turn * words(arguments)[word + BINDING_STRIDE]
        picks = words(arguments)[word + BINDING_TABLE]
        if picks:
            value += words(arguments + picks)[turn]
        words(inner)[FIRST_BINDING + index] = value
    body = arguments + words(arguments)[BODY]
    for index in range(words(body)[0]):
        run_step(body, body + 8 * (1 + index * STEP_WORDS), inner, workspace, PARALLEL_WORK)
        status = words(inner)[FRAME_STATUS]
        if status:
            if compare_and_swap(frame + 8 * FRAME_STATUS, 0, status):
                words(frame)[FRAME_RECORD] = words(inner)[FRAME_RECORD]
                words(frame)[FRAME_NAME] = words(inner)[FRAME_NAME]
            elif status == OWN_ERROR:
                free(words(inner)[FRAME_RECORD])
            return False
    return True
