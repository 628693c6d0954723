"""Numbered names for tensors, parameters and layers."""

from __future__ import annotations

import collections
import contextlib
import itertools
from collections.abc import Iterator


class _Generator:
    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix
        self.counters: dict[str, Iterator[int]] = collections.defaultdict(itertools.count)


_generators = [_Generator()]


def generate(key: str) -> str:
    """`key_0`, then `key_1`, and so on."""
    current = _generators[-1]
    return f"{current.prefix}{key}_{next(current.counters[key])}"


@contextlib.contextmanager
def guard(new_generator: str | None = None) -> Iterator[None]:
    """Number from zero inside the block, with `new_generator` as a prefix."""
    generator = _Generator(new_generator or "")
    _generators.append(generator)
    try:
        yield
    finally:
        _generators.remove(generator)
