"""What surrounds a call of NumPy or SciPy in a plan: one BLAS thread, no warnings, and errors that name the op."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from opsmith.runtime.core.errors import name_op


class _Blas(NamedTuple):
    get_threads: Callable[[], int]
    set_threads: Callable[[int], object]
    is_per_thread: bool  # or else its setting is the whole process's


def _loaded_libraries() -> list[_Blas]:
    from threadpoolctl import ThreadpoolController

    return [
        _Blas(
            found.get_num_threads,
            # Recent versions let only one thread call OpenBLAS's public setter, and any of ours may be the last out.
            getattr(found, "_real_set_num_threads", found.set_num_threads),
            found.internal_api == "mkl" or getattr(found, "threading_layer", None) == "openmp",
        )
        for found in ThreadpoolController().select(user_api="blas").lib_controllers
    ]


class _OneBlasThread:
    """Holds every BLAS of the process to one thread, from when the first caller enters until the last one leaves.

    Its own threads would spin against our pool after each call, and its results change with their number.
    """

    def __init__(self) -> None:
        self._lock, self._callers, self._modules = threading.Lock(), 0, 0
        self._libraries: list[_Blas] = []
        self._shared: _Settings = []
        os.register_at_fork(after_in_child=self._after_fork)

    def enter(self) -> _Settings:
        """Returns the calling thread's own settings, for `leave`."""
        own: _Settings = []
        with self._lock:
            if self._modules != len(sys.modules):  # an import may have loaded another BLAS
                self._libraries, self._modules = _loaded_libraries(), len(sys.modules)
            for library in self._libraries:
                if (count := library.get_threads()) > 1:
                    (own if library.is_per_thread else self._shared).append((library, count))
                    library.set_threads(1)
            self._callers += 1
        return own

    def leave(self, own: _Settings) -> None:
        with self._lock:
            self._callers -= 1
            _restore(own)
            if not self._callers:
                _restore(self._shared)

    def _after_fork(self) -> None:
        self._lock, self._callers = threading.Lock(), 0
        _restore(self._shared)


def _restore(settings: _Settings) -> None:
    while settings:
        library, count = settings.pop()
        library.set_threads(count)


_Settings = list[tuple[_Blas, int]]
_ONE_BLAS_THREAD = _OneBlasThread()


def library_function(function: Callable[..., object], op_name: str) -> Callable[..., None]:
    def called(*arguments: object) -> None:
        settings = _ONE_BLAS_THREAD.enter()
        try:
            with np.errstate(all="ignore"):
                function(*arguments)
        except Exception as error:
            name_op(error, op_name)
            raise
        finally:
            _ONE_BLAS_THREAD.leave(settings)

    return called
