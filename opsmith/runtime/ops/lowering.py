"""Lowers one op call to launches. Eager mode, groups and programs all come through `lower_call`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

from opsmith.runtime.backend import Run, default_place, get_backend, misplaced
from opsmith.runtime.compiler.constants import require_unchanged
from opsmith.runtime.core.caching import remember
from opsmith.runtime.core.lists import flatten, lengths, regroup
from opsmith.runtime.core.meta import Layout, Meta, shapes_agree
from opsmith.runtime.fusion import fuse
from opsmith.runtime.ops.definition import MAX_PLANS, Input, OpDefinition
from opsmith.runtime.ops.inference import Inferred, in_context, infer, is_per_tensor, members
from opsmith.runtime.ops.master_weights import MASTER, refresh_masters, with_current_master
from opsmith.runtime.planning.bodies import tracer
from opsmith.runtime.planning.context import Context, NeedsData, NeedsNumbers
from opsmith.runtime.planning.copying import require_writable, zeros_view
from opsmith.runtime.planning.write_checks import WriteGuard
from opsmith.runtime.plans.buffer import Buffer, Number
from opsmith.runtime.plans.marks import Arraywise, Elementwise, Kernel, View
from opsmith.runtime.plans.plan import Origin, PerTensor, Plan


def prepare_call(op: OpDefinition, arguments: Sequence[Any], *, inplace: bool, known: Collection[int] = ()) -> Run:
    """A function of `op.run_arguments(...)` for every call whose key equals this one's.

    It returns all outputs, or the only one bare. The outputs that it writes in place come back as None.
    The run-time attributes at the positions `known` are planned for as they are now.
    """
    complex_at = [at for at in op._runtime_positions if isinstance(arguments[at], complex) and at not in known]
    if complex_at:  # a launch takes each number as one word
        return _planned_by_value(op, _call_maker(op, arguments), inplace, [*known, *complex_at])
    context = Context(backend_of(op, arguments))
    declared = declare(context, op, arguments)
    try:
        return _prepare(context, op, [arguments[at] if at in known else x for at, x in enumerate(declared)], inplace)
    except NeedsNumbers as need:
        needed = [at for at, x in enumerate(declared) if isinstance(x, Number) and x.slot in need.slots]
        return _planned_by_value(op, _call_maker(op, arguments), inplace, [*known, *needed])
    except NeedsData:
        make_call = _call_maker(op, arguments)

    def plan_and_run(*flat: Any) -> Any:
        call = make_call(flat)
        live = Context(backend_of(op, call), live=True)
        return _prepare(live, op, declare(live, op, call), inplace)()

    return plan_and_run


_CallMaker = Callable[[Sequence[object]], list[object]]


def _call_maker(op: OpDefinition, arguments: Sequence[Any]) -> _CallMaker:
    """The inverse of `op.run_arguments`, for calls with the key of this one."""
    sizes = [len(value or ()) if spec.is_list else None for spec, value in zip(op.inputs, arguments, strict=False)]
    attributes = list(zip(op.attributes, arguments[len(op.inputs) :], strict=True))

    def make_call(flat: Sequence[object]) -> list[object]:
        numbers = iter(flat[sum(1 if size is None else size for size in sizes) :])
        return [*regroup(flat, sizes), *(next(numbers) if spec.runtime else value for spec, value in attributes)]

    return make_call


def _planned_by_value(op: OpDefinition, make_call: _CallMaker, inplace: bool, known: Sequence[int]) -> Run:
    """Keeps a plan for each value of the run-time attributes that are complex, or that a body looks at."""
    plans: dict[object, Run] = {}
    runtime = [at for at, spec in enumerate(op.attributes, len(op.inputs)) if spec.runtime]
    from_end = [runtime.index(at) - len(runtime) for at in known]
    has_complex = any(op.attributes[at - len(op.inputs)].type == "Scalar" for at in known)

    def run(*flat: Any) -> Any:
        key = tuple([_as_key(flat[at]) for at in from_end])
        found = plans.get(key)
        if found is None:
            found = remember(plans, key, prepare_call(op, make_call(flat), inplace=inplace, known=known), MAX_PLANS)
        return found(*([0.0 if x.__class__ is complex else x for x in flat] if has_complex else flat))

    return run


def _as_key(number: complex) -> object:
    """Its text tells -0.0 from 0.0, and makes a NaN equal to itself."""
    return number if number and number == number and not isinstance(number, complex) else repr(number)


def finish(context: Context, results: Sequence[Buffer | None], *, are_parameters_apart: bool = True) -> Plan:
    """The plan of eager calls. A body's launches are fused, while those that a lowering chose stand as they are."""
    plan = context.finish(results)
    return fuse(plan, are_parameters_apart=are_parameters_apart) if context._has_bodies else plan


