"""Runs one call as a program."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from opsmith.runtime.ir import builder


@contextlib.contextmanager
def static_mode() -> Iterator[None]:
    builder.enable_static()
    try:
        yield
    finally:
        builder.disable_static()
