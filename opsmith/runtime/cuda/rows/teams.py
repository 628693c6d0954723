"""In a row kernel: the header of its table, and how teams of neighbouring threads find their rows and reduce them.

Every thread of a block takes the same turns, so that all can meet. One that has no row gets no columns.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeVar

from opsmith.runtime import gpu
from opsmith.runtime.compiler.narrow_indices import int32
from opsmith.runtime.cuda.failure import HEADER_WORDS, STATUS
from opsmith.runtime.cuda.memory import word
from opsmith.runtime.cuda.sweeps import is_skipped, quotient
from opsmith.runtime.plans.schedule import CARRY_ROWS

COLUMNS = 4  # that a thread takes at a time: 128 bits of float32
SKIP_COUNT, SKIPS_AT, TEAM, UNITS, SPAN, PIECES, STRIPS, WIDTH, HEIGHT, WORKSPACE, SCRATCH, LENGTHS = range(
    HEADER_WORDS, HEADER_WORDS + 12
)
BASE, PER_PIECE, PER_STRIP, STEP, PLACE_WORDS = range(5)  # a place's address, and its strides in bytes
_WARPS = gpu.MAX_THREADS // gpu.WARP

N = TypeVar("N", int, float)


def is_halted(table: int) -> bool:
    return word(word(table, STATUS), 0) != 0 or is_skipped(table, word(table, SKIP_COUNT), word(table, SKIPS_AT))


def join(table: int) -> tuple[int, int, int]:
    """The size of this thread's team, the thread's rank in it, and the team's number in the grid."""
    size = min(word(table, TEAM), gpu.thread_count())
    own = gpu.block_index() * gpu.thread_count() + gpu.thread_index()
    return int32(size), int32(own & (size - 1)), quotient(own, size)


def units(table: int, size: int, team: int) -> range:
    """It may run past the last unit."""
    teams = quotient(gpu.thread_count(), size)
    return range(team, (word(table, UNITS) + teams - 1) & -teams, gpu.block_count() * teams)


def divide(a: int, b: int) -> tuple[int, int]:
    """`divmod`. Most of these need no division, which a GPU has no instruction for."""
    whole = a if b == 1 else 0 if a < b else quotient(a, b)
    return whole, a - whole * b


def find_unit(table: int, unit: int) -> tuple[bool, int, int, int, int]:
    """Whether there is such a unit, its piece and its strip, its first row, and the row after its last."""
    if unit >= word(table, UNITS):
        return False, 0, 0, 0, 0
    span, pieces = word(table, SPAN), word(table, PIECES)
    rest, strip = divide(unit, word(table, STRIPS))
    run, piece = divide(rest, pieces)
    first, end = divide(span * piece, pieces)[0], divide(span * (piece + 1), pieces)[0]
    return True, piece, strip, run * span + first, run * span + end


def carries(table: int, turn: int) -> bool:
    return (turn + 1) % CARRY_ROWS == 0 or turn + 1 == word(table, HEIGHT)


def origin(table: int, place: int, piece: int, strip: int) -> int:
    """The address of a place's strip in the first row."""
    base: int = word(table, place + BASE)
    return base + piece * int(word(table, place + PER_PIECE)) + strip * int(word(table, place + PER_STRIP))


def temporary(table: int, place: int, team: int) -> int:
    """Each team has its own part of the workspace."""
    return int(word(table, WORKSPACE) + team * word(table, SCRATCH) + word(table, place + BASE))


def moved(address: int, count: int, table: int, stride: int) -> int:
    return address + count * int(word(table, stride))


def columns(table: int, length: int, strip: int, has_row: bool) -> int:
    """How many of them a pass covers in this strip."""
    width = word(table, WIDTH)
    count: int = int32(min(word(table, LENGTHS + length) - strip * width, width) if has_row else 0)
    return count


def next_column(column: int, threads: int) -> int:
    later: int = int32(column + threads * COLUMNS)
    return later


def _sum(a: N, b: N) -> N:
    return a + b


def _prod(a: N, b: N) -> N:
    return a * b


def _max(a: N, b: N) -> N:
    return b if b > a or b != b else a


def _min(a: N, b: N) -> N:
    return b if b < a or b != b else a


COMBINE: dict[str, Callable[[float, float], float]] = {"sum": _sum, "prod": _prod, "max": _max, "min": _min}


@functools.cache
def accumulator(how: str) -> Callable[..., float]:
    combine = COMBINE[how]

    def accumulate(total: float, count: int, a: float, b: float, c: float, d: float) -> float:
        """A turn's `count` values are combined in their own type, so that they are widened only once."""
        low = combine(a, b) if count > 1 else a
        high = combine(c, d) if count > 3 else c
        return combine(total, type(total)(combine(low, high) if count > 2 else low))

    return accumulate


@functools.cache
def reducer(how: str) -> Callable[..., float]:
    combine = COMBINE[how]

    def all_reduce(value: float, size: int, rank: int) -> float:
        """The members' values combined, in each of them. A team within one warp needs no barrier."""
        own, reach = gpu.thread_index(), min(size, gpu.WARP) >> 1
        while reach:
            value = combine(value, gpu.shuffle(value, own + reach))
            reach >>= 1
        if size <= gpu.WARP:
            value = gpu.shuffle(value, own - rank)
            return value
        partial, warp = gpu.shared(_WARPS, value), (own - rank) // gpu.WARP
        if own % gpu.WARP == 0:
            partial[own // gpu.WARP] = value
        gpu.syncthreads()
        value = partial[warp]
        for other in range(warp + 1, warp + size // gpu.WARP):
            value = combine(value, partial[other])
        gpu.syncthreads()  # before the next call overwrites it
        return value

    return all_reduce
