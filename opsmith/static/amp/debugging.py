"""Operator statistics of a program, without running it."""

from __future__ import annotations

from opsmith.amp.debugging.statistics import Counts, is_counting, latest
from opsmith.runtime.ir.builder import default_main_program
from opsmith.runtime.ir.core import Program

__all__ = ["collect_operator_stats"]


def collect_operator_stats(program: Program | None = None, print_subblocks: bool = False) -> dict[str, list[int]]:
    """Print and return how many of each op run in float16, bfloat16, float32 and any other dtype.

    Ops in branches and loops count once each. `print_subblocks` also prints a table for each block.
    """
    program = default_main_program() if program is None else program
    if not isinstance(program, Program):
        raise TypeError(f"collect_operator_stats: program must be a Program, got {type(program).__name__}")
    for index, block in enumerate(program.blocks if print_subblocks and program.num_blocks > 1 else ()):
        counts = Counts()
        counts.add_operations(block.ops)
        counts.show(f"Ops by dtype in block {index}")
    counts = Counts()
    counts.add_operations(program.global_block().walk())
    counts.show("Ops by dtype")
    if not is_counting():
        latest.counts = counts
    return counts.rows
