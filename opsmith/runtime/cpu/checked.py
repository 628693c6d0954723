"""Numba's code generator for opsmith's target, and checks that raise where LLVM would end the process."""

from __future__ import annotations

import ctypes
import functools
import re
from typing import TYPE_CHECKING

from opsmith.runtime.compiler.intrinsics import numba
from opsmith.runtime.core.errors import KernelCompileError
from opsmith.runtime.cpu import routines
from opsmith.runtime.cpu.target import target

if TYPE_CHECKING:
    from llvmlite.binding import ModuleRef

# Reached only for arrays that Numba allocated, so code that allocates none does not need Numba for it.
DESTRUCTOR = "NRT_MemInfo_call_dtor"
# Assembly, and the intrinsics of one family of processors, less the hints for spinning that all its members have.
_FAMILIES = "aarch64|amdgcn|arm|bpf|dx|hexagon|loongarch|mips|nvvm|ppc|r600|riscv|s390|spv|ve|wasm|x86|xcore"
_MAY_BE_REFUSED = re.compile(rf'@llvm\.(?!x86\.sse2\.pause|aarch64\.hint)(?:{_FAMILIES})\.| asm [a-z ]*"[^"]')


def is_defined(symbol: str) -> bool:
    import llvmlite.binding as llvm

    return bool(llvm.address_of_symbol(symbol)) or hasattr(ctypes.CDLL(None), symbol)


@functools.cache
def target_codegen() -> numba.core.codegen.JITCPUCodegen:
    """Left to itself, Numba gives a processor that is chosen by name the features of this machine's."""
    cpu = target()

    class Codegen(numba.core.codegen.JITCPUCodegen):  # type: ignore[misc]
        def _get_host_cpu_name(self) -> str:
            return cpu.name

        def _get_host_cpu_features(self) -> str:
            return cpu.flags

    context = numba.core.registry.cpu_target.target_context
    if context.codegen().magic_tuple()[1:] != (cpu.name, cpu.flags):
        context._internal_codegen = Codegen("numba.exec")
    return context.codegen()


def check_module(module: ModuleRef) -> None:
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration:
            continue
        if value.name.startswith("llvm."):
            is_known = any(True for _ in value.attributes)  # which LLVM gives to each intrinsic that it knows
        else:
            is_recursive = value.name.startswith(numba.core.codegen.RuntimeLinker.PREFIX)
            is_in_numba = is_recursive or target_codegen()._engine.is_symbol_defined(value.name)
            is_known = is_in_numba or routines.is_known(value.name) or is_defined(value.name)
        if not is_known:
            raise KernelCompileError(f"it uses the symbol {value.name!r}, which nothing in this process defines")
    if _MAY_BE_REFUSED.search(text := str(module)):
        from opsmith.runtime.cpu.trial import RefusedError, try_target

        try:
            try_target(target().name, target().flags, module=text)
        except RefusedError as error:
            raise KernelCompileError(f"there is no code for it on the processor {target().name}: {error}") from None
