"""What a `@kernel(backend="cuda")` calls to find its share of the work, and to cooperate within a block.

Kernels written with these and `prange` are right for any number of blocks and of threads, which lets
the simulator run them on a small grid. Importing this module loads no CUDA package.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from opsmith.runtime.compiler.gpu_intrinsics import (
    MAX_THREADS,
    WARP,
    atomic_add,
    atomic_max,
    block_count,
    block_index,
    shared,
    shuffle,
    syncthreads,
    thread_count,
    thread_index,
)
from opsmith.runtime.compiler.intrinsics import Intrinsic, types

__all__ = [
    "MAX_THREADS",
    "WARP",
    "atomic_add",
    "atomic_max",
    "block_count",
    "block_index",
    "block_max",
    "block_min",
    "block_prod",
    "block_scan",
    "block_sum",
    "blocks",
    "shared",
    "shuffle",
    "syncthreads",
    "thread_count",
    "thread_index",
    "threads",
]
_MOST_WARPS = 32  # in the largest block that a kernel's mark can ask for


def blocks(count: int) -> range:
    """This block's share of `range(count)`. Its threads all take the same turns, so they may synchronise."""
    return range(block_index(), count, block_count())


def threads(count: int) -> range:
    """This thread's share of `range(count)`, among the threads of its block."""
    return range(thread_index(), count, thread_count())


def _typed_term(typing: object, value: types.Type) -> tuple[object, Callable[..., object]]:
    """`_term(value)`: a bool or a short integer as int64, in which a sum has room, and any other number as it is."""
    kind = types.unliteral(value)
    if isinstance(kind, types.Boolean) or (isinstance(kind, types.Integer) and kind.bitwidth < 64):
        kind = types.int64
    return kind(kind), lambda context, builder, signature, values: values[0]


_term = Intrinsic(_typed_term, lambda value: np.int64(value) if np.can_cast(type(value), np.int64) else value)


def _combine(how: int, a: Any, b: Any) -> Any:
    if how == 0:
        return a + b
    if how == 1:
        return a * b
    is_first = a > b if how == 2 else a < b
    return a if is_first or a != a else b


def _reduce(how: int, value: Any) -> Any:
    """Each warp reduces its own values by shuffles, and then every thread combines the warps' results in order."""
    partial, own = shared(_MOST_WARPS, value), thread_index()
    lane, reach = own & (WARP - 1), WARP >> 1
    while reach:
        other = shuffle(value, lane + reach)
        if lane < reach and own + reach < thread_count():
            value = type(value)(_combine(how, value, other))
        reach >>= 1
    if lane == 0:
        partial[own // WARP] = value
    syncthreads()
    total = partial[0]
    for warp in range(1, (thread_count() + WARP - 1) // WARP):
        total = type(total)(_combine(how, total, partial[warp]))
    syncthreads()  # before the next call overwrites it
    return total


def block_sum(value: Any) -> Any:
    """The sum over the block's threads, in each of them. Like the others below, every thread must call it."""
    return _reduce(0, _term(value))


def block_prod(value: Any) -> Any:
    return _reduce(1, _term(value))


def block_max(value: Any) -> Any:
    """A NaN wins."""
    return _reduce(2, value)


def block_min(value: Any) -> Any:
    """A NaN wins."""
    return _reduce(3, value)


def block_scan(value: Any) -> tuple[Any, Any]:
    """The sum over this thread and those before it, and the sum over the whole block."""
    return _scan(_term(value))


def _scan(value: Any) -> tuple[Any, Any]:
    partial, own = shared(_MOST_WARPS, value), thread_index()
    lane, reach = own & (WARP - 1), 1
    while reach < WARP:
        earlier = shuffle(value, lane - reach)
        if lane >= reach:
            value = type(value)(earlier + value)
        reach <<= 1
    if lane == WARP - 1 or own == thread_count() - 1:
        partial[own // WARP] = value
    syncthreads()
    total = partial[0]
    for warp in range(1, (thread_count() + WARP - 1) // WARP):
        if warp == own // WARP:
            value = type(value)(total + value)
        total = type(total)(total + partial[warp])
    syncthreads()  # before the next call overwrites it
    return value, total
