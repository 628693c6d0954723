"""Rewrites a plan into fewer launches that touch less memory."""

from __future__ import annotations

from opsmith.runtime.fusion.blocks import cut_into_blocks
from opsmith.runtime.fusion.settings import is_enabled, note, recorded_notes, unfused
from opsmith.runtime.plans.plan import Plan

__all__ = ["fuse", "note", "recorded_notes", "unfused"]


def fuse(plan: Plan) -> Plan:
    """A plan with the same parameters, results and writes to memory that is not its own."""
    if not is_enabled():
        return plan
    return cut_into_blocks(plan)
