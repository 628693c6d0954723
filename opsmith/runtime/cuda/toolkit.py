"""All that opsmith asks of numba-cuda: compiling a function, assembling it, or running it in the simulator.

This is the only module that imports it, because its successor has another interface.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from opsmith.runtime.compiler.gpu_intrinsics import Simulated, block_index, grid_range, thread_index
from opsmith.runtime.compiler.intrinsics import Intrinsic, types
from opsmith.runtime.compiler.shortcuts import shortcuts
from opsmith.runtime.compiler.translate import Flavour
from opsmith.runtime.cuda import failure, maths

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # NumPy 2.5's, about numba-cuda's code
    from numba import cuda

_simulating = threading.Lock()  # the simulator runs one launch at a time


@functools.cache
def _intrinsic(intrinsic: Intrinsic) -> Any:
    from numba.cuda import extending

    return extending._intrinsic(target="cuda", prefer_literal=True)(
        intrinsic.definition
    )  # the public one has no options


def storage_type(name: str, bits: Any, convert: Callable[..., Any]) -> Any:
    """A new type for an array's elements, held as `bits`, to which `convert` casts any number that is stored."""
    from numba.cuda import extending
    from numba.cuda.datamodel.models import PrimitiveModel
    from numba.cuda.typeconv import Conversion

    numbers = (types.Float, types.Integer, types.Boolean)

    def can_convert_from(self: Any, context: Any, other: Any) -> Any:
        return Conversion.unsafe if isinstance(other, numbers) else None

    kind = type(name, (types.Type,), {"can_convert_from": can_convert_from})
    extending.register_model(kind)(lambda manager, instance: PrimitiveModel(manager, instance, bits))
    for number in numbers:
        extending.lower_cast(number, kind)(convert)
    return kind(name)


def _device_function(function: FunctionType, inline: bool) -> Any:
    return cuda.jit(device=True, forceinline=True)(function)


class _RunningModule:
    """`numba.cuda` as a simulated kernel sees it."""

    def __getattr__(self, name: str) -> Any:
        return getattr(Simulated.cuda, name)


def _simulated(value: Any) -> Any:
    return _RunningModule() if isinstance(value, ModuleType) else value.python or value


COMPILED = Flavour(
    "cuda",
    _device_function,
    maths.MATHS,
    failure.fail,
    lambda value: value if isinstance(value, ModuleType) else _intrinsic(value),
    grid_range,
    maths.ROUNDINGS,
)
SIMULATED = Flavour("simulator", lambda function, inline: function, maths.MATHS, failure.fail, _simulated, grid_range)


@functools.cache
def _import_array_functions() -> None:
    """numba-cuda overloads `np.row_stack` as it imports these, and NumPy 2.5 has dropped that name."""
    if hasattr(np, "row_stack"):
        return
    vars(np)["row_stack"] = lambda tup: np.vstack(tup)
    try:
        importlib.import_module("numba.cuda.np.arrayobj")
    finally:
        del vars(np)["row_stack"]


@contextlib.contextmanager
def _compiling_for(capability: tuple[int, int]) -> Iterator[None]:
    """numba-cuda asks the driver which device a called function is for, even when it was told."""
    _import_array_functions()
    before = cuda.dispatcher.get_current_device
    cuda.dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=capability)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        cuda.dispatcher.get_current_device = before


def compile_ir(function: FunctionType, arch: int, threads: int) -> tuple[list[str], str]:
    """The NVVM IR modules of a kernel that calls `function(table)` and records any exception, and the kernel's name."""
    from numba.cuda import compiler

    def guarded(typing: Any, table: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            builder.store(values[0], failure.launch_table(builder))
            context.active_code_library.add_linking_library(inner.library)
            status, _ = context.call_internal_no_propagate(builder, inner.fndesc, inner.signature, values)
            with builder.if_then(status.is_error, likely=False):
                failure.emit_record(builder, failure.UNEXPLAINED, [])
            return context.get_dummy_value()

        return types.void(types.int64), emit

    run = _intrinsic.__wrapped__(Intrinsic(guarded))

    def kernel(table: int) -> None:
        run(table)

    kernel.__name__ = kernel.__qualname__ = function.__name__  # which profilers show
    with _compiling_for(divmod(arch, 10)), compiler.global_compiler_lock, shortcuts("numba.cuda.core"):
        inner = _device_function(function, True).compile_device((types.int64,), types.void)
        library, _ = compiler._compile_pyfunc_with_fixup(  # the public functions go straight on to PTX
            kernel, types.void(types.int64), device=False, cc=divmod(arch, 10), abi="numba", launch_bounds=threads
        )
        return library.llvm_strs, library._entry_name


def compile_ptx(modules: list[str], arch: int) -> tuple[str, str]:
    """The PTX of a kernel's modules, and the kernel's name there."""
    from numba.cuda.cudadrv import nvrtc, nvvm

    with warnings.catch_warnings(action="ignore"):
        ptx = nvvm.compile_ir(modules, opt=3, arch=nvrtc.get_arch_option(*divmod(arch, 10))).decode().strip("\0\n")
    return ptx, re.findall(r"\.entry\s+([\w$]+)", ptx)[0]


def architectures() -> list[int]:
    from numba.cuda.cudadrv import nvrtc

    return [10 * major + minor for major, minor in nvrtc.get_supported_ccs()]


def assemble(ptx: str, arch: int) -> tuple[bytes, str]:
    """A cubin, and the assembler's report on its registers."""
    from cuda.core import Linker, LinkerOptions, ObjectCode

    options = LinkerOptions(arch=f"sm_{arch}", ptxas_options="-v", verbose=True, no_cache=True)
    linker = Linker(ObjectCode.from_ptx(ptx.encode()), options=options)
    return bytes(linker.link("cubin").code), linker.get_info_log().rstrip("\0")


def _simulated_kernel(function: Callable[[int], None], table: int) -> None:
    Simulated.cuda = cuda  # the simulator has put its stand-in under this name
    try:
        with np.errstate(all="ignore"):
            function(table)
    except failure.Failed as failed:
        failed.record(table)
    finally:
        with Simulated.shuffling:
            Simulated.exited.add((block_index(), thread_index()))
            Simulated.shuffling.notify_all()


def simulate(function: Callable[[int], None], blocks: int, threads: int, table: int) -> None:
    with _simulating:
        interval = sys.getswitchinterval()
        sys.setswitchinterval(2e-5)  # the simulator spins on its threads, and holds the GIL while they wait
        try:
            cuda.jit(_simulated_kernel)[blocks, threads](function, table)
        finally:
            sys.setswitchinterval(interval)
            Simulated.shared.clear()
            Simulated.offered.clear()
            Simulated.exited.clear()