def _prepare(context: Context, op: OpDefinition, declared: Sequence[Any], inplace: bool) -> Run:
    outputs = lower_call(context, op, declared, inplace=inplace)
    if inplace:
        outputs = [None if spec.inplace else value for spec, value in zip(op.outputs, outputs, strict=True)]
    sizes, bare = lengths(outputs), len(outputs) == 1
    has_lists = any(size is not None for size in sizes)
    run = get_backend(context.backend).prepare(finish(context, flatten(outputs)), bare=bare and not has_lists)
    if not has_lists:
        return run
    return lambda *flat: list(run(*flat)) if bare else tuple(regroup(run(*flat), sizes))


def backend_of(op: OpDefinition, arguments: Sequence[Any]) -> str:
    """Where an eager call runs: at a Place attribute if it has one, or else with its tensors, which must agree."""
    tensors = [
        (spec, tensor)
        for spec, value in zip(op.inputs, arguments, strict=False)
        for tensor in flatten([value])
        if tensor is not None
    ]
    read = [(spec.name, tensor.place) for spec, tensor in tensors if not spec.shape_only]
    attributes = zip(op.attributes, arguments[len(op.inputs) :], strict=True)
    named = [(spec.name, value) for spec, value in attributes if spec.type == "Place" and value is not None]
    places = sorted(named + read, key=lambda item: item[0] not in op.backend)
    for name, place in places[1:]:
        if place != places[0][1]:
            raise misplaced(f"{op.name}: argument {name!r}", place, repr(places[0][0]), places[0][1])
    return str(places[0][1] if places else tensors[0][1].place if tensors else default_place[0])


def declare(context: Context, op: OpDefinition, arguments: Sequence[Any]) -> list[Any]:
    """The arguments of an eager call as parameters of a plan, in the order of `op.run_arguments`."""

    def parameter(spec: Input, tensor: Any) -> Any:
        if spec.shape_only and tensor is not None and tensor._layout.backend != context.backend:
            tensor = zeros_view(
                Layout.of(tensor._layout.shape, tensor.dtype, None, context.backend)
            )  # it is never read
        return context.parameter(tensor)

    inputs = [
        ([parameter(spec, item) for item in value] if value else None) if spec.is_list else parameter(spec, value)
        for spec, value in zip(op.inputs, arguments, strict=False)
    ]
    attributes = zip(op.attributes, arguments[len(op.inputs) :], strict=True)
    return inputs + [context.parameter(value) if spec.runtime else value for spec, value in attributes]


def lower_call(context: Context, op: OpDefinition, arguments: Sequence[Any], *, inplace: bool) -> list[Any]:
    """Plan a call on Buffers, and return a Buffer, a list of them or None for each output."""
    metas = [_each(lambda buffer: buffer.meta, value) for value in arguments[: len(op.inputs)]]
    metas += arguments[len(op.inputs) :]
    inferred = infer(op, metas, inplace=inplace, backend=context.backend)
    values = dict(zip(op.argument_names, arguments, strict=True))
    if context._whole:
        context.op_name = f"{context._whole}: {op.name}"
    else:
        context.op_name, context._origin = op.name, Origin(op.name)
    try:
        with context.skipped_if(values[op.skip_if] if op.skip_if else None):
            return _lower(context, op, inferred, values, inplace)
    except (ValueError, IndexError, MemoryError) as error:
        raise in_context(error, op, metas) from None
    finally:
        context._guard = None


def _each(function: Callable[[Any], Any], value: Any) -> Any:
    return None if value is None else list(map(function, value)) if isinstance(value, list) else function(value)


