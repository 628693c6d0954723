"""Calls SciPy's LAPACK on batches of matrices, in place and without the GIL.

`numpy.linalg` computes float32 in float64, and SciPy's Python wrappers take one matrix at a time. So the routines are
called by the addresses that SciPy publishes for Cython, from a native loop over the batch.
"""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from opsmith.kernels.meta import Array
from opsmith.runtime import Buffer, Context, DType
from opsmith.runtime.cpu.native_helpers import native_address
from opsmith.runtime.cpu.primitives import call_c, words

_PREFIXES = {"float32": "s", "float64": "d", "complex64": "c", "complex128": "z"}
_COMPLEX_NAMES = {"orgqr": "ungqr", "syevd": "heevd"}
_MOST_ARGUMENTS = 15
_ALIGNMENT = 64  # of work arrays: some BLAS kernels sum in an order that depends on it


@dataclass(frozen=True)
class Work:
    """A work array. Without a size, it stands for the array and its length, which the routine is asked for."""

    dtype: DType
    size: int | None = None


Argument = int | str | np.generic | Buffer | Work


def lapack(
    ctx: Context,
    name: str,
    *arguments: Argument,
    out: Sequence[Buffer],
    needs_finite: bool = False,
    on_gpu: Callable[..., object] | None = None,
) -> None:
    """Plan a routine, named without its dtype's letter, for each index of the buffers' first axis.

    A buffer of three axes holds column-major matrices, and stands for a matrix and its leading dimension. `out` lists
    those that are written. `on_gpu` gets all the buffers, in order, as CuPy arrays.
    """
    buffers = [x for x in arguments if isinstance(x, Buffer)]
    count, rows, columns = max((x.shape for x in buffers if x.ndim == 3), key=math.prod)
    if not count:
        return
    routine = _Routine(name, buffers[0].dtype, arguments)

    def on_host(*arrays: Array) -> None:
        if needs_finite:
            require_finite(arrays[0])
        routine.run(arrays)

    def with_cupy(*arrays: Array) -> None:
        assert on_gpu is not None
        on_gpu(*(x.swapaxes(1, 2) if x.ndim == 3 else x for x in arrays[: len(buffers)]))

    ctx.call_library(
        on_host,
        *map(_as_stored, buffers),
        out=[_as_stored(x) for x in out],
        on_gpu=with_cupy if on_gpu and all(x.size for x in buffers) else None,
        batched=True,
        work=count * (rows * columns * min(buffers[0].shape[1:]) + 1000) // 10,
    )


def require_finite(x: Array) -> None:
    """Iterative routines may never end on anything else."""
    if not np.isfinite(x).all():
        raise np.linalg.LinAlgError("the input holds a NaN or an infinity")


def _as_stored(x: Buffer) -> Buffer:
    return x.swapaxes(1, 2) if x.ndim == 3 else x


class _Routine:
    """A routine with its sizes and flags. Fortran takes every argument by its address."""

    def __init__(self, name: str, dtype: DType, arguments: Sequence[Argument]) -> None:
        name = _COMPLEX_NAMES.get(name, name) if dtype.is_complex else name
        self._address = _address_of(_PREFIXES[dtype] + name)
        self._loop = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)(native_address(_call_for_each, for_c=True))
        self._constants: list[Array] = []
        self._table: list[int] = []
        self._batched: list[int] = []  # positions in the table
        self._work: dict[int, tuple[DType, Array]] = {}  # with its length
        for argument in arguments:
            self._add(argument)
        if any(length < 0 for _, length in self._work.values()):
            self._ask_for_lengths()

    def _add(self, argument: Argument) -> None:
        if isinstance(argument, Buffer):
            self._batched.append(len(self._table))
            self._table.append(0)
            if argument.ndim == 3:
                self._add(max(argument.shape[1], 1))
        elif isinstance(argument, Work):
            length = _fortran(-1 if argument.size is None else max(argument.size, 1))
            self._work[len(self._table)] = argument.dtype, length
            self._table += [0, length.ctypes.data] if argument.size is None else [0]
        else:
            self._constants.append(_fortran(argument))
            self._table.append(self._constants[-1].ctypes.data)

    def _ask_for_lengths(self) -> None:
        """Given a length of -1, a routine only writes the best one into the work array, and 0 into `info`."""
        answers = {at: np.zeros(1, dtype.numpy) for at, (dtype, _) in self._work.items()}
        answers |= {at: np.zeros(2, np.float64) for at in self._batched}
        self._call({at: answer.ctypes.data for at, answer in answers.items()}, {}, 1)
        for at, (_, length) in self._work.items():
            if length < 0:
                length[...] = _fortran(int(float(answers[at][0].real) * (1 + 2**-22)) + 1)  # float32 may round it down

    def run(self, arrays: Sequence[Array]) -> None:
        given = dict(zip(self._batched, arrays, strict=False))
        work = {at: np.empty(int(n) * dtype.itemsize + _ALIGNMENT, np.uint8) for at, (dtype, n) in self._work.items()}
        addresses = {at: array.ctypes.data for at, array in given.items()}
        addresses |= {at: -(-array.ctypes.data // _ALIGNMENT) * _ALIGNMENT for at, array in work.items()}
        self._call(addresses, {at: array.strides[0] for at, array in given.items()}, len(arrays[0]))

    def _call(self, addresses: dict[int, int], steps: dict[int, int], count: int) -> None:
        table = (ctypes.c_int64 * (2 * _MOST_ARGUMENTS))(*self._table)
        for at, address in addresses.items():
            table[at], table[_MOST_ARGUMENTS + at] = address, steps.get(at, 0)
        self._loop(self._address, count, ctypes.addressof(table))


def _fortran(value: int | str | np.generic) -> Array:
    if isinstance(value, int) and value >= 1 << 31:
        raise ValueError(f"the matrices are too large for LAPACK, whose sizes have 32 bits, and one would be {value}")
    return np.array(value, "S1" if isinstance(value, str) else np.int32 if isinstance(value, int) else None)


def _call_for_each(function: int, count: int, table: int) -> None:
    """The table holds the arguments and then their steps. C lets a function be passed more than it takes."""
    a = words(table)
    for _ in range(count):
        call_c(function, a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12], a[13], a[14])
        for at in range(_MOST_ARGUMENTS):
            a[at] += a[_MOST_ARGUMENTS + at]


@functools.cache
def _address_of(name: str) -> int:
    from scipy.linalg import cython_blas, cython_lapack

    capsule = (cython_lapack.__pyx_capi__ | cython_blas.__pyx_capi__)[name]
    signature = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    if b"int *" not in signature:
        raise RuntimeError(f"this build of SciPy does not have 32-bit integers in LAPACK's {name}")
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return int(pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature))
