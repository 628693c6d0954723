"""Streams of random numbers. Each number is a hash of a seed and a counter, and so is the same on every device."""

from __future__ import annotations

from typing import Any

import numpy as np

_STRIDE = 0x9E3779B97F4A7C15
BLOCK = 2048  # of normal samples that are paired up, or of flags that share a key


def mix(word: Any) -> Any:
    """The finaliser of SplitMix64 (Steele, Lea and Flood, 2014)."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


def stream_of(ticket: Any) -> Any:
    """Where the ticket's numbers start. Taken before a loop, it leaves the loop with nothing to load."""
    return mix(np.uint64(ticket[0])) + np.uint64(ticket[1] + 1) * np.uint64(_STRIDE)


def random_word(stream: Any, index: int) -> Any:
    return mix(stream + np.uint64(index) * np.uint64(_STRIDE))


def unit_interval(stream: Any, index: int) -> float:
    """The stream's `index`th number, in [0, 1)."""
    # Read as the fraction of a float in [1, 2), since AVX2 cannot convert 64-bit integers.
    bits: Any = np.uint64(random_word(stream, index) >> np.uint64(12) | np.uint64(0x3FF << 52))
    return bits.view(np.float64) - 1  # type: ignore[no-any-return]


def below(bound: Any, stream: Any, index: int) -> Any:
    """One of [0, bound), all equally likely: the few words that would favour the low ones are drawn again."""
    word = random_word(stream, index)
    while word < bound and word < (np.uint64(0) - bound) % bound:
        word = mix(word + np.uint64(1))
    return np.int64(word % bound)


def keyed_hash(key: Any, index: Any) -> Any:
    """Wellons's lowbias32, with half of the key mixed in before each round."""
    word = np.uint32(index * np.uint32(0x9E3779B9) + np.uint32(key))
    word = np.uint32((word ^ word >> np.uint32(16)) * np.uint32(0x7FEB352D) ^ key >> np.uint64(32))
    word = np.uint32((word ^ word >> np.uint32(15)) * np.uint32(0x846CA68B))
    return np.uint32(word ^ word >> np.uint32(16))
