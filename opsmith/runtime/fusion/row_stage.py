"""The last stage of fusion, which joins sweeps, copies and reductions, inside loops too."""

from __future__ import annotations

import functools
from dataclasses import replace

from opsmith.runtime.fusion.chains import Chain
from opsmith.runtime.fusion.dependence import Aliasing
from opsmith.runtime.fusion.grouping import fuse_groups
from opsmith.runtime.fusion.liveness import scalar_recipes, without_dead_launches
from opsmith.runtime.fusion.rows import Rows
from opsmith.runtime.interpreter.selection import current_interpreter
from opsmith.runtime.plans.plan import Launch, Loop, Plan


def fuse_rows(plan: Plan, are_parameters_apart: bool) -> Plan:
    if (interpreter := current_interpreter()) and not interpreter.compiles_plans:
        return plan
    return _fused(plan, Aliasing(are_parameters_apart))


def _fused(plan: Plan, aliasing: Aliasing) -> Plan:
    def fused(launch: Launch) -> Launch:
        if not isinstance(launch, Loop):
            return launch
        known = {binding.slot: aliasing.of(binding.outer) for binding in launch.bindings if binding.outer}
        return replace(launch, body=_fused(launch.body, Aliasing(True, known)))

    plan = replace(plan, steps=tuple(tuple(map(fused, step)) for step in plan.steps))
    plan = without_dead_launches(plan)
    start = functools.partial(Rows.of, aliasing, scalar_recipes(plan)) if plan.backend == "cpu" else Chain.of
    return without_dead_launches(fuse_groups(plan, aliasing, start))
