"""A real GPU, through CuPy: its memory pool, its streams, its module loader and cuBLAS.

The simulator cannot run this module, so it holds no logic that could live elsewhere.
"""

from __future__ import annotations

import contextlib
import functools
import math
from typing import Any

import cupy
import numpy as np
from cupy.cuda import runtime

from opsmith.runtime.cuda.code import Source, binary
from opsmith.runtime.cuda.device import Block, Function, Gemm, NoGpuError
from opsmith.runtime.dtypes import DType

_DATA_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 14}  # cudaDataType
_COMPUTE_TYPES = {"float32": 68, "float64": 70}  # cublasComputeType_t; neither allows TF32
_DEFAULT_ALGORITHM = -1
_FULL_PRECISION_SUMS = 16  # CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION, on top of the default mode
_OLDEST = 75


class _ForeignStream:
    def __init__(self, handle: int) -> None:
        self._handle = handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._handle


class Hardware:
    checks_bounds, runs_launches = False, True

    def __init__(self) -> None:
        try:
            self.arch = int(cupy.cuda.Device(0).compute_capability)
        except runtime.CUDARuntimeError as error:
            raise NoGpuError(f"there is no usable NVIDIA GPU, or no driver for CUDA 13 ({error})") from None
        if self.arch < _OLDEST:
            raise NoGpuError(f"the GPU is sm_{self.arch}, and opsmith needs sm_{_OLDEST} or later")

    def allocate(self, nbytes: int) -> Block:
        memory = cupy.cuda.alloc(max(nbytes, 1))  # its OutOfMemoryError is a MemoryError
        return memory, memory.ptr

    def upload(self, data: np.ndarray[Any, Any]) -> Block:
        if not data.nbytes:
            return self.allocate(0)
        if cupy.cuda.pinned_memory.is_memory_pinned(data.ctypes.data):
            data = data.copy()  # CuPy would read it in place, later
        copy = cupy.asarray(data.reshape(-1).view(np.uint8))  # through a pool of pinned memory, without waiting
        return copy, copy.data.ptr

    def write(self, address: int, data: np.ndarray[Any, Any]) -> None:
        stream = cupy.cuda.get_current_stream()
        runtime.memcpyAsync(address, data.ctypes.data, data.nbytes, runtime.memcpyHostToDevice, stream.ptr)
        stream.synchronize()  # the caller may free `data` at once

    def as_cupy(self, address: int, shape: tuple[int, ...], dtype: DType) -> object:
        memory = cupy.cuda.UnownedMemory(address, math.prod(shape) * dtype.itemsize, None, device_id=0)
        return cupy.ndarray(shape, dtype.numpy, cupy.cuda.MemoryPointer(memory, 0))

    def download(self, address: int, count: int, dtype: DType) -> np.ndarray[Any, Any]:
        array, stream = np.empty(count, dtype.numpy), cupy.cuda.get_current_stream()
        if count:
            runtime.memcpyAsync(array.ctypes.data, address, array.nbytes, runtime.memcpyDeviceToHost, stream.ptr)
        stream.synchronize()
        return array

    def host_word(self) -> np.ndarray[Any, Any]:
        return np.frombuffer(cupy.cuda.alloc_pinned_memory(8), np.int64, 1)  # unified addressing maps pinned memory

    @functools.cache  # noqa: B019 - a process has one device, and a module must outlive its launches
    def load(self, source: Source) -> Function:
        code, module = binary(source, self.arch), cupy.cuda.function.Module()
        module.load(code.cubin)
        function, threads = module.get_function(code.name), (source.threads,)
        return lambda blocks, table: function((blocks,), threads, (np.int64(table),))

    def gemm(self, gemm: Gemm, a: int, b: int, c: int) -> None:
        from cupy.cuda import cublas  # loading it takes a while

        factors, kind = np.array([1, gemm.accumulate], gemm.dtype.compute.numpy), _DATA_TYPES[gemm.dtype]
        handle = cupy.cuda.device.get_cublas_handle()
        mode = cublas.getMathMode(handle)  # the handle is CuPy's, whose own products keep their mode
        cublas.setMathMode(handle, _FULL_PRECISION_SUMS)
        try:
            cublas.gemmStridedBatchedEx(
                handle, *map(int, gemm.transposed), gemm.m, gemm.n, gemm.k,
                factors.ctypes.data,
                a, kind, gemm.leads[0], gemm.strides[0],
                b, kind, gemm.leads[1], gemm.strides[1],
                factors.ctypes.data + factors.itemsize,
                c, _DATA_TYPES[gemm.out_dtype], gemm.leads[2], gemm.strides[2],
                gemm.batch, _COMPUTE_TYPES[gemm.dtype.compute], _DEFAULT_ALGORITHM,
            )  # fmt: skip
        finally:
            cublas.setMathMode(handle, mode)

    def stream(self) -> int:
        return int(cupy.cuda.get_current_stream().ptr)

    def on_stream(self, handle: int) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext() if handle == self.stream() else _stream(handle)

    def order_streams(self, first: int, second: int) -> None:
        if first != second:
            _stream(second).wait_event(_stream(first).record())


@functools.lru_cache(maxsize=64)
def _stream(handle: int) -> Any:
    return cupy.cuda.Stream.from_external(_ForeignStream(handle)) if handle else cupy.cuda.Stream.null
