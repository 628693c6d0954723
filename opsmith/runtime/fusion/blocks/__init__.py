"""Runs launches a block of rows at a time, so that the large intermediates between them never exist whole."""

from __future__ import annotations

from opsmith.runtime.fusion.blocks.limits import limits
from opsmith.runtime.plans.plan import Plan, slots_in


def cut_into_blocks(plan: Plan) -> Plan:
    limit = limits(plan.backend)
    written = slots_in(launch.outputs for step in plan.steps for launch in step)
    if not any((slot.nbytes or 0) >= limit.worth_cutting for slot in written):
        return plan
    from opsmith.runtime.fusion.blocks.rewriting import rewrite  # most processes never need it

    return rewrite(plan, limit)
