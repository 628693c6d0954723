"""Runs a lowering on NumPy arrays, with no generated code. `Context` is in opsmith/runtime/context.py."""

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
