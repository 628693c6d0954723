"""Turns the reductions that were not fused into launches of their own kernels."""

from __future__ import annotations

from dataclasses import replace

from opsmith.runtime.planning.context import Context
from opsmith.runtime.plans.plan import Plan, Reduce


def expand_reductions(plan: Plan) -> Plan:
    if not any(isinstance(launch, Reduce) for step in plan.steps for launch in step):
        return plan
    context = Context(plan.backend)
    for step in plan.steps:
        for launch in context.each(step):
            if isinstance(launch, Reduce):
                context.op_name, context._origin, context._skips = launch.op_name, launch.origin, launch.skips
                launch.alone(context, launch)
            else:
                context._steps.append([launch])
    return replace(plan, steps=context.finish(()).steps)
