"""Choosing how the tensors that gradients need are kept."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import TypeVar

from opsmith.runtime.autograd.node import packers
from opsmith.runtime.core.mode import casting, no_grad
from opsmith.runtime.tensor import Tensor

T = TypeVar("T")


@contextlib.contextmanager
def saved_tensors_hooks(pack_hook: Callable[[Tensor], T], unpack_hook: Callable[[T], Tensor]) -> Iterator[None]:
    """Eager ops in the block keep `pack_hook(tensor)` for each tensor that they save. `unpack_hook` undoes that."""

    def pack(tensor: Tensor) -> T:
        with no_grad(), casting(None):
            return pack_hook(tensor)

    thread = threading.get_ident()
    before, packers[thread] = packers.get(thread), (pack, unpack_hook)
    try:
        yield
    finally:
        if before is None:
            del packers[thread]
        else:
            packers[thread] = before
