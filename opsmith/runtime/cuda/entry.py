"""Gives a `@kernel` the one shape that every CUDA launch has: a function of its table's address.

A built-in kernel may have a keyword-only parameter `piece`. One block then calls it for each number below the
launch's `blocks`, and all its launches in a step become one, whose table has a record for each as a sweep's does.
"""

from __future__ import annotations

import functools
import itertools
from types import FunctionType
from typing import Any

from opsmith.runtime import dtypes
from opsmith.runtime.compiler.gpu_intrinsics import MAX_THREADS, block_count, block_index
from opsmith.runtime.compiler.names import helper_function, is_cuda_module, look_up
from opsmith.runtime.compiler.narrow_indices import with_narrow_indices
from opsmith.runtime.compiler.operands import Argument, plain_parameters
from opsmith.runtime.compiler.safety.bounds import with_bounds_checks
from opsmith.runtime.compiler.safety.parameters import specialized_tree
from opsmith.runtime.compiler.translate import Flavour, translate
from opsmith.runtime.cuda import half_arrays, memory
from opsmith.runtime.cuda.code import Source, define
from opsmith.runtime.cuda.failure import HEADER_WORDS, STATUS
from opsmith.runtime.cuda.sweeps import CHUNKS, FIRST_CHUNK, is_skipped, task_of
from opsmith.runtime.dtypes import DType
from opsmith.runtime.plans.marks import Kernel

SKIP_COUNT, SKIPS_AT, ARGUMENTS = range(HEADER_WORDS, HEADER_WORDS + 3)


def takes_pieces(kernel: Kernel) -> bool:
    code = kernel.function.__code__
    return kernel.is_built_in and code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount] == ("piece",)


@functools.lru_cache(maxsize=4096)
def kernel_source(
    kernel: Kernel, arguments: tuple[Argument, ...], real: DType, is_serial: bool, is_narrow: bool
) -> Source:
    shown = dict.fromkeys(argument.detail[0] for argument in arguments if argument.role == "array")

    def build(flavour: Flavour) -> FunctionType:
        tree = specialized_tree(kernel, arguments)
        given = [argument for argument in arguments if argument.role != "constant"]
        piece = [tree.args.kwonlyargs.pop()] if takes_pieces(kernel) else []
        plain_parameters(tree, given, kernel.function)
        tree.args.args += piece
        names: dict[str, Any] = {"word": memory.word, "is_skipped": is_skipped}
        names |= {"task_of": task_of, "block": block_index, "blocks": block_count}
        words = itertools.count(ARGUMENTS)

        def unpacked(argument: Argument) -> str:
            role, detail = argument
            if role == "tuple":
                return f"({''.join(f'{unpacked(item)}, ' for item in detail)})"
            if role == "constant":
                return "None"
            at = next(words)
            if role == "array":
                names[f"array{at}"] = (half_arrays.array if detail[0].is_half else memory.array)(*detail)
                for _ in range(detail[1]):
                    next(words)
                return f"array{at}(task, {at})"
            dtype = real if detail == "float" else dtypes.bool_
            names[f"load{at}"] = memory.load(dtype, dtype)
            return f"word(task, {at})" if detail == "int" else f"load{at}(task + {8 * at})"

        passed = ", ".join([*map(unpacked, given), *[f"chunk - word(task, {FIRST_CHUNK})"] * len(piece)])
        unless_skipped = f"if not is_skipped(task, word(task, {SKIP_COUNT}), word(task, {SKIPS_AT})): kernel({passed})"
        lines = [f"if word(word(table, {STATUS}), 0):", "    return"]
        if piece:
            lines += [f"for chunk in range(block(), word(table, {CHUNKS}), blocks()):"]
            lines += ["    task = task_of(table, chunk)", f"    {unless_skipped}"]
        else:
            lines += ["task = table", unless_skipped]
        checked, takes_bytes = with_bounds_checks(flavour, kernel), dtypes.uint8 in shown
        if is_narrow:
            checked = with_narrow_indices(checked)
        if any(dtype.is_half for dtype in shown):
            checked = half_arrays.with_widening(checked)
        function = flavour.jit(translate(kernel.function, checked, None, tree, takes_bytes=takes_bytes), False)
        return define(f"launch_{kernel.name.lstrip('_')}", lines, names, {"kernel": function}, flavour)

    threads = 1 if is_serial else kernel.threads or MAX_THREADS
    fits_any_grid = kernel.threads is None and not _uses_numba_cuda(kernel.function, set())
    label = f"{kernel.name} ({', '.join(shown)})"
    return Source(label, ("kernel", kernel, arguments, real, is_narrow), build, kernel.function, threads, fits_any_grid)


def _uses_numba_cuda(function: FunctionType, seen: set[FunctionType]) -> bool:
    """Such a kernel may count on a thread for each element, as `cuda.grid(1)` does."""
    seen.add(function)
    values = [look_up(function, name) for name in (*function.__code__.co_names, *function.__code__.co_freevars)]
    helpers = [helper for helper in map(helper_function, values) if helper and helper not in seen]
    return any(map(is_cuda_module, values)) or any(_uses_numba_cuda(helper, seen) for helper in helpers)
