"""Joins the sweeps of a fused op into one, whose body calls theirs."""

from __future__ import annotations

import ast
import functools
from collections.abc import Sequence
from typing import Any

from opsmith.runtime.compiler.synthesis import assign, build_function, call, return_variables, variable
from opsmith.runtime.dtypes import ALL_DTYPES
from opsmith.runtime.planning.context import Context
from opsmith.runtime.plans.buffer import Buffer, Slot
from opsmith.runtime.plans.marks import Elementwise
from opsmith.runtime.plans.plan import Launch, PerTensor, Sweep

# A body, the names of its arguments (None for an absent one), and the name and kind of each result.
_Line = tuple[Elementwise, tuple[str | None, ...], tuple[tuple[str, str], ...]]


def join_sweeps(context: Context, launches: Sequence[Launch], kept: Sequence[Buffer]) -> bool:
    """Plan one launch that writes only `kept`. Returns False, having planned nothing, if the sweeps do not line up."""
    sweeps = [launch for launch in launches if isinstance(launch, Sweep)]
    if not sweeps or len(sweeps) != len(launches) or len({(sweep.shape, sweep.real) for sweep in sweeps}) != 1:
        return False
    made: dict[Slot, str] = {}
    inputs: list[Any] = []
    lines: list[_Line] = []

    def name_of(value: Any) -> str | None:
        if value is None:
            return None
        if isinstance(value, Buffer) and value.slot in made:
            return made[value.slot]
        if not (isinstance(value, Buffer) and value in inputs):
            inputs.append(value)
            return f"x{len(inputs) - 1}"
        return f"x{inputs.index(value)}"

    for sweep in sweeps:
        operands = (*sweep.inputs, *sweep.outputs)
        if any(isinstance(x, PerTensor) and (x.buffer.slot in made or x in sweep.outputs) for x in operands):
            return False
        arguments = tuple(map(name_of, sweep.inputs))
        results = tuple(
            ("_", "") if x is None else (made.setdefault(x.slot, f"y{len(made)}"), x.dtype.kind) for x in sweep.outputs
        )
        lines.append((sweep.body, arguments, results))
    if not all(buffer.slot in made for buffer in kept):
        return False
    context.op_name = " + ".join(sweep.op_name for sweep in sweeps)
    body = _joined(tuple(lines), len(inputs), tuple(made[buffer.slot] for buffer in kept))
    context.map(body, *inputs, out=tuple(kept), dtype=sweeps[0].real)
    return True


@functools.lru_cache(maxsize=1024)
def _joined(lines: tuple[_Line, ...], count: int, returned: tuple[str, ...]) -> Elementwise:
    bodies: dict[str, Elementwise] = {}
    statements = []
    for index, (body, arguments, results) in enumerate(lines):
        bodies[f"f{index}"] = body
        values = [ast.Constant(None) if name is None else variable(name) for name in arguments]
        statements.append(assign([name for name, _ in results], call(f"f{index}", values)))
        for name, kind in results:
            if kind:  # convert it, as a store would
                statements.append(assign([name], call(kind, [variable(name)])))
    statements.append(return_variables(returned))
    function = build_function("fused", [f"x{index}" for index in range(count)], statements, bodies)
    return Elementwise(function, ALL_DTYPES, {}, any(body.check_bounds for body in bodies.values()))
