"""How source is translated for the CPU."""

from __future__ import annotations

import functools

from opsmith.runtime.compiler.translate import Flavour
from opsmith.runtime.cpu import native
from opsmith.runtime.cpu.failure import fail


@functools.cache
def flavour() -> Flavour:
    from opsmith.runtime.cpu.vector_math import REPLACEMENTS

    return Flavour("cpu", native.jit, REPLACEMENTS, fail)
