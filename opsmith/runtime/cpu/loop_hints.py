"""Looks at the loops of a function as it was written, and tells LLVM how to treat them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from opsmith.runtime.compiler.intrinsics import ir

if TYPE_CHECKING:
    from llvmlite.ir import Block, Function, Instruction

_CACHE_LINE = 64


def keep_as_written(latch: Instruction, *, is_innermost: bool) -> None:
    """For a loop that an `Emitter` has shaped, which LLVM's own unrolling and vectorising would only slow."""
    hints = {"unroll.count": 1, "isvectorized": 1}
    if is_innermost:  # a short loop that straddles two lines takes twice as long to fetch
        hints["align"] = _CACHE_LINE
    _attach([latch], hints)


def keep_vector_loops_rolled(function: Function) -> None:
    """In a function that works on vectors, unroll only the loops whose length is known.

    The others are mostly short. Unrolled, they start slowly and keep their addresses on the stack.
    """
    latches: dict[Block, list[Instruction]] = {}
    for block, header in _back_edges(function):
        latches.setdefault(header, []).append(block.terminator)
    if not (latches and _has_vectors(function)):
        return
    for branches in latches.values():
        if not any("llvm.loop" in branch.metadata for branch in branches):
            _attach(branches, {"unroll.runtime.disable": 1})


def may_have_stores_to_merge(function: Function) -> bool:
    """Whether a loop that is left to the vectoriser may write one element of an array in both arms of a branch."""
    has_arrays = "NRT_decref" in function.module.globals
    if not (has_arrays and any(_back_edges(function))) or _has_vectors(function):
        return False
    addresses = (store.operands[1] for store in _instructions(function) if isinstance(store, ir.StoreInstr))
    elements = [address for address in addresses if isinstance(address, ir.GEPInstr) and len(address.indices) == 1]
    return len(elements) > 1


def _instructions(function: Function) -> Iterator[Instruction]:
    return (instruction for block in function.blocks for instruction in block.instructions)


def _has_vectors(function: Function) -> bool:
    return any(isinstance(instruction.type, ir.VectorType) for instruction in _instructions(function))


def _back_edges(function: Function) -> Iterator[tuple[Block, Block]]:
    """The edges that a depth-first search finds to lead back into its own path."""

    def successors(block: Block) -> Iterator[Block]:
        return (operand for operand in block.terminator.operands if isinstance(operand, ir.Block))

    if function.is_declaration:
        return
    entry = function.blocks[0]
    path, seen = {entry: successors(entry)}, {entry}
    while path:
        block = next(reversed(path))
        following = next(path[block], None)
        if following is None:
            del path[block]
        elif following in path:
            yield block, following
        elif following not in seen:
            seen.add(following)
            path[following] = successors(following)


def _attach(latches: Sequence[Instruction], hints: Mapping[str, int]) -> None:
    module = latches[0].module
    nodes = [module.add_metadata([f"llvm.loop.{name}", ir.IntType(32)(value)]) for name, value in hints.items()]
    identity = ir.MDValue(module, [], str(len(module.metadata)))
    identity.operands = (identity, *nodes)
    for latch in latches:
        latch.set_metadata("llvm.loop", identity)
