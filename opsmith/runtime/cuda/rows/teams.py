"""In a row kernel: the header of its table, and how teams of neighbouring threads find their rows and reduce them.

Every thread of a block takes the same turns, so that all can meet. One that has no row gets no columns.
Rows, units and columns are counted in 32 bits. Numba widens each result, and `int32` takes it back.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import TypeVar

from opsmith.runtime import gpu
from opsmith.runtime.compiler.intrinsics import Intrinsic, ir, types
from opsmith.runtime.compiler.narrow_indices import int32
from opsmith.runtime.cuda.failure import HEADER_WORDS, STATUS
from opsmith.runtime.cuda.memory import word
from opsmith.runtime.cuda.sweeps import is_skipped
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


def _unsigned_quotient(typing: object, a: types.Type, b: types.Type) -> tuple[object, Callable[..., ir.Value]]:
    return types.int32(types.int32, types.int32), lambda context, builder, _, values: builder.udiv(*values)


_quotient = Intrinsic(_unsigned_quotient, operator.floordiv)


def count(table: int, index: int) -> int:
    """A word of the table that fits in 32 bits."""
    number: int = int32(word(table, index))
    return number


def divide(a: int, b: int) -> tuple[int, int]:
    """`divmod`. Most of these need no division, which a GPU has no instruction for."""
    whole = a if b == 1 else int32(0) if a < b else _quotient(a, b)
    return whole, int32(a - whole * b)


def join(table: int) -> tuple[int, int, int]:
    """The size of this thread's team, the thread's rank in it, and the team's number in the grid."""
    size = int32(min(count(table, TEAM), gpu.thread_count()))
    own = gpu.block_index() * gpu.thread_count() + gpu.thread_index()
    return size, int32(gpu.thread_index() & (size - 1)), _quotient(own, size)


def unit_range(table: int, size: int) -> tuple[int, int]:
    """Where a team's units end, which may be past the last, and the step between them."""
    teams = _quotient(gpu.thread_count(), size)
    return int32((count(table, UNITS) + teams - 1) & -teams), int32(gpu.block_count() * teams)


def find_unit(table: int, unit: int) -> tuple[bool, int, int, int, int]:
    """Whether there is such a unit, its piece and its strip, its first row, and the row after its last."""
    has_unit, span, pieces = unit < count(table, UNITS), count(table, SPAN), count(table, PIECES)
    rest, strip = divide(unit if has_unit else int32(0), count(table, STRIPS))
    run, piece = divide(rest, pieces)
    height, spare = divide(span, pieces)  # so that no product is larger than the number of rows
    first = int32(run * span + piece * height + divide(int32(spare * piece), pieces)[0])
    end = int32(run * span + (piece + 1) * height + divide(int32(spare * (piece + 1)), pieces)[0])
    return has_unit, piece, strip, first, end if has_unit else first


def carries(table: int, turn: int) -> bool:
    return (turn + 1) % CARRY_ROWS == 0 or turn + 1 == count(table, HEIGHT)


def origin(table: int, place: int, piece: int, strip: int) -> int:
    """The address of a place's strip in the first row."""
    base: int = word(table, place + BASE)
    return base + piece * int(word(table, place + PER_PIECE)) + strip * int(word(table, place + PER_STRIP))


def temporary(table: int, place: int, team: int) -> int:
    """Each team has its own part of the workspace."""
    return int(word(table, WORKSPACE) + team * word(table, SCRATCH) + word(table, place + BASE))


def moved(address: int, steps: int, table: int, stride: int) -> int:
    return address + steps * int(word(table, stride))


def columns(table: int, length: int, strip: int, has_row: bool) -> int:
    """How many of them a pass covers in this strip."""
    width = word(table, WIDTH)
    covered: int = int32(min(word(table, LENGTHS + length) - strip * width, width) if has_row else 0)
    return covered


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

    def accumulate(total: float, taken: int, a: float, b: float, c: float, d: float) -> float:
        """A turn's `taken` values are combined in their own type, so that they are widened only once."""
        low = combine(a, b) if taken > 1 else a
        high = combine(c, d) if taken > 3 else c
        return combine(total, type(total)(combine(low, high) if taken > 2 else low))

    return accumulate


@functools.cache
def reducer(how: str) -> Callable[..., float]:
    combine = COMBINE[how]

    def in_warp(value: float, size: int) -> float:
        """Over each run of `size` lanes, or all 32."""
        own, reach = gpu.thread_index(), gpu.WARP >> 1
        while reach:
            if reach < size:
                value = combine(value, gpu.shuffle(value, own + reach))
            reach >>= 1
        total: float = gpu.shuffle(value, own & -size)
        return total

    def all_reduce(value: float, size: int) -> float:
        """The members' values combined, in each of them. A team within one warp needs no barrier."""
        value = in_warp(value, size)
        if size <= gpu.WARP:
            return value
        partial, own, warps = gpu.shared(_WARPS, value), gpu.thread_index(), int32(size // gpu.WARP)
        if own % gpu.WARP == 0:
            partial[own // gpu.WARP] = value
        gpu.syncthreads()
        value = partial[(own & -size) // gpu.WARP + (own & (warps - 1))]
        gpu.syncthreads()  # before the next call overwrites it
        return in_warp(value, warps)

    return all_reduce
