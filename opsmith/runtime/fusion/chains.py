"""Joins sweeps of one shape into a sweep whose body calls theirs, for a back end that has no row kernels."""

from __future__ import annotations

import ast
import functools
from dataclasses import dataclass, replace
from typing import Any, Self

from opsmith.runtime import dtypes
from opsmith.runtime.compiler.synthesis import assign, build_function, call, return_variables, variable
from opsmith.runtime.fusion.dependence import Node
from opsmith.runtime.fusion.grouping import Unfit, fused_names
from opsmith.runtime.plans.buffer import Buffer, Slot
from opsmith.runtime.plans.marks import Elementwise
from opsmith.runtime.plans.plan import Launch, PerTensor, Sweep, slots_in

_LONGEST = 24  # beyond this, registers spill and compiling takes long
# A body, the names of its arguments (None for an absent one), and the name and kind of each result.
_Line = tuple[Elementwise, tuple[str | None, ...], tuple[tuple[str, str], ...]]


@dataclass(frozen=True)
class Chain:
    sweeps: dict[int, Sweep]

    @classmethod
    def of(cls, node: Node) -> Self:
        sweep = node.launch
        if not isinstance(sweep, Sweep):
            raise Unfit("it is not elementwise")
        operands = [x.buffer if isinstance(x, PerTensor) else x for x in (*sweep.inputs, *sweep.outputs)]
        if any(isinstance(x, Buffer) and x.dtype not in (sweep.real, dtypes.bool_) for x in operands):
            raise Unfit("it rounds or wraps its values")
        is_new = all(x is None or (isinstance(x, Buffer) and x.slot.nbytes is not None) for x in sweep.outputs)
        if not is_new or any(isinstance(x, (str, tuple)) for x in operands):
            raise Unfit("it works in place, or takes text or a list")
        return cls({node.index: sweep})

    def joined(self, later: Self, *, is_needed: bool) -> Self:
        sweeps = dict(sorted((self.sweeps | later.sweeps).items()))
        if not is_needed or len(sweeps) > _LONGEST or len({(x.shape, x.real) for x in sweeps.values()}) > 1:
            raise Unfit("they differ in shape or dtype, or are too many")
        made: dict[Slot, Buffer] = {}
        touched: set[Slot] = set()
        for sweep in sweeps.values():
            if any(made.get(slot, x) != x for x in sweep.inputs for slot in slots_in([x])):
                raise Unfit("one reads a view of what another writes")
            touched.update(slots_in(sweep.inputs))
            if not touched.isdisjoint(slots_in(sweep.outputs)):
                raise Unfit("one overwrites what another uses")
            touched.update(slots_in(sweep.outputs))
            made |= {x.slot: x for x in sweep.outputs if x is not None}
        return type(self)(sweeps)

    def launches(self, private: set[Slot]) -> list[Launch]:
        sweeps = list(self.sweeps.values())
        made: dict[Buffer, str] = {}
        inputs: list[Any] = []

        def name_of(value: Any) -> str | None:
            if value is None or value in made:
                return made.get(value)
            if not (isinstance(value, Buffer) and value in inputs):
                inputs.append(value)
                return f"x{len(inputs) - 1}"
            return f"x{inputs.index(value)}"

        lines: list[_Line] = []
        for sweep in sweeps:
            arguments = tuple(map(name_of, sweep.inputs))
            results = [(made.setdefault(x, f"y{len(made)}"), x.dtype.kind) if x else ("_", "") for x in sweep.outputs]
            lines.append((sweep.body, arguments, tuple(results)))
        kept = tuple(x for x in made if x.slot not in private) or tuple(made)[-1:]
        body = _joined(tuple(lines), len(inputs), tuple(made[x] for x in kept))
        op_name, origin = fused_names(sweeps)
        return [replace(sweeps[0], body=body, inputs=tuple(inputs), outputs=kept, op_name=op_name, origin=origin)]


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
    return Elementwise(function, dtypes.ALL_DTYPES, {}, any(body.check_bounds for body in bodies.values()))
