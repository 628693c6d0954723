"""Vector routines that many kernels call, such as the register tile of a product.

A kernel only declares one. It is written once in a process, and compiled once under a hash of its IR.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from opsmith.runtime.compiler.fingerprint import fingerprint
from opsmith.runtime.compiler.intrinsics import cgutils, ir

if TYPE_CHECKING:
    from llvmlite.binding import ModuleRef
    from llvmlite.ir import Function, FunctionType, Module

_MODULE = "opsmith.routine"
_symbols: dict[str, str] = {}
_texts: dict[str, str] = {}


def is_routine(module: Module) -> bool:
    return bool(module.name == _MODULE)


def declare(
    caller: Module, name: str, kind: FunctionType, identity: object, define: Callable[[Function], None]
) -> Function:
    """`define` writes the routine's body, which `name` and `identity` must fix."""
    key = fingerprint(name, identity, caller.triple, caller.data_layout)
    if key not in _symbols:
        module = ir.Module(_MODULE)
        module.triple, module.data_layout = caller.triple, caller.data_layout
        define(ir.Function(module, kind, _MODULE))
        text = str(module)
        _symbols[key] = symbol = f"opsmith_{name}_{fingerprint(text)[:32]}"
        _texts[symbol] = text.replace(f'@"{_MODULE}"', f'@"{symbol}"')
    function = cgutils.get_or_insert_function(caller, kind, _symbols[key])
    function.attributes.add("nounwind")
    return function


def is_known(symbol: str) -> bool:
    return symbol in _texts


def called_by(module: ModuleRef) -> list[str]:
    return [function.name for function in module.functions if function.is_declaration and is_known(function.name)]


def unoptimised(symbol: str) -> ModuleRef:
    import llvmlite.binding as llvm

    return llvm.parse_assembly(_texts[symbol])
