"""Ops that are made of other ops: the gradient that their own entry states, and their in-place form."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence

from opsmith.runtime.autograd.aliasing import base_of
from opsmith.runtime.core.lists import flatten, lengths, regroup
from opsmith.runtime.core.meta import Meta, shapes_agree
from opsmith.runtime.core.mode import in_dynamic_mode, mode, no_grad
from opsmith.runtime.core.roles import roles
from opsmith.runtime.dtypes import ANY_DTYPE, only_rounds
from opsmith.runtime.eager import inplace
from opsmith.runtime.ops.definition import OpDefinition
from opsmith.runtime.planning.context import Context
from opsmith.runtime.plans.buffer import Buffer
from opsmith.runtime.plans.marks import lowering
from opsmith.runtime.tensor import Tensor, TensorBase

Binding = Callable[..., object]


def with_gradient(op: OpDefinition, attach: Binding, compute: Callable[[], object], *arguments: object) -> object:
    """What `compute` gives, with the history that `attach` records in place of that of the op's parts."""
    inputs, attributes = arguments[: len(op.inputs)], arguments[len(op.inputs) :]
    # A saved program may be trained later, through inputs that need no gradient now.
    may_be_wanted = not in_dynamic_mode() or any(
        isinstance(x, TensorBase) and not x.stop_gradient for x in flatten(inputs)
    )
    if not (mode.grad_enabled and may_be_wanted):
        return compute()
    with no_grad():
        returned = compute()
    return attach(*inputs, *_results(op, returned), *attributes)


def result_metas(*results: Meta | list[Meta] | None) -> object:
    return results if len(results) > 1 else results[0]


@lowering(dtypes=ANY_DTYPE)
def copy_results(ctx: Context, *buffers: Buffer | list[Buffer] | None) -> None:
    """`buffers` are the results, and then an output for each."""
    count = len(buffers) // 2
    for result, output in zip(flatten(buffers[:count]), flatten(buffers[count:]), strict=True):
        if output is not None:
            ctx.copy(result, output)


def update(op: OpDefinition, functional: Binding, arguments: Sequence[object]) -> object:
    """The in-place form: compute out of place, and write back."""
    arguments = op.check(*arguments)
    if op.skip_if is not None:
        functional = _skippable(op, functional)
    written = inplace.targets_of(op, arguments)
    # An optimizer op may change a parameter while gradients are recorded, as one with a kernel may.
    is_constant = op.name.endswith("_") and "ForwardOnlyTrait" in op.traits
    is_constant = is_constant and all(base_of(x).is_leaf for x in written if isinstance(x, Tensor))
    with no_grad() if is_constant else contextlib.nullcontext():
        if mode.handler is None or (op.has_views and all(isinstance(x, Tensor) for x in written)):
            return inplace.through_functional(op, functional, arguments)
        return _write_with_ops(op, functional, arguments)


def _write_with_ops(op: OpDefinition, functional: Binding, arguments: Sequence[object]) -> object:
    """The writes are ops too, so that a program holds them, and a group can gather or skip them."""
    if op.has_views:
        raise NotImplementedError(f"{op.name}: a view that is made of other ops has no in-place form in a program")
    # The rule reads copies, since a result or a gradient may need the old values after they are overwritten.
    given = [_copied(x) if at in op.written_positions else x for at, x in enumerate(arguments)]
    results = _by_output(op, functional(*given))
    writes: list[tuple[TensorBase, TensorBase]] = []
    for spec, at, result in zip(op.outputs, op.targets, results, strict=True):
        if at is None or arguments[at] is None or spec.intermediate:
            continue
        for value, target in zip(flatten([result]), flatten([arguments[at]]), strict=True):
            is_convertible = only_rounds(value.dtype, target.dtype)
            if not (is_convertible and shapes_agree(value.meta.shape, target.meta.shape)):
                where = f"{spec.inplace!r}, which is {target.meta}"
                raise ValueError(f"{op.name}: a result of {value.meta} cannot be written into {where}")
            writes.append((value, target))
    for value, target in writes:
        roles.assign_(value, target)
    return inplace.results_of(op, arguments, results)


def _skippable(op: OpDefinition, functional: Binding) -> Binding:
    """`functional`, giving back the old values where the op's `skip_if` input is true."""
    position = op.argument_names.index(op.skip_if)

    def unless_skipped(*arguments: object) -> object:
        returned, skip = functional(*arguments), arguments[position]
        if not isinstance(skip, TensorBase):
            return returned
        results = _by_output(op, returned)
        for index, at in enumerate(op.targets):
            if at is not None and arguments[at] is not None:
                pairs = zip(flatten([arguments[at]]), flatten([results[index]]), strict=True)
                chosen = [roles.select(skip.reshape([]), old, new) for old, new in pairs]
                (results[index],) = regroup(chosen, lengths([arguments[at]]))
        return op.returned(results)

    return unless_skipped


def _copied(value: object) -> object:
    if isinstance(value, (list, tuple)):
        return list(map(roles.copy, value))
    return None if value is None else roles.copy(value)


def _results(op: OpDefinition, returned: object) -> Sequence[object]:
    """What a binding returned, as one item for each output that is not intermediate."""
    count = sum(not output.intermediate for output in op.outputs)
    if count == 1:
        return (returned,)
    if not isinstance(returned, (list, tuple)) or len(returned) != count:
        raise TypeError(f"{op.name}: its rule must return {count} results, one for each output")
    return returned


def _by_output(op: OpDefinition, returned: object) -> list[object]:
    results = iter(_results(op, returned))
    return [None if output.intermediate else next(results) for output in op.outputs]
