"""What differs when the suite runs with `--device gpu` or `--device emulator`."""

from __future__ import annotations

from typing import Any

import numpy as np

import opsmith
from opsmith.runtime.backend import get_backend
from opsmith.runtime.core.meta import Layout
from opsmith.runtime.cuda.device import is_simulated
from opsmith.runtime.cuda.sweeps import CHUNK
from opsmith.runtime.tensor import new_tensor
from tests.cuda.emulator import is_emulated

ON_GPU = opsmith.get_device() != "cpu"
ON_HARDWARE = ON_GPU and not (is_simulated() or is_emulated())
# Round a vector, a warp, a block of threads and a chunk, and then enough for several blocks of a sweep.
GPU_SIZES = (0, 1, 7, 8, 9, 33, 255, 256, 257, CHUNK + 5, 5 * CHUNK)


def shared(array: np.ndarray) -> Any:
    """A tensor with the array's strides: on its own memory, or on a GPU in a copy of all of that."""
    tensor = get_backend("cpu").from_host(array, share=True)
    if not ON_GPU:
        return tensor
    whole = _whole(array)
    copy, layout = get_backend("cuda").from_host(whole), tensor._layout
    address = copy._address + (tensor._address - whole.ctypes.data) * bool(array.size)
    return new_tensor(Layout.of(layout.shape, layout.dtype, layout.strides, "cuda"), copy._storage, address)


def write_back(tensor: Any, array: np.ndarray) -> None:
    """Bring what has been written anywhere in the memory of `shared(array)` into the array's own."""
    if ON_GPU:
        whole = _whole(array)
        layout = Layout.of(whole.shape, opsmith.uint8, None, "cuda")
        whole[...] = new_tensor(layout, tensor._storage, tensor._storage.address).numpy()


def _whole(array: np.ndarray) -> np.ndarray:
    while array.base is not None:
        array = array.base if isinstance(array.base, np.ndarray) else array.base.base
    return array.ravel("K").view(np.uint8)


def shares_memory(a: Any, b: Any) -> bool:
    return a._storage is b._storage if ON_GPU else np.shares_memory(np.asarray(a), np.asarray(b))


def synchronize() -> None:
    """Raise the error of a kernel that has failed."""
    if ON_GPU:
        get_backend("cuda").synchronize()
