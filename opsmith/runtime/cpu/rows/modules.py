"""Optimises LLVM modules and makes object code of them, without Numba."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import TYPE_CHECKING

from opsmith.runtime.compiler.fingerprint import file_digest
from opsmith.runtime.cpu.target import target

if TYPE_CHECKING:
    from llvmlite.binding import ModuleRef, TargetMachine
    from llvmlite.ir import Module


@functools.cache
def source_digests() -> tuple[str, ...]:
    """Of this package, on which no other kind of kernel depends."""
    return tuple(map(file_digest, sorted(Path(__file__).parent.glob("*.py"))))


@functools.cache
def machine() -> TargetMachine:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu = target()
    options = {"reloc": "static" if cpu.is_x86 else "default", "codemodel": "jitdefault", "jit": True}
    family = llvm.Target.from_triple(llvm.get_process_triple())
    return family.create_target_machine(cpu=cpu.name, features=cpu.flags, opt=2, **options)


def parse(written: Module) -> ModuleRef:
    """LLVM's own form of a module that was written with `llvmlite.ir`."""
    import llvmlite.binding as llvm

    written.triple, written.data_layout = llvm.get_process_triple(), str(machine().target_data)
    return llvm.parse_assembly(str(written))


def optimise(module: ModuleRef, entry: str, *, vectorise: bool) -> None:
    """Only the function `entry` stays visible."""
    import llvmlite.binding as llvm

    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != entry and not value.name.startswith("llvm."):
            value.linkage = "internal"
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=3 if vectorise else 2)
    options.loop_vectorization = options.loop_unrolling = vectorise
    options.loop_interleaving = options.slp_vectorization = False
    builder = llvm.create_pass_builder(machine(), options)
    builder.getModulePassManager().run(module, builder)