def _lower(context: Context, op: OpDefinition, inferred: Inferred, values: dict[str, Any], inplace: bool) -> list[Any]:
    kernel = inferred.kernel
    wanted = values[op.attributes[-1].name] if op.selective else [True] * len(op.outputs)
    if len(wanted) != len(op.outputs):
        raise ValueError(f"_wanted needs a flag for each of the {len(op.outputs)} outputs, got {len(wanted)}")
    targets = [values[spec.inplace] if inplace and spec.inplace else None for spec in op.outputs]
    for spec, target in zip(op.outputs, targets, strict=True):
        _each(lambda buffer: require_writable(buffer, repr(spec.inplace)), target)  # noqa: B023
    # A body's results are all computed before any target is written. The fuser removes the copies that it safely can.
    writes_directly = isinstance(kernel, Elementwise) or (_writes_in_place(op) and not isinstance(kernel, Arraywise))
    if inplace and writes_directly:
        values = values | _read_before_written(context, op, values, flatten(targets))

    def allocate(meta: Meta) -> Any:
        is_returned = isinstance(kernel, (View, Arraywise)) or -1 in meta.shape
        return meta if is_returned else context.scratch(meta.shape, meta.dtype)

    outputs = []
    for spec, meta, target, needed in zip(op.outputs, inferred.outputs, targets, wanted, strict=True):
        omitted = not needed and (spec.optional or not isinstance(kernel, Kernel))
        outputs.append(None if omitted else target if target and writes_directly else _each(allocate, meta))

    if isinstance(kernel, Elementwise):
        _sweep(context, op, inferred, kernel, values, outputs)
    else:
        if inplace and any(spec.inplace == MASTER for spec in op.outputs):
            refresh_masters(context, values)
        if isinstance(kernel, Arraywise):
            outputs = _trace(context, op, values, outputs, targets)
        else:
            outputs = _launch(context, op, inferred, values, outputs)
    for index, target in enumerate(targets):
        if target and not op.outputs[index].view:
            for source, into in context.each(zip(flatten([outputs[index]]), flatten([target]), strict=True)):
                context.copy(source, into)
            outputs[index] = target
    return [output if needed else None for output, needed in zip(outputs, wanted, strict=True)]


def _writes_in_place(op: OpDefinition) -> bool:
    """A kernel that also has an out-of-place form must say that its output may be its input."""
    return op.name.endswith("_") or "InPlaceKernelTrait" in op.traits


def _read_before_written(
    context: Context, op: OpDefinition, values: dict[str, Any], targets: list[Any]
) -> dict[str, Any]:
    """Copies of the inputs that lie on a target's memory, as in a program's `x[1:] = x[:-1]`."""
    slots = {target.slot for target in targets if target}

    def safe(buffer: Buffer) -> Buffer:
        if buffer.slot not in slots:
            return buffer
        copy = context.scratch(buffer.shape, buffer.dtype)
        context.copy(buffer, copy)
        return copy

    return {spec.name: _each(safe, values[spec.name]) for spec in op.inputs if spec.name not in op.written_names}


def _sweep(
    context: Context,
    op: OpDefinition,
    inferred: Inferred,
    body: Elementwise,
    values: dict[str, Any],
    outputs: list[Any],
) -> None:
    specs = {spec.name: spec for spec in op.inputs}
    for index, member in context.each(enumerate(members(op, values))):
        results = [output[index] if isinstance(output, list) else output for output in outputs]
        if any(isinstance(result, Meta) for result in results):
            raise ValueError("infer_meta left a size of an elementwise output unknown")
        for position, spec in enumerate(op.outputs):
            if spec.inplace and results[position] and is_per_tensor(specs[spec.inplace], member[spec.inplace]):
                results[position] = PerTensor(results[position])
        rank = next((result.ndim for result in results if isinstance(result, Buffer)), 0)
        operands = dict(member)
        for name in specs:
            if member[name] is not None and is_per_tensor(specs[name], member[name]):
                operands[name] = PerTensor(member[name])
            elif member[name] is not None and member[name].size == 1 and member[name].ndim > rank:
                operands[name] = member[name].reshape()
        swept, inputs = with_current_master(
            body, inferred.function.parameters, inferred.function.select(operands), member
        )
        context.map(swept, *inputs, out=results, dtype=inferred.dtype)


