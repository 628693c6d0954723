"""For kernels that give a thread to each element of a three-axis array."""

from __future__ import annotations

from opsmith.runtime import gpu


def blocks_for(count: int) -> int:
    """A grid for `count` turns, where the largest array would ask for more."""
    return max(-(-count // gpu.MAX_THREADS), 1)


def coordinates(flat: int, shape: tuple[int, int, int]) -> tuple[int, int, int]:
    line = flat // shape[2]
    plane = line // shape[1]
    return plane, line - plane * shape[1], flat - line * shape[2]
