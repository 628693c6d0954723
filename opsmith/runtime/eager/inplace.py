"""The in-place form of any op: version counters, overlapping inputs, and gradients."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from opsmith.runtime.autograd.aliasing import adopt_history, base_of, link_view, refresh_views
from opsmith.runtime.autograd.node import MissingGradNode
from opsmith.runtime.backend import Run
from opsmith.runtime.core.caching import remember
from opsmith.runtime.core.lists import flatten
from opsmith.runtime.core.mode import mode
from opsmith.runtime.core.roles import roles
from opsmith.runtime.dtypes import only_rounds
from opsmith.runtime.ops.definition import MAX_PLANS, OpDefinition
from opsmith.runtime.ops.lowering import prepare_call
from opsmith.runtime.planning.copying import copy_into, copy_of, require_writable
from opsmith.runtime.tensor import Tensor


def update(op: OpDefinition, key: object, functional: Callable[..., Any] | None, arguments: Sequence[Any]) -> Any:
    if op.has_views:
        assert functional is not None
        return through_functional(op, functional, op.check(*arguments))
    run = op.inplace_plans.get(key) or plan_inplace(op, key, arguments)
    flat = op.run_arguments(arguments)
    recording = mode.grad_enabled and any_history(flat)
    written = targets_of(op, arguments)
    if recording and functional is not None:
        return through_functional(op, functional, arguments)
    if overlaps(written, flat):
        run, flat = _plan_with_copies(op, arguments, written)
    for journal in mode.journals:
        for tensor in written:
            journal.note_write(tensor)
    try:
        fresh = run(*flat)
    finally:
        for tensor in written:
            tensor._storage.version += 1
    outputs = (fresh,) if len(op.outputs) == 1 else fresh
    if recording:
        _refuse_gradients(op, arguments, written, outputs)
    return results_of(op, arguments, outputs)


def plan_inplace(op: OpDefinition, key: object, arguments: Sequence[Any]) -> Run:
    op.check_call(arguments)
    return remember(op.inplace_plans, key, prepare_call(op, arguments, inplace=True), MAX_PLANS)


def _refuse_gradients(
    op: OpDefinition, arguments: Sequence[object], written: list[Tensor], outputs: Sequence[object]
) -> None:
    """The op has no gradient, so make it an error to ask for one through anything that it has computed."""
    sources = tracked_sources(op, arguments)
    for base in map(base_of, written):
        if not base.is_leaf or (sources and not base._tracked):
            MissingGradNode(op, (base, *sources), (base,))
            refresh_views(base)
    if "ForwardOnlyTrait" not in op.traits:
        MissingGradNode(op, arguments[: len(op.inputs)], outputs)


def tracked_sources(op: OpDefinition, arguments: Sequence[object]) -> list[Tensor]:
    """The inputs that an in-place call only reads, and that a gradient should flow back to."""
    if "ForwardOnlyTrait" in op.traits:
        return []
    read = (arguments[at] for at, spec in enumerate(op.inputs) if at not in op.targets and not spec.shape_only)
    return [tensor for tensor in flatten(read) if tensor is not None and tensor._tracked]


def any_history(values: Sequence[Any]) -> bool:
    """Whether a gradient flows through one of these, or through the tensor that it is a view of."""
    for value in values:
        if isinstance(value, Tensor) and (value._tracked or (value._base is not None and value._base._tracked)):
            return True
    return False


def targets_of(op: OpDefinition, arguments: Sequence[Any]) -> list[Tensor]:
    written = []
    for position in op.written_positions:
        if (value := arguments[position]) is not None:
            written.append(value)
    return flatten(written) if op.has_lists else written


def results_of(op: OpDefinition, arguments: Sequence[Any], fresh: Sequence[Any]) -> Any:
    if op.pick_targets is not None:
        return op.pick_targets(arguments)
    return op.returned([new if at is None else arguments[at] for at, new in zip(op.targets, fresh, strict=True)])


def overlaps(written: list[Tensor], flat: list[Any]) -> bool:
    """Whether a written tensor shares its storage with another argument."""
    seen: set[object] = set()
    shared: set[object] = set()
    for value in flat:
        if isinstance(value, Tensor):
            (shared if value._storage in seen else seen).add(value._storage)
    return bool(shared) and any(tensor._storage in shared for tensor in written)


def _plan_with_copies(op: OpDefinition, arguments: Sequence[Any], written: list[Tensor]) -> tuple[Run, list[object]]:
    """A plan and its arguments, which read from copies of the inputs that the call would overwrite as it goes."""
    spans: dict[object, list[tuple[int, int]]] = {}
    for tensor in (tensor for tensor in written if tensor.size):
        spans.setdefault(tensor._storage, []).append(byte_span(tensor))
    for same in spans.values():
        same.sort()
        if any(start < end for (_, end), (start, _) in itertools.pairwise(same)):
            raise ValueError(f"{op.name}: two of the tensors that it writes share memory")

    def safe(value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return list(map(safe, value))
        return copy_of(value) if value is not None and value._storage in spans else value

    count = len(op.inputs)
    inputs = [value if at in op.targets else safe(value) for at, value in enumerate(arguments[:count])]
    changed = (*inputs, *arguments[count:])
    key = ("copied", call_key(op, changed))
    return op.inplace_plans.get(key) or plan_inplace(op, key, changed), op.run_arguments(changed)


def byte_span(tensor: Tensor) -> tuple[int, int]:
    """The addresses of its first byte, and of the one after its last."""
    layout, size = tensor._layout, tensor.dtype.itemsize
    reach = [stride * (count - 1) * size for count, stride in zip(layout.shape, layout.strides, strict=True)]
    return tensor._address + sum(r for r in reach if r < 0), tensor._address + sum(r for r in reach if r > 0) + size


def call_key(op: OpDefinition, arguments: Sequence[Any]) -> tuple[Any, ...]:
    """A key with the same information as the one that the generated dispatcher builds inline."""
    key: list[Any] = [op]
    for spec, value in zip(op.inputs, arguments, strict=False):
        key.append(None if value is None else tuple([t._layout for t in value]) if spec.is_list else value._layout)
    for attribute, value in zip(op.attributes, arguments[len(op.inputs) :], strict=True):
        key.append(value.__class__ if attribute.runtime else (value.__class__, value or repr(value)))
    return tuple(key)


def through_functional(op: OpDefinition, functional: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    """Compute out of place and copy back, so that the gradient sees the old values."""
    count = len(op.inputs)
    op.check_inputs(arguments[:count])
    inputs, recording = list(arguments[:count]), mode.grad_enabled
    for spec, position in zip(op.outputs, op.targets, strict=True):
        if position is None or arguments[position] is None:
            continue
        for tensor in flatten([arguments[position]]):
            base = tensor if spec.view else base_of(tensor)
            if recording and base._tracked and base.is_leaf:
                raise ValueError(
                    f"{op.name}: {spec.inplace!r} is a leaf that needs a gradient, or a view of one, "
                    "so it can be changed in place only under no_grad()"
                )
            if not spec.view:
                require_writable(tensor._layout, f"{op.name}: {spec.inplace!r}")
        stand_in = _alias if spec.view else roles.copy
        old = arguments[position]
        inputs[position] = list(map(stand_in, old)) if spec.is_list else stand_in(old)
    written = {tensor._storage for tensor in targets_of(op, arguments)}
    for position, value in enumerate(inputs):  # as in `x.multiply_(x)`
        if position not in op.targets and isinstance(value, Tensor) and value._storage in written:
            inputs[position] = roles.copy(value)

    returned = functional(*inputs, *arguments[count:])
    shown = [(spec, at) for spec, at in zip(op.outputs, op.targets, strict=True) if not spec.intermediate]
    results = list(returned) if len(shown) > 1 else [returned]
    writes = []
    for index, (spec, position) in enumerate(shown):
        if position is not None and arguments[position] is not None:
            pairs = zip(flatten([arguments[position]]), flatten([results[index]]), strict=True)
            writes += [
                (spec, target, value if spec.view else _fitted(op, spec, target, value)) for target, value in pairs
            ]
            results[index] = arguments[position]
    for spec, target, value in writes:
        if spec.view:
            _become(target, value)
        else:
            copy_into(target, value)
            if recording:
                adopt_history(target, value)
    return tuple(results) if len(results) > 1 else results[0]


def replace_with(caller: str, target: Tensor, compute: Callable[[Tensor], Tensor]) -> Tensor:
    """Point a tensor at what is computed from it, which may have another shape or dtype."""
    if not isinstance(target, Tensor) or mode.handler is not None:
        raise NotImplementedError(f"{caller}: a tensor cannot change its memory in a program; use the plain form")
    if mode.grad_enabled and target._tracked and target.is_leaf:
        raise ValueError(f"{caller}: a leaf that needs a gradient can be changed in place only under no_grad()")
    _become(target, compute(_alias(target)))
    target._tracked = target._tracked and target.dtype.is_inexact
    return target


def _fitted(op: OpDefinition, spec: Any, target: Tensor, value: Tensor) -> Any:
    if value.shape != target.shape or (not only_rounds(value.dtype, target.dtype)):
        raise ValueError(
            f"{op.name}: a result of {value.meta} cannot be written into {spec.inplace!r}, which is {target.meta}"
        )
    return value if value.dtype is target.dtype else roles.cast(value, target.dtype)


def _alias(tensor: Tensor) -> Tensor:
    """Another object for the same tensor, which takes over as the base of its views."""
    twin = tensor.detach()
    twin._edge, twin._tracked = tensor._edge, tensor._tracked
    if tensor._base is not None:
        link_view(tensor, twin)
    for reference in tensor._views or ():
        if (view := reference()) is not None and view._base is tensor:
            link_view(twin, view)
    return twin


def _become(target: Tensor, view: Tensor) -> None:
    """The in-place form of a view op changes how the tensor reads its memory, and no element."""
    target._rebind(view)
    target._base = target._grad = None
    if mode.grad_enabled:
        target._edge, target._tracked = view._edge, view._tracked
        if view._base is not None:
            link_view(view, target)
