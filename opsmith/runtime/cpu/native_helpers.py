"""Compiles the back end's own native functions: the runner, the workers, the sweep and the launcher."""

from __future__ import annotations

import functools
import types as python_types
from collections.abc import Callable
from typing import Any

from opsmith.runtime.compiler.intrinsics import ir, types
from opsmith.runtime.compiler.progress import for_op
from opsmith.runtime.compiler.translate import translate
from opsmith.runtime.cpu import native
from opsmith.runtime.cpu.translation import flavour


@functools.cache
def native_address(function: Callable[..., Any], *, for_c: bool = False) -> int:
    """The address of a function of int64s. With `for_c` it has C's convention, and must never fail."""
    with for_op(""):  # it serves them all
        return native.load(_request, function, for_c).addresses["main"]


def _request(function: python_types.FunctionType, for_c: bool) -> native.Request:
    def build() -> native.Built:
        parameters = (types.int64,) * function.__code__.co_argcount
        result = native.compile_now(translate(function, flavour(), None), parameters)
        if not for_c:
            return native.finish(result.library, {"main": result.fndesc.mangled_name})
        context, word = native.compiler(), ir.IntType(64)
        module = context.create_module(function.__name__)
        wrapper = ir.Function(
            module, ir.FunctionType(word, [word] * len(parameters)), f"{result.fndesc.mangled_name}.c"
        )
        builder = ir.IRBuilder(wrapper.append_basic_block())
        _, value = context.call_internal_no_propagate(builder, result.fndesc, result.signature, wrapper.args)
        builder.ret(value if value.type == word else word(0))
        return native.finish_module(module, {"main": wrapper.name}, result)

    return native.Request(f"the runtime ({function.__name__})", (function, for_c), build)
