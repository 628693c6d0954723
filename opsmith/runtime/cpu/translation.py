"""How source is translated for the CPU."""

from __future__ import annotations

import functools

from opsmith.runtime import gpu
from opsmith.runtime.compiler.translate import Flavour
from opsmith.runtime.cpu import atomics, native
from opsmith.runtime.cpu.failure import fail


@functools.cache
def flavour() -> Flavour:
    from opsmith.runtime.cpu.vector_math import REPLACEMENTS

    of_gpus = {id(value): getattr(atomics, name, None) for name in gpu.__all__ if callable(value := getattr(gpu, name))}
    return Flavour("cpu", native.jit, REPLACEMENTS, fail, of_gpus=of_gpus)
