"""Teams: the threads of a block that share one line of an array of [outer, length, inner].

A long line gets a whole block, and short ones share it. Neighbouring threads read neighbouring elements: they are in
one team where `inner` is 1, and in neighbouring teams otherwise.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from opsmith.runtime import gpu

SHARE = 8  # elements for each thread, below which a team does not grow
DEPTH = 32  # elements for each thread, below which a line is not cut into pieces
BLOCKS = 1024  # enough to fill a device

Team = tuple[int, int, int, int]  # its size, its members' distance in the block, this thread's rank, and its number


class Shape(NamedTuple):
    """How a launch shares out its lines."""

    size: int  # of a team
    blocks: int  # for each piece
    pieces: int  # into which each line must be cut to fill the device

    @property
    def has_too_few_blocks(self) -> bool:
        """Whether the lines are so few and so long that more launches cost less than a team for each whole line."""
        return self.pieces >= 8


def arrange(outer: int, length: int, inner: int = 1) -> Shape:
    size = min(_power_of_two(-(-length // SHARE)), gpu.MAX_THREADS // min(_power_of_two(inner), gpu.WARP))
    blocks = max(-(-outer * inner * size // gpu.MAX_THREADS), 1)
    return Shape(size, blocks, max(min(BLOCKS // blocks, length // (size * DEPTH)), 1))


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def join(size: int, inner: int) -> Team:
    """In a kernel, like all that follows: this thread's team."""
    size, own = min(size, gpu.thread_count()), gpu.thread_index()
    if inner == 1:
        return size, 1, own % size, own // size
    teams = gpu.thread_count() // size
    return size, teams, own // teams, own % teams


def tasks(team: Team, count: int) -> range:
    """The team's share of `range(count)`. It may run past the end, so that the whole block takes the same turns."""
    size, _, _, number = team
    teams = gpu.thread_count() // size
    return range(gpu.block_index() * teams + number, (count + teams - 1) // teams * teams, gpu.block_count() * teams)


def share(team: Team, begin: int, end: int) -> range:
    """This thread's share of `range(begin, end)`."""
    return range(begin + team[2], end, team[0])


def flat_indices(team: Team, line: int, shape: tuple[int, int, int]) -> range:
    """The flat indices of this thread's share of a line, and none for a line past the end."""
    outer, length, inner = shape
    plane = line // inner
    first = min(plane, outer - 1) * length * inner + (line - plane * inner)  # further on, it could overflow 32 bits
    return range(first + team[2] * inner, first + length * inner if plane < outer else 0, team[0] * inner)


def leads(team: Team) -> bool:
    return team[2] == 0


def combine(how: str, a: Any, b: Any) -> Any:
    """A NaN wins "max" and "min". "peak" is a maximum that passes over one in `b`."""
    if how == "sum":
        return a + b
    if how == "prod":
        return a * b
    if how == "peak":
        return b if b > a else a
    if how == "max":
        return b if b > a or b != b else a
    return b if b < a or b != b else a


def all_reduce(how: str, team: Team, value: Any) -> Any:
    """The members' values combined, in each of them. Every thread of the block must call it.

    The members within a warp use shuffles. Only a team that spans several warps needs shared memory and barriers.
    """
    size, gap, rank, _ = team
    if size == 1:
        return value
    own, in_warp = gpu.thread_index(), min(size, max(gpu.WARP // gap, 1))
    reach = in_warp >> 1
    while reach:  # the first member in each warp ends with that warp's result
        value = type(value)(combine(how, value, gpu.shuffle(value, own + reach * gap)))
        reach >>= 1
    leader = own - rank * gap
    if in_warp == size:
        return gpu.shuffle(value, leader)
    partial = gpu.shared(gpu.MAX_THREADS, value)
    partial[own] = value
    gpu.syncthreads()
    total, member = partial[leader], in_warp
    while member < size:
        total = type(total)(combine(how, total, partial[leader + member * gap]))
        member += in_warp
    gpu.syncthreads()  # before the next call overwrites it
    return total


def compensated_add(running: tuple[Any, Any], value: Any) -> tuple[Any, Any]:
    """One more term for a running sum, which is a total and what rounding has dropped from it."""
    total, dropped = running
    later = total + value
    taken = later - total
    return later, dropped + ((total - (later - taken)) + (value - taken))


def total_of(team: Team, running: tuple[Any, Any]) -> Any:
    """The sum of the members' running sums. Every thread of the block must call it."""
    total, dropped = running
    return all_reduce("sum", team, total + dropped if math.isfinite(dropped) else total)
