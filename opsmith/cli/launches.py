"""What the fuser makes of an `@arraywise` op and of its gradient, for `opsmith show`. Nothing is run."""

from __future__ import annotations

import itertools
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from opsmith.codegen.errors import OutputError, UsageError
from opsmith.loading import author_errors_reported
from opsmith.runtime.core.lists import flatten
from opsmith.runtime.core.meta import Meta, Shape, dense_strides
from opsmith.runtime.dtypes import DType
from opsmith.runtime.fusion import recorded_notes
from opsmith.runtime.ir.derived_op import gradient_class
from opsmith.runtime.ops.definition import OpDefinition
from opsmith.runtime.ops.inference import infer
from opsmith.runtime.ops.lowering import finish, lower_call
from opsmith.runtime.planning.context import Context, NeedsData
from opsmith.runtime.plans.buffer import Buffer, Slot
from opsmith.runtime.plans.plan import Call, Launch, LibraryCall, Loop, Plan
from opsmith.runtime.plans.rows import RowKernel
from opsmith.testing.cases import Case, Draw, map_inputs
from opsmith.testing.search import Search

_WIDTH = 120


def parse_shapes(options: Sequence[str]) -> dict[str, Shape]:
    shapes = {}
    for option in options:
        match = re.fullmatch(r"(\w+)=((?:[0-9]{1,15}(?:,[0-9]{1,15})*)?)", option)
        if match is None:
            raise UsageError(f"--shape must be like x=2000,768, got {option!r}")
        if match[1] in shapes:
            raise UsageError(f"--shape is given twice for {match[1]!r}")
        shapes[match[1]] = tuple(int(size) for size in match[2].split(",") if size)
    return shapes


def launch_report(op: OpDefinition, dtype: DType, shapes: Mapping[str, Shape], *, is_derived: bool) -> list[str]:
    """The lines for a sample call, in which the named inputs have `shapes`."""
    names = [spec.name for spec in op.inputs]
    if unknown := [name for name in shapes if name not in names]:
        raise UsageError(f"--shape names {unknown[0]!r}, but the inputs of {op.name} are {', '.join(names)}")
    with author_errors_reported(f"{op.name} cannot be planned"):
        search = Search(op, dtype)
        case = next(iter(search), None)
        if case is not None:
            return list(_report(_reshaped(case, shapes), is_derived))
    reason = f" ({search.first_refusal[1]})" if search.first_refusal else ""
    raise OutputError(f"no valid {dtype} input could be made for {op.name}{reason}; give its spec `samples`")


def _reshaped(case: Case, shapes: Mapping[str, Shape]) -> Case:
    values = list(case.values)
    for at, spec in enumerate(case.op.inputs):
        if spec.name in shapes:
            draws = flatten([values[at] or case.draws()[0]])
            draws = [Draw(shapes[spec.name], draw.dtype) for draw in draws]
            values[at] = draws if spec.is_list else draws[0]
    return replace(case, values=tuple(values))


def _report(case: Case, is_derived: bool) -> Iterator[str]:
    op, metas = case.op, case.map(lambda draw: draw.meta)
    count, inplace = len(op.inputs), op.name.endswith("_")
    yield f"Launches for {re.sub(r' in [-0-9.e]+', '', str(case))}:"
    yield from _planned(op, metas, inplace)
    wanted = tuple(any(map(_is_float, flatten([x]))) for x in metas[:count])
    outputs = infer(op, metas, inplace=False).outputs if is_derived and any(wanted) else ()
    if outputs and not any(meta is not None and -1 in meta.shape for meta in flatten(outputs)):
        grads = [x if any(map(_is_float, flatten([x]))) else None for x in outputs]
        attributes = metas[count : len(metas) - op.selective]
        yield "Launches for its gradient:"
        yield from _planned(gradient_class(op).definition, [*metas[:count], *grads, *attributes, wanted], False)


def _is_float(meta: Meta | None) -> bool:
    return meta is not None and meta.dtype.kind == "float"


def _planned(op: OpDefinition, metas: Sequence[object], inplace: bool) -> Iterator[str]:
    context = Context()

    def parameter(meta: Meta) -> Buffer:
        context._parameters.append(slot := Slot())
        return Buffer(slot, meta.shape, meta.dtype, dense_strides(meta.shape))

    try:
        with recorded_notes() as notes:
            plan = finish(context, flatten(lower_call(context, op, map_inputs(op, metas, parameter), inplace=inplace)))
    except NeedsData:
        yield "  They depend on the elements of an array, and so are planned anew on every call."
        return
    lines = [*_lines(plan, op.name, "  "), *(f"  Note on {note.op_name}: {note.reason}" for note in notes)]
    for line, repeats in itertools.groupby(line.replace(f"{op.name}: ", "") for line in lines):
        times, margin = len(list(repeats)), " " * (len(line) - len(line.lstrip()) + 4)
        yield from textwrap.wrap(line + f" ({times} times)" * (times > 1), _WIDTH, subsequent_indent=margin)


def _lines(plan: Plan, whole: str, margin: str) -> Iterator[str]:
    for launch in (launch for step in plan.steps for launch in step):
        if isinstance(launch, Loop):
            how = "shared by the threads" if launch.shared else "in order"
            yield f"{margin}loop of {launch.count}, {how}{', as a fallback' * bool(launch.skips)}:"
            yield from _lines(launch.body, whole, margin + "  ")
        else:
            members = launch.members if isinstance(launch, RowKernel) else (launch,)
            parts = " + ".join(member.op_name for member in members if member.op_name != whole)
            yield f"{margin}{_described(launch)}{f': {parts}' if parts else ''}"


def _described(launch: Launch) -> str:
    if isinstance(launch, Call):
        return f"kernel {launch.kernel.name}"
    if isinstance(launch, LibraryCall):
        return "library call"
    if isinstance(launch, RowKernel):
        shape = [*launch.rows, *launch.lengths[:1]]
        return f"fused kernel over {shape}" if launch.members else "kernel that combines the partial results"
    shapes = (x.shape for x in (*launch.inputs, *launch.outputs) if isinstance(x, Buffer))
    return f"{type(launch).__name__.lower()} over {list(next(shapes, ()))}"
