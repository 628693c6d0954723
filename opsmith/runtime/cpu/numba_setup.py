"""Sets Numba up for opsmith's kernels, and leaves it as it was for the program's own jitted functions."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
from collections.abc import Iterator

from opsmith.runtime.compiler.intrinsics import numba
from opsmith.runtime.compiler.shortcuts import replaced, shortcuts
from opsmith.runtime.core.errors import KernelCompileError
from opsmith.runtime.cpu.checked import target_codegen
from opsmith.runtime.cpu.linking import deferred_library


@contextlib.contextmanager
def set_up() -> Iterator[None]:
    with numba.core.compiler_lock.global_compiler_lock:
        numba.config.reload_config()
        if numba.config.DISABLE_JIT:
            raise KernelCompileError(
                "NUMBA_DISABLE_JIT is set, but opsmith cannot run without compiling; unset it, and to run kernels as "
                "plain Python set OPSMITH_INTERPRET=1"
            )
        with replaced(target_codegen(), "_library_class", deferred_library()), shortcuts("numba.core"):
            _load_implementations()
            yield


@functools.cache
def _load_implementations() -> None:
    """One of them imports SciPy's BLAS only to see whether it is there, which takes as long as a small kernel."""
    from numba.np import linalg

    if importlib.util.find_spec("scipy"):
        with replaced(linalg, "ensure_blas", lambda: None):
            importlib.import_module("numba.np.arraymath")
