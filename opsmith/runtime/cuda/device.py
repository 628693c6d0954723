"""The little that the back end needs of a GPU, and what says whether there can be one."""

from __future__ import annotations

import contextlib
import importlib.util
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from opsmith.runtime.dtypes import DType

if TYPE_CHECKING:
    from opsmith.runtime.cuda.code import Source

Block = tuple[Any, int]  # what keeps some device memory alive, and its address
Function = Callable[[int, int], None]  # launches a kernel, given the number of blocks and its table's address
_INSTALL = "install the `cuda` extra with `pip install '.[cuda]'` in opsmith's source folder"


class Gemm(NamedTuple):
    """A batch of column-major products `c = a @ b`, in cuBLAS's terms. Leads and strides count elements."""

    transposed: tuple[bool, bool]
    m: int
    n: int
    k: int
    batch: int
    leads: tuple[int, int, int]
    strides: tuple[int, int, int]
    dtype: DType
    out_dtype: DType
    accumulate: bool


class Device(Protocol):
    """Everything is queued on the current stream. Only `download` waits."""

    checks_bounds: bool  # whether a kernel that strays from an allocation is stopped
    runs_launches: bool  # one that only compiles does not

    @property
    def as_cupy(self) -> Callable[[int, tuple[int, ...], DType], object] | None:
        """Makes a CuPy array of the contiguous memory at an address, if the device is one of CuPy's."""

    def allocate(self, nbytes: int) -> Block: ...

    def upload(self, data: np.ndarray[Any, Any]) -> Block:
        """A copy of a contiguous array, which the caller may change at once."""

    def write(self, address: int, data: np.ndarray[Any, Any]) -> None:
        """Like `upload`, into memory that exists."""

    def download(self, address: int, count: int, dtype: DType) -> np.ndarray[Any, Any]: ...

    def host_word(self) -> np.ndarray[Any, Any]:
        """One int64 in the host's memory, which kernels can write at the same address."""

    def load(self, source: Source) -> Function: ...

    def gemm(self, gemm: Gemm, a: int, b: int, c: int) -> None: ...

    def stream(self) -> int:
        """The handle of the current stream."""

    def on_stream(self, handle: int) -> contextlib.AbstractContextManager[object]:
        """Make another library's stream the current one."""

    def order_streams(self, first: int, second: int) -> None:
        """Have what is queued on `second` from now on wait for what is queued on `first` so far."""


class NoGpuError(RuntimeError):
    """A GPU was asked for, and the message says what is missing."""


def is_simulated() -> bool:
    return os.environ.get("NUMBA_ENABLE_CUDASIM", "0") not in ("", "0")


def missing_packages(*, to_run: bool = True) -> list[str]:
    """It imports none of them."""
    wanted = {"numba_cuda": "numba-cuda"} | ({"cupy": "CuPy"} if to_run else {})
    return [name for module, name in wanted.items() if importlib.util.find_spec(module) is None]


def require_packages(*, to_run: bool) -> None:
    if missing := missing_packages(to_run=to_run):
        raise NoGpuError(f"the GPU back end needs {' and '.join(missing)}; {_INSTALL}")
