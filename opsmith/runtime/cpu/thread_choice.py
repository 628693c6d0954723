"""Lets a short plan of many steps find out whether the pool helps it.

Its steps hand their results from core to core. Where the cores share no cache, that can cost more than it saves, and on
a virtual machine they may share one now and not a second later. So such a plan times its runs, with the pool and alone.
Results are the same either way.
"""

from __future__ import annotations

from collections.abc import MutableSequence, Sequence

# The words of a choice. MODE is how the plan now runs, and RIVAL the time that the other way is expected to take.
MODE, RUNS, FASTEST, RIVAL, CHOICE_WORDS = range(5)
UNTIMED, POOLED, ALONE = range(3)
ROUND = 8  # runs, of which the fastest counts: the first few fetch data from the other cores, or wake them

_FEWEST_SHARED_STEPS = 5  # with fewer, most of the data comes from other plans, whose times are not seen
_MOST_WORK = 8_000_000


def first_choice(shared_steps: Sequence[int]) -> list[int]:
    """The words for a plan, given the work of each step that threads would share."""
    is_timed = len(shared_steps) >= _FEWEST_SHARED_STEPS and sum(shared_steps) <= _MOST_WORK
    return [POOLED if is_timed else UNTIMED] + [0] * (CHOICE_WORDS - 1)


def note_run(choice: MutableSequence[int], nanoseconds: int) -> None:
    """After each round, take the faster way. The other's time shrinks meanwhile, so that it is tried again."""
    if choice[RUNS] == 0 or nanoseconds < choice[FASTEST]:
        choice[FASTEST] = nanoseconds
    choice[RUNS] += 1
    if choice[RUNS] < ROUND:
        return
    choice[RUNS] = 0
    is_alone, time = choice[MODE] == ALONE, choice[FASTEST]
    if is_alone:
        time += time >> 4  # or a pool whose workers are still waking would never get its chance
    choice[RIVAL] -= choice[RIVAL] >> (6 if is_alone else 8)
    if choice[RIVAL] < time:
        choice[MODE], choice[RIVAL] = POOLED if is_alone else ALONE, time
