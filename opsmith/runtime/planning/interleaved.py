"""Runs a complex formula over dense memory as a CPU kernel, in which LLVM parts and joins the pairs in registers.

A sweep would stage each part through a buffer of its own, which takes longer than a few products do.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Sequence
from types import FunctionType
from typing import TYPE_CHECKING

from opsmith.runtime.compiler.synthesis import assign, build_function, call, variable
from opsmith.runtime.dtypes import FLOATS, DType
from opsmith.runtime.plans.buffer import Buffer, Number
from opsmith.runtime.plans.marks import Elementwise, Kernel, prange

if TYPE_CHECKING:
    from opsmith.runtime.planning.context import Context

_BLOCK = 2048  # elements in a turn of the parallel loop
LEAST = 4 * _BLOCK  # below this a sweep, which the fuser can join to others, is as quick


def fits(ctx: Context, body: Elementwise, operands: Sequence[object], real: DType) -> bool:
    """Only built-in arithmetic goes this way: the kernel checks no index, and would not inline a long formula."""
    buffers = [x for x in operands if isinstance(x, Buffer)]
    return (
        ctx.backend == "cpu"
        and buffers[0].size >= LEAST
        and str(body.on_complex.__module__).startswith("opsmith.")
        and "math" not in _names(body.on_complex)
        and all(x.is_contiguous and x.dtype.real is real for x in buffers)
        and all(x is None or isinstance(x, (Buffer, Number, int, float)) for x in operands)
    )


def _names(function: object) -> set[str]:
    """The names that a function and its helpers use."""
    names, pending = set[str](), [function]
    while pending:
        if isinstance(helper := pending.pop(), FunctionType):
            new = set(helper.__code__.co_names) - names
            names |= new
            pending += map(helper.__globals__.get, new)
    return names


def launch(ctx: Context, body: Elementwise, inputs: Sequence[object], outputs: Sequence[Buffer | None]) -> None:
    operands = [*inputs, *outputs]
    widths = tuple(None if x is None else 1 + x.dtype.is_complex if isinstance(x, Buffer) else 0 for x in operands)
    size = next(x.size for x in operands if isinstance(x, Buffer))
    flat = [
        (x.pairs() if width == 2 else x).reshape(size * width) if isinstance(x, Buffer) and width else x
        for x, width in zip(operands, widths, strict=True)
    ]
    ctx.launch(_kernel(body, widths), size, *flat[: len(inputs)], out=tuple(flat[len(inputs) :]))


@functools.cache
def _kernel(body: Elementwise, widths: tuple[int | None, ...]) -> Kernel:
    """`widths` has the reals in an element of each input and output: 0 for a number, and None where there is none."""

    def element(at: int, part: int) -> ast.expr:
        width = widths[at]
        if width is None:
            return ast.Constant(None)
        if part >= max(width, 1):
            return ast.Constant(0.0)
        return _parsed(f"block{at}[{width} * i + {part}]") if width else variable(f"whole{at}")

    count = len(body.parameters)
    arguments = [element(at, part) for at, name in enumerate(body.parameters) for part in range(1 + body.splits(name))]
    results = [(at, part) for at in range(count, len(widths)) for part in range(2)]
    turn = [assign([f"result{at}_{part}" for at, part in results], call("formula", arguments))]
    for at, part in results:
        if part < (widths[at] or 0):
            turn.append(ast.Assign([element(at, part)], variable(f"result{at}_{part}")))
    # Each block is indexed from zero, so that LLVM knows that no index is negative.
    blocks = [
        assign([f"block{at}"], _parsed(f"whole{at}[{width * _BLOCK} * turn :]"))
        for at, width in enumerate(widths)
        if width
    ]
    inner = ast.For(variable("i"), _parsed(f"range(min(size - {_BLOCK} * turn, {_BLOCK}))"), turn, [])
    outer = ast.For(variable("turn"), _parsed(f"prange((size + {_BLOCK - 1}) // {_BLOCK})"), [*blocks, inner], [])
    parameters = ["size", *(f"whole{at}" for at in range(len(widths)))]
    function = build_function(body.name, parameters, [outer], {"formula": body.on_parts.function, "prange": prange})
    return Kernel(function, FLOATS, "cpu", check_bounds=False, check_races=False)


def _parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body
