"""Keeps CPython from mapping and unmapping memory for its frames while a compiler recurses."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def with_room_for_frames(function: Callable[[], T]) -> T:
    """`function()`, under a frame so large that CPython starts a chunk of 1 MiB for it, half of which stays free.

    A usual chunk has 16 KiB, and is unmapped when its first frame returns. Numba's loops cross the edge of one some
    20,000 times for a kernel that is compiled at an unlucky depth, which can double the time.
    """
    return function()


with_room_for_frames.__code__ = with_room_for_frames.__code__.replace(co_stacksize=1 << 16)
