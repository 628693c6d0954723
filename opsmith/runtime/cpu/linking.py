"""Links a kernel with all that it calls, and optimises the whole once.

Left to itself, Numba optimises each function and makes machine code of it, and does both again in every caller. Here it
only writes the IR.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from opsmith.runtime.compiler.intrinsics import numba
from opsmith.runtime.cpu import loop_hints, routines
from opsmith.runtime.cpu.checked import DESTRUCTOR, check_module, target_codegen

if TYPE_CHECKING:
    from llvmlite.binding import ModuleRef, ValueRef
    from llvmlite.ir import Module
    from numba.core.codegen import Codegen, CodeLibrary

_COUNTERS = ("NRT_incref", "NRT_decref")


def optimised(library: CodeLibrary) -> ModuleRef:
    """A new module with the library's functions, and what is left of their callees."""
    module = library._final_module.clone()
    for callee in _callers_first(library)[1:]:
        code = callee.unoptimised() if _is_deferred(callee) else callee._get_module_for_linking()
        module.link_in(code, preserve=True)
    declared = (function.name for function in module.functions if function.is_declaration)
    if any(name.startswith("NRT_") and name != DESTRUCTOR for name in declared):
        # It allocates, so it needs Numba's passes, which take the counting of references out of loops.
        counted = numba.core.codegen.JITCodeLibrary(target_codegen(), library.name)
        counted.add_llvm_module(module)
        counted._optimize_final_module()
        module = counted._final_module
    else:
        _drop_counting(module)
        _optimise(module)
    module.verify()
    check_module(module)
    return module


def optimised_routine(symbol: str) -> ModuleRef:
    module = routines.unoptimised(symbol)
    module.verify()
    _optimise(module)
    check_module(module)
    return module


def _drop_counting(module: ModuleRef) -> None:
    """Where nothing is allocated, no array has an owner whose references need counting."""
    import llvmlite.binding as llvm

    empty = (f"define void @{name}(ptr %owner) alwaysinline {{ ret void }}" for name in _COUNTERS)
    module.link_in(llvm.parse_assembly("\n".join(empty)))
    for name in _COUNTERS:
        module.get_function(name).linkage = "internal"


def _optimise(module: ModuleRef) -> None:
    builder = target_codegen()._pass_builder()
    builder.getModulePassManager().run(module, builder)


def _simplify(function: ValueRef) -> None:
    """LLVM merges the stores in two arms of a branch only if an earlier round has shown that their addresses agree.

    Left apart they become masked stores, which are slow on some processors and absent on others.
    """
    builder = target_codegen()._pass_builder()
    builder.getFunctionPassManager().run(function, builder)


def _is_deferred(library: CodeLibrary) -> bool:
    return not library._finalized and isinstance(library, deferred_library())


def _callers_first(root: CodeLibrary) -> list[CodeLibrary]:
    """The linker takes a function only if something already calls it."""
    seen, order = set(), []

    def visit(library: CodeLibrary) -> None:
        if library not in seen:
            seen.add(library)
            for callee in library._linking_libraries if _is_deferred(library) else ():
                visit(callee)
            order.append(library)

    visit(root)
    return order[::-1]


class _DeferredCodegen:
    """Keeps the Python environments of a library's functions until there is machine code to give them to."""

    def __init__(self, codegen: Codegen) -> None:
        self.codegen, self.environments = codegen, dict[str, object]()

    def set_env(self, name: str, environment: object) -> None:
        self.environments[name] = environment

    def __getattr__(self, name: str) -> object:
        return getattr(self.codegen, name)


@functools.cache
def deferred_library() -> type:
    """A library that holds IR as it was written.

    Numba shares what it compiles, such as its `np.sum`, with the program's own jitted functions. So if one of those
    asks for machine code, the library is finished in the usual way after all.
    """

    class DeferredLibrary(numba.core.codegen.JITCodeLibrary):  # type: ignore[misc]
        def __init__(self, codegen: Codegen, name: str) -> None:
            super().__init__(codegen, name)
            self._deferred = _DeferredCodegen(codegen)
            self._unoptimised: ModuleRef | None = None

        @property
        def codegen(self) -> Codegen:
            return self._codegen if self._finalized else self._deferred

        def add_linking_library(self, library: CodeLibrary) -> None:
            self._linking_libraries.append(library)

        def add_ir_module(self, module: Module) -> None:
            for function in module.functions:
                loop_hints.keep_vector_loops_rolled(function)
            super().add_ir_module(module)
            for function in filter(loop_hints.may_have_stores_to_merge, module.functions):
                _simplify(self._final_module.get_function(function.name))

        def add_llvm_module(self, module: ModuleRef) -> None:
            module.data_layout = self._codegen._data_layout
            self._final_module.link_in(module)

        def unoptimised(self) -> ModuleRef:
            """For linking into a caller, which drops each function once it has inlined it."""
            if self._unoptimised is None:
                self._unoptimised = self._final_module.clone()
                for function in self._unoptimised.functions:
                    if not function.is_declaration and function.linkage.name == "external":
                        function.linkage = "linkonce_odr"
            return self._unoptimised

        def get_pointer_to_function(self, name: str) -> int:
            """Numba asks each library for a wrapper that Python can call, and ours have none."""
            if self._finalized or any(function.name == name for function in self._final_module.functions):
                return int(super().get_pointer_to_function(name))
            return 0

        def finalize(self) -> None:
            with numba.core.compiler_lock.global_compiler_lock:
                for symbol in routines.called_by(self._final_module):
                    self._final_module.link_in(routines.unoptimised(symbol))
                    self._final_module.get_function(symbol).linkage = "internal"
                self._optimize_functions(self._final_module)
                super().finalize()
                for name, environment in self._deferred.environments.items():
                    self._codegen.set_env(name, environment)

        def _finalize_final_module(self) -> None:
            check_module(self._final_module)
            super()._finalize_final_module()

    return DeferredLibrary
