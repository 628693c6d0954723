"""Turns the reductions that were not fused into launches of their own kernels."""

from __future__ import annotations

from dataclasses import replace

from opsmith.runtime.planning.context import Context
from opsmith.runtime.plans.plan import Loop, Plan, Reduce


def expand_reductions(plan: Plan, threads: int | None = None) -> Plan:
    if not any(isinstance(launch, (Reduce, Loop)) for step in plan.steps for launch in step):
        return plan
    context = Context(plan.backend, threads=threads)
    for step in plan.steps:
        for launch in context.each(step):
            if isinstance(launch, Reduce):
                context.op_name, context._origin, context._skips = launch.op_name, launch.origin, launch.skips
                launch.alone(context, launch)
            elif isinstance(launch, Loop):
                context.append(replace(launch, body=expand_reductions(launch.body, launch.threads)))
            else:
                context.append(launch)
    return replace(plan, steps=context.finish(()).steps)
