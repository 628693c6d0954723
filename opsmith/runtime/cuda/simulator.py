"""Devices whose memory is the host's: Numba's simulator, and one that only compiles."""

from __future__ import annotations

import contextlib
import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from opsmith.runtime.cuda.code import Binary, Source, binary
from opsmith.runtime.cuda.device import Block, Function, Gemm, NoGpuError, is_simulated, require_packages
from opsmith.runtime.cuda.memory import host_array
from opsmith.runtime.dtypes import DType

GRID = (2, 4)  # blocks and threads; each is a Python thread, and these few still have to share work and synchronise
_ALIGNMENT = 256


class _HostMemory:
    checks_bounds, runs_launches, as_cupy = False, True, None
    waits = launches = 0  # for tests
    _stream = 0

    def allocate(self, nbytes: int) -> Block:
        block = np.full(nbytes + _ALIGNMENT, 0xFF, np.uint8)  # NaN or -1, so that reading it shows
        return block, -(-block.ctypes.data // _ALIGNMENT) * _ALIGNMENT

    def upload(self, data: np.ndarray[Any, Any]) -> Block:
        block, address = self.allocate(data.nbytes)
        start = address - block.ctypes.data
        block[start : start + data.nbytes] = data.reshape(-1).view(np.uint8)
        return block, address

    def write(self, address: int, data: np.ndarray[Any, Any]) -> None:
        ctypes.memmove(address, data.ctypes.data, data.nbytes)

    def download(self, address: int, count: int, dtype: DType) -> np.ndarray[Any, Any]:
        self.waits += 1
        return host_array(address, count, dtype).copy()

    def host_word(self) -> np.ndarray[Any, Any]:
        return np.zeros(1, np.int64)

    def stream(self) -> int:
        return self._stream

    @contextlib.contextmanager
    def on_stream(self, handle: int) -> Any:
        before, self._stream = self._stream, handle
        try:
            yield
        finally:
            self._stream = before

    def order_streams(self, first: int, second: int) -> None:
        """Each launch has finished before the next is made."""


class Simulator(_HostMemory):
    @functools.lru_cache(maxsize=4096)  # noqa: B019 - a process has one device
    def load(self, source: Source) -> Function:
        from opsmith.runtime.cuda import toolkit

        function = source.build(toolkit.SIMULATED)

        def launch(blocks: int, table: int) -> None:
            self.launches += 1
            grid = map(min, (blocks, source.threads), GRID) if source.fits_any_grid else (blocks, source.threads)
            toolkit.simulate(function, *grid, table)  # type: ignore[call-arg]

        return launch

    def gemm(self, gemm: Gemm, a: int, b: int, c: int) -> None:
        """What cuBLAS documents, with its checks on the leading dimensions."""

        def matrices(at: int, address: int, rows: int, columns: int, dtype: DType, transposed: bool = False) -> Any:
            rows, columns = (columns, rows) if transposed else (rows, columns)
            lead, stride = gemm.leads[at], gemm.strides[at]
            if lead < max(rows, 1) or stride < 0 or max(lead, gemm.m, gemm.n, gemm.k, gemm.batch) >= 1 << 31:
                raise ValueError(f"cuBLAS would refuse operand {at} of {gemm}")
            memory = host_array(address, (gemm.batch - 1) * stride + (columns - 1) * lead + rows, dtype)
            steps = [step * dtype.itemsize for step in (stride, 1, lead)]
            found = np.ndarray((gemm.batch, rows, columns), dtype.numpy, memory.view(np.uint8), 0, steps)
            return found.swapaxes(1, 2) if transposed else found

        self.launches += 1
        wide = gemm.dtype.compute.numpy
        left = matrices(0, a, gemm.m, gemm.k, gemm.dtype, gemm.transposed[0]).astype(wide)
        right = matrices(1, b, gemm.k, gemm.n, gemm.dtype, gemm.transposed[1]).astype(wide)
        out = matrices(2, c, gemm.m, gemm.n, gemm.out_dtype)
        with np.errstate(all="ignore"):
            out[...] = left @ right + (out.astype(wide) if gemm.accumulate else 0)


class Offline(_HostMemory):
    """Builds each kernel that it is asked to load, for these architectures, and runs none."""

    runs_launches = False

    def __init__(self, architectures: Sequence[int]) -> None:
        require_packages(to_run=False)
        if is_simulated():
            raise NoGpuError("kernels cannot be compiled while NUMBA_ENABLE_CUDASIM is set")
        from opsmith.runtime.cuda import toolkit

        if odd := [arch for arch in architectures if arch not in toolkit.architectures()]:
            known = ", ".join(f"sm_{arch}" for arch in toolkit.architectures())
            raise NoGpuError(f"the CUDA compiler cannot build for sm_{odd[0]}; it knows {known}")
        self.architectures = architectures
        self.built: dict[Source, list[Binary]] = {}

    def load(self, source: Source) -> Function:
        if source not in self.built:
            self.built[source] = [binary(source, arch) for arch in self.architectures]
        return lambda blocks, table: None

    def allocate(self, nbytes: int) -> Block:
        """Small counts in place of junk, so that an op whose shape depends on data goes on to its later launches."""
        block, address = super().allocate(nbytes + 8)
        start = address - block.ctypes.data
        block[start : start + -(-nbytes // 8) * 8].view(np.int64)[...] = 1
        return block, address

    def gemm(self, gemm: Gemm, a: int, b: int, c: int) -> None:
        """cuBLAS needs no compiling."""
