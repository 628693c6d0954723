"""Runs a lowering on NumPy arrays, with no generated code. `Context` is in opsmith/runtime/planning/context.py."""

import ctypes
import math
import mmap

import numpy as np

from opsmith.runtime import Context
from opsmith.runtime.backend import get_backend


def prepare(lower, *arrays):
    """A function that runs `lower(ctx, *buffers)` on the arrays' own memory, with their strides."""
    backend, context = get_backend("cpu"), Context()
    tensors = [backend.from_host(a, share=True) if isinstance(a, np.ndarray) else a for a in arrays]
    lower(context, *map(context.parameter, tensors))
    run = backend.prepare(context.finish([]))
    return lambda: run(*tensors)


def run(lower, *arrays):
    prepare(lower, *arrays)()


def before_a_guard_page(x):
    """A copy of `x` whose next byte can be neither read nor written."""
    length = math.ceil(x.nbytes / mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, length + mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + length), mmap.PAGESIZE, 0) == 0
    copy = np.ndarray(x.shape, x.dtype, memory, length - x.nbytes, x.strides)
    copy[...] = x
    return copy