def _trace(
    context: Context, op: OpDefinition, values: dict[str, Any], metas: list[Any], targets: list[Any]
) -> list[Any]:
    def stored(buffer: Buffer, meta: Meta, target: object) -> Buffer:
        if buffer.size == 1 and not meta.shape:
            buffer = buffer.reshape()
        return buffer if target else context.contiguous(buffer, meta.dtype)  # where half precision is rounded

    results, outputs = tracer().lower_op(context, op, values), list[Any]()
    for spec, result, meta, target in zip(op.outputs, results, metas, targets, strict=True):
        if meta is None:
            outputs.append(None)
            continue
        buffers, promised = flatten([result]), flatten([meta])
        if result is None:
            raise ValueError(f"its body gives no result for {spec.name!r}, but infer_meta says that there is one")
        if len(buffers) == len(promised):
            buffers = [stored(buffer, item, target) for buffer, item in zip(buffers, promised, strict=True)]
        _check_result(spec.name, buffers, promised, written=bool(spec.inplace))
        outputs.append(buffers if spec.is_list else buffers[0])
    return outputs


def _launch(
    context: Context, op: OpDefinition, inferred: Inferred, values: dict[str, Any], outputs: list[Any]
) -> list[Any]:
    def promoted(buffer: Buffer) -> Buffer:
        return buffer if buffer.dtype is inferred.dtype else context.contiguous(buffer, inferred.dtype)

    given = values | {s.name: _each(promoted, values[s.name]) for s in op.inputs if s.promote or s.castable}
    kernel, arguments = inferred.kernel, inferred.function.select(given)
    returned = None
    # The conformance tests audit the writes of built-in ops, so planning them need not.
    guard = None if kernel.is_built_in else WriteGuard({s.name: given[s.name] for s in op.inputs}, outputs)
    context._guard = guard
    if not isinstance(kernel, Kernel):
        if guard:
            require_unchanged(kernel.function, is_compiled=False)
        returned = kernel(context, *arguments, *outputs)
    elif not any(isinstance(output, Meta) for output in flatten(outputs)):
        context.launch(kernel, *(_as_kernel_argument(value) for value in arguments), out=tuple(outputs))
    if returned is not None:
        outputs = [returned] if len(outputs) == 1 else list(returned)
    context._guard = None
    if guard:
        guard.finish(outputs)
    if len(outputs) != len(op.outputs):
        raise ValueError(f"its lowering returned {len(outputs)} results for {len(op.outputs)} outputs")

    taken = {buffer.slot for buffer in flatten(values[spec.name] for spec in op.inputs) if buffer}

    def own(buffer: Buffer) -> Buffer:
        """Only a declared view may share memory with an input, a constant or another output."""
        if buffer.slot in taken or buffer.slot.fixed is not None or not buffer.is_contiguous:
            source, buffer = buffer, context.scratch(buffer.shape, buffer.dtype)
            context.copy(source, buffer)
        taken.add(buffer.slot)
        return buffer

    for index, (spec, output, meta) in enumerate(zip(op.outputs, outputs, inferred.outputs, strict=True)):
        output = list(output) if isinstance(output, tuple) else output
        if output is not None:
            _check_result(spec.name, flatten([output]), flatten([meta]), written=bool(spec.inplace))
        is_target = spec.inplace and output is values[spec.inplace] and _writes_in_place(op)
        outputs[index] = output if spec.view or is_target else _each(own, output)
    return outputs


def _as_kernel_argument(value: Any) -> Any:
    """Lists of numbers become arrays, so that their length is not compiled in."""
    return list(value) if isinstance(value, tuple) and not any(isinstance(item, str) for item in value) else value


def _check_result(name: str, buffers: list[Any], metas: list[Any], *, written: bool) -> None:
    if not all(isinstance(buffer, Buffer) for buffer in buffers):
        raise ValueError(f"the size of {name!r} is unknown or it is a view, so a lowering must return its buffer")
    agree = len(buffers) == len(metas) and all(
        meta is not None and shapes_agree(b.shape, meta.shape) and (written or b.dtype is meta.dtype)
        for b, meta in zip(buffers, metas, strict=True)
    )
    if not agree:
        made, promised = (", ".join(map(str, items)) for items in ([b.meta for b in buffers], metas))
        raise ValueError(f"its lowering made {made} for {name!r}, but infer_meta says {promised}")
