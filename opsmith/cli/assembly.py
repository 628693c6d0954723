"""The machine code that a call of an op runs."""

from __future__ import annotations

import importlib

from opsmith.codegen.errors import OutputError, UsageError
from opsmith.loading import author_errors_reported
from opsmith.runtime.cpu import entry, loops, native
from opsmith.runtime.dtypes import DType, as_dtype
from opsmith.runtime.ops.definition import OpDefinition
from opsmith.runtime.ops.library import libraries
from opsmith.runtime.plans.marks import Marked
from opsmith.testing.samples import calls_for


def sample_dtype(op: OpDefinition, dtype_name: str | None) -> DType:
    """The dtype that `--dtype` names, or by default float32 if the op takes it."""
    taken = [dtype.name for dtype in op.implementation()[0].dtypes] if op.kernels else []
    if dtype_name is None:
        dtype_name = "float32" if "float32" in taken or not taken else taken[0]
    try:
        dtype = as_dtype(dtype_name)
    except (TypeError, ValueError) as error:
        raise UsageError(f"--dtype: {error}") from None
    if taken and dtype.name not in taken:
        raise UsageError(f"{op.name} has no kernel for {dtype.name}; it takes {', '.join(taken)}")
    return dtype


def assembly(op: OpDefinition, dtype: DType) -> list[tuple[str, str]]:
    """The label and listing of each kernel that a sample call launches."""
    with author_errors_reported(f"{op.name} cannot be run"):
        arguments = next(calls_for(op, dtype), None)
        if arguments is not None:
            return _listings(op, arguments)
    raise OutputError(f"no valid {dtype.name} input could be made for {op.name}; give its spec `samples`")


def _listings(op: OpDefinition, arguments: list[object]) -> list[tuple[str, str]]:
    binding = getattr(importlib.import_module(f"{op.library.package}._C_ops"), op.name)
    _forget_plans()
    with native.recorded() as requests:
        binding(*arguments)
    # The rest is the runtime's own: the launcher, the thread pool and copies.
    kernels = [request for request in requests.values() if isinstance(request.identity[0], Marked)]
    return [(request.label, request.assembly()) for request in kernels]


def _forget_plans() -> None:
    """A call that has been planned before would ask for no code."""
    loops.compiled_loop.cache_clear()
    entry.compiled_kernel.cache_clear()
    for library in libraries.values():
        for op in library.ops.values():
            op.plans.clear()
            op.inplace_plans.clear()
