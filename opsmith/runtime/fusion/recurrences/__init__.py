"""Cuts an ordered loop into independent parts, such as the rows of a batch, so that each thread runs all their turns.

Threads that shared each turn would wait for each other and pass the state between their caches in every one.
"""

from __future__ import annotations

from opsmith.runtime.plans.plan import Loop, Plan


def split_recurrences(plan: Plan) -> Plan:
    loops = (launch for step in plan.steps for launch in step if isinstance(launch, Loop))
    if plan.backend != "cpu" or all(loop.shared for loop in loops):
        return plan
    from opsmith.runtime.fusion.recurrences.rewriting import rewrite  # most processes never need it

    return rewrite(plan)
