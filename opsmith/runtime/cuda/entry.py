"""Gives a `@kernel` the one shape that every CUDA launch has: a function of its table's address."""

from __future__ import annotations

import functools
import itertools
from types import FunctionType
from typing import Any

from opsmith.runtime import dtypes
from opsmith.runtime.compiler.gpu_intrinsics import MAX_THREADS
from opsmith.runtime.compiler.names import helper_function, is_cuda_module, look_up
from opsmith.runtime.compiler.operands import Argument, plain_parameters
from opsmith.runtime.compiler.safety.bounds import with_bounds_checks
from opsmith.runtime.compiler.safety.parameters import specialized_tree
from opsmith.runtime.compiler.translate import Flavour, translate
from opsmith.runtime.cuda import memory
from opsmith.runtime.cuda.code import Source, define
from opsmith.runtime.cuda.failure import HEADER_WORDS, STATUS
from opsmith.runtime.cuda.sweeps import is_skipped
from opsmith.runtime.dtypes import DType
from opsmith.runtime.plans.marks import Kernel

SKIP_COUNT, SKIPS_AT, ARGUMENTS = range(HEADER_WORDS, HEADER_WORDS + 3)


@functools.lru_cache(maxsize=4096)
def kernel_source(kernel: Kernel, arguments: tuple[Argument, ...], real: DType, is_serial: bool) -> Source:
    shown = dict.fromkeys(argument.detail[0] for argument in arguments if argument.role == "array")

    def build(flavour: Flavour) -> FunctionType:
        tree = specialized_tree(kernel, arguments)
        given = [argument for argument in arguments if argument.role != "constant"]
        plain_parameters(tree, given, kernel.function)
        names: dict[str, Any] = {"word": memory.word, "is_skipped": is_skipped}
        words = itertools.count(ARGUMENTS)

        def unpacked(argument: Argument) -> str:
            role, detail = argument
            if role == "tuple":
                return f"({''.join(f'{unpacked(item)}, ' for item in detail)})"
            if role == "constant":
                return "None"
            at = next(words)
            if role == "array":
                names[f"array{at}"] = memory.array(*detail)
                for _ in range(detail[1]):
                    next(words)
                return f"array{at}(table, {at})"
            dtype = real if detail == "float" else dtypes.bool_
            names[f"load{at}"] = memory.load(dtype, dtype)
            return f"word(table, {at})" if detail == "int" else f"load{at}(table + {8 * at})"

        lines = [
            f"if not word(word(table, {STATUS}), 0):",
            f"    if not is_skipped(table, word(table, {SKIP_COUNT}), word(table, {SKIPS_AT})):",
            f"        kernel({', '.join(map(unpacked, given))})",
        ]
        checked, takes_bytes = with_bounds_checks(flavour, kernel), dtypes.uint8 in shown
        function = flavour.jit(translate(kernel.function, checked, None, tree, takes_bytes=takes_bytes), False)
        return define(f"launch_{kernel.name.lstrip('_')}", lines, names, {"kernel": function}, flavour)

    threads = 1 if is_serial else kernel.threads or MAX_THREADS
    fits_any_grid = kernel.threads is None and not _uses_numba_cuda(kernel.function, set())
    label = f"{kernel.name} ({', '.join(shown)})"
    return Source(label, ("kernel", kernel, arguments, real), build, kernel.function, threads, fits_any_grid)


def _uses_numba_cuda(function: FunctionType, seen: set[FunctionType]) -> bool:
    """Such a kernel may count on a thread for each element, as `cuda.grid(1)` does."""
    seen.add(function)
    values = [look_up(function, name) for name in (*function.__code__.co_names, *function.__code__.co_freevars)]
    helpers = [helper for helper in map(helper_function, values) if helper and helper not in seen]
    return any(map(is_cuda_module, values)) or any(_uses_numba_cuda(helper, seen) for helper in helpers)
