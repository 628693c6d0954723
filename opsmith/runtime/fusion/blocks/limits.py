"""The sizes from which, and into which, a device's work is cut."""

from __future__ import annotations

from typing import NamedTuple

from opsmith.runtime.core.cores import second_level_cache_bytes


class Limits(NamedTuple):
    """All but `product_rows` are bytes of a region's largest intermediate."""

    worth_cutting: int  # a smaller one stays whole
    block: int  # what one thread works on, or 0 where a launch always takes the whole device
    largest_block: int
    chunk: range  # what all threads work on together
    product_rows: int  # fewer do not repay packing the other operand of a product


def limits(backend: str) -> Limits:
    if backend == "cuda":
        return Limits(64 << 20, 0, 0, range(16 << 20, 256 << 20), 128)
    cache = second_level_cache_bytes()
    return Limits(4 << 20, cache // 4, 8 << 20, range(4 << 20, 64 << 20), 96)
