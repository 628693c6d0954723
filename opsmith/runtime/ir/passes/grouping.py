"""Gathers a run of in-place ops, such as an optimizer's one for each parameter, into as few launches as it can."""

from __future__ import annotations

from opsmith.runtime.core.lists import flatten
from opsmith.runtime.ir.aliases import Aliases
from opsmith.runtime.ir.builtin import SourceOp
from opsmith.runtime.ir.bundles import GroupOp
from opsmith.runtime.ir.core import Operation, Program, Value
from opsmith.runtime.ir.passes.order import open_blocks
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.ops.definition import is_symbolic


def group_updates(program: Program) -> None:
    aliases = Aliases(program.global_block().ops)
    for block in open_blocks(program.global_block()):
        ops: list[Operation] = []
        run: list[SpecOp] = []
        for op in block.ops:
            if isinstance(op, SpecOp) and _is_update(op):
                for new, old, _ in op._shared():
                    new.replace_all_uses_with(old)  # they are the same memory
                run.append(op)
            elif isinstance(op, SourceOp) or (op._results and all(x.constant is not None for x in op._results)):
                ops.append(op)  # it reads no memory, so it may pass the run
            else:
                ops += [*_staged(run, aliases), op]
                run = []
        block.replace_ops(ops + _staged(run, aliases))


def _is_update(op: SpecOp) -> bool:
    definition = op.definition
    if not op.inplace or definition.pick_targets is None or definition.has_views or definition.has_lists:
        return False
    return "SideEffectTrait" not in definition.traits and not any(
        map(is_symbolic, op.arguments()[len(definition.inputs) :])
    )


def _staged(run: list[SpecOp], aliases: Aliases) -> list[Operation]:
    """Each op goes into the first stage after those of the ops that it must follow."""
    stages: list[list[SpecOp]] = []
    last_read: dict[Value, int] = {}
    last_write: dict[Value, int] = {}
    for op in run:
        read = [aliases.root(value) for value in flatten([*op._inputs(), op._skip()]) if value is not None]
        written = aliases.written_by(op)
        stage = 1 + max(-1, *(last_write.get(x, -1) for x in read), *(last_read.get(x, -1) for x in written))
        last_read.update({root: max(stage, last_read.get(root, 0)) for root in read})
        last_write.update(dict.fromkeys(written, stage))
        if stage == len(stages):
            stages.append([])
        stages[stage].append(op)
    return [GroupOp.around(stage) if len(stage) > 1 else stage[0] for stage in stages]
