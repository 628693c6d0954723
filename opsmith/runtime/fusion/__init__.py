"""Rewrites a plan into fewer launches that touch less memory."""

from __future__ import annotations

from opsmith.runtime.fusion.blocks import cut_into_blocks
from opsmith.runtime.fusion.recurrences import split_recurrences
from opsmith.runtime.fusion.settings import is_enabled, note, recorded_notes, unfused
from opsmith.runtime.plans.plan import Plan

__all__ = ["fuse", "note", "recorded_notes", "unfused"]


def fuse(plan: Plan, *, are_parameters_apart: bool = False) -> Plan:
    """A plan with the same parameters, results and writes to memory that is not its own.

    `are_parameters_apart` promises that no parameter which is written shares memory with anything else.
    """
    if not is_enabled():
        return plan
    from opsmith.runtime.fusion.row_stage import fuse_rows  # plain eager calls never need it

    return fuse_rows(cut_into_blocks(split_recurrences(plan)), are_parameters_apart)
