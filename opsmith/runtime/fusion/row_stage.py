"""The last stage of fusion, which joins sweeps, copies and reductions, inside loops too."""

from __future__ import annotations

from dataclasses import replace

from opsmith.runtime.fusion.dependence import Aliasing, Node
from opsmith.runtime.fusion.grouping import Unfit, fuse_groups
from opsmith.runtime.fusion.liveness import scalar_recipes, without_dead_launches
from opsmith.runtime.fusion.rows import Rows
from opsmith.runtime.interpreter.selection import current_interpreter
from opsmith.runtime.plans.plan import Launch, Loop, Plan, Reduce

_MOST_ABREAST = 4  # sweeps in a step that are worth fusing on a GPU, where each row kernel is a launch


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
    recipes = scalar_recipes(plan)

    def start(node: Node) -> Rows:
        rows = Rows.of(plan.backend, aliasing, recipes, node)
        is_grouped = len(plan.steps[node.step]) > (1 if node.is_update else _MOST_ABREAST)
        if plan.backend == "cuda" and is_grouped and not isinstance(node.launch, Reduce):
            raise Unfit("on a GPU it shares one launch with the others of its group")
        return rows

    return without_dead_launches(fuse_groups(plan, aliasing, start))
