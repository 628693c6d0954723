"""Ties each backward entry to the op that it differentiates."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from opsmith.codegen.checks.index import Index
from opsmith.codegen.findings import nearest
from opsmith.codegen.parsing.entry import Draft
from opsmith.codegen.parsing.scope import Member, type_name
from opsmith.codegen.parsing.signature import Signature
from opsmith.codegen.specs import AttrType, Binding, Forward, Gradient, Input, Output, Source

_NUMBERS = (AttrType.INT, AttrType.INT64, AttrType.FLOAT, AttrType.DOUBLE)


def check_gradients(index: Index) -> dict[str, Gradient]:
    """The wiring of every backward entry, by its own name. It holds only if both entries are sound."""
    backward_names = [name for name, draft in index.drafts.items() if draft.is_backward]
    wirings = {}
    for draft in index.drafts.values():
        _check_backward(draft, index, backward_names)
        forward, signature = draft.spec.forward, draft.forward_signature
        if forward is None or signature is None:
            continue
        op = _check_forward(draft, forward, index)
        if op is not None and op.signature.complete and signature.complete:
            _compare(draft, forward, op, index)
        wirings[draft.spec.name] = Gradient(
            draft.spec,
            _bind_inputs(draft, signature, index),
            _bind_attributes(draft, signature, op, index),
            _bind_outputs(draft, signature, index),
        )
        if op is not None and op.signature.complete and signature.complete:
            _check_no_gradient(op, wirings[draft.spec.name], index)
    _check_cycles(index)
    return wirings


def _differentiates(gradient: Draft, index: Index) -> Draft | None:
    forward = gradient.spec.forward
    return index.drafts.get(forward.op.text) if forward else None


def _leads_back(op: Draft | None, gradient: Draft) -> bool:
    return op is not None and op.spec.backward is not None and op.spec.backward.text == gradient.spec.name


def _check_backward(draft: Draft, index: Index, backward_names: list[str]) -> None:
    name = draft.spec.backward
    if name is None:
        return
    gradient = index.drafts.get(name.text)
    if gradient is None:
        if not index.names_lost:
            problem = f"'backward' names '{name.text}', but no entry is 'backward_op : {name.text}'"
            index.error(draft, name.location, problem, name.text, backward_names)
    elif not gradient.is_backward:
        index.error(draft, name.location, f"'backward' names '{name.text}', which is not a backward_op")
    # If the gradient does not fit another op either, the mistake is reported once, in its `forward`.
    elif (owner := _differentiates(gradient, index)) and owner is not draft and _leads_back(owner, gradient):
        problem = f"'backward' names '{name.text}', which is the gradient of '{owner.spec.name}'"
        index.error(draft, name.location, problem)


def _check_forward(draft: Draft, forward: Forward, index: Index) -> Draft | None:
    name, op = forward.op, _differentiates(draft, index)
    if op is None:
        if not index.names_lost:
            problem = f"'forward' names '{name.text}', which is not an op of this set"
            index.error(draft, name.location, problem, name.text, index.drafts)
        return None
    if _leads_back(op, draft) or op.backward_unread:
        return op
    declared = op.spec.backward
    if declared is None:
        says = "has 'backward : auto'" if op.spec.auto_backward else "declares no 'backward'"
        index.error(draft, name.location, f"'forward' names '{name.text}', which {says}")
        return op
    # A `backward` that names no gradient of its op has been reported, and this entry is likely the one meant.
    other = index.drafts.get(declared.text)
    if other is not None and _differentiates(other, index) is op:
        index.error(draft, name.location, f"'forward' names '{name.text}', whose backward is '{declared.text}'")
        return None
    return op


def _compare(draft: Draft, forward: Forward, op: Draft, index: Index) -> None:
    """The restated signature must agree with the op by position. Trailing attributes may be left off."""
    spec = op.spec
    groups: tuple[tuple[str, Sequence[Member], Sequence[Member]], ...] = (
        ("input", forward.inputs, spec.inputs),
        ("attribute", forward.attributes, spec.attributes),
        ("output", forward.outputs, spec.outputs),
    )
    for what, stated, real in groups:
        if len(stated) > len(real):
            extra = stated[len(real)]
            problem = f"'forward' has an {what} too many, '{extra.name}': '{spec.name}' has {_listed(real)}"
            index.error(draft, extra.location, problem)
        elif len(stated) < len(real) and what != "attribute":
            problem = f"'forward' lacks an {what}: it has {_listed(stated)}, but '{spec.name}' has {_listed(real)}"
            index.error(draft, forward.op.location, problem)
        else:
            for ours, theirs in zip(stated, real, strict=False):
                if type_name(ours) != type_name(theirs):
                    there = f"'{spec.name}' has {type_name(theirs)} '{theirs.name}'"
                    index.error(draft, ours.location, f"'forward' has {type_name(ours)} '{ours.name}' where {there}")


def _listed(members: Sequence[Member]) -> str:
    return f"({', '.join(member.name for member in members)})" if members else "none"


def _bind_inputs(draft: Draft, forward: Signature, index: Index) -> tuple[Binding, ...]:
    # Later lines win: in a second-order entry, `x_grad` may be an output and look like a gradient too.
    known: dict[str, tuple[Source, int, Input | Output]] = {}
    known.update((f"{t.name}_grad", (Source.OUTPUT_GRAD, i, t)) for i, t in enumerate(forward.outputs))
    known.update((t.name, (Source.OUTPUT, i, t)) for i, t in enumerate(forward.outputs))
    known.update((t.name, (Source.INPUT, i, t)) for i, t in enumerate(forward.inputs))
    bindings = []
    for tensor in draft.spec.inputs:
        name = tensor.name
        if name in known:
            source, position, other = known[name]
            bindings.append(Binding(source, position))
            _check_type(draft, tensor, other, index)
        elif not (forward.might_have(name) or forward.might_have(name.removesuffix("_grad"))):
            problem = f"the input '{name}' is no input, output or output gradient of 'forward'"
            if len(known) <= 8:
                problem += f"; the choices are {', '.join(reversed(known))}"
            index.error(draft, tensor.location, problem, name, known)
    return tuple(bindings)


def _bind_attributes(draft: Draft, forward: Signature, op: Draft | None, index: Index) -> tuple[Binding, ...]:
    stated = forward.attributes
    attributes = [*stated, *op.spec.attributes[len(stated) :]] if op else stated
    positions = {attribute.name: i for i, attribute in reversed(list(enumerate(attributes)))}
    bindings = []
    for own, attribute in enumerate(draft.spec.attributes):
        name = attribute.name
        if name in positions:
            bindings.append(Binding(Source.ATTRIBUTE, positions[name]))
            other = attributes[positions[name]]
            if other.type is not attribute.type and _family(other.type) != _family(attribute.type):
                _check_type(draft, attribute, other, index)
        elif attribute.default is not None:
            bindings.append(Binding(Source.DEFAULT, own))
            if meant := _misspelt(name, positions.keys() - {other.name for other in draft.spec.attributes}):
                problem = f"the attribute '{name}' is not in 'forward', so it would always have its default"
                index.error(draft, attribute.location, problem, name, [meant])
        # Without the op there is no telling whether this is a trailing attribute that `forward` left off.
        elif op and not (forward.might_have(name) or op.signature.might_have(name)):
            problem = f"the attribute '{name}' is not in 'forward', so it needs a default"
            index.error(draft, attribute.location, problem, name, positions)
    return tuple(bindings)


def _misspelt(name: str, unused: Iterable[str]) -> str | None:
    """Short names are all alike, and `beta2` beside `beta1` is no slip."""
    stem = name.rstrip("0123456789")
    return nearest(name, sorted(other for other in unused if len(other) > 3 and other.rstrip("0123456789") != stem))


def _family(type: AttrType) -> tuple[bool, AttrType]:
    """Types of one family hold the same kind of Python value, so one can be passed on as another."""
    item = type.item or type
    return item is not type, AttrType.SCALAR if item in _NUMBERS else item


def _bind_outputs(draft: Draft, forward: Signature, index: Index) -> tuple[int | None, ...]:
    known = {f"{tensor.name}_grad": position for position, tensor in enumerate(forward.inputs)}
    scratch = {f"{tensor.name}_grad" for tensor in forward.outputs}  # gradients of its intermediates
    for output in draft.spec.outputs:
        if output.name in known:
            _check_type(draft, output, forward.inputs[known[output.name]], index)
        elif forward.complete and output.name not in scratch:
            problem = f"the output '{output.name}' is not named after an input of 'forward', so it is unused"
            index.warning(draft, output.location, problem, output.name, known)
    return tuple(known.get(output.name) for output in draft.spec.outputs)


def _check_no_gradient(op: Draft, gradient: Gradient, index: Index) -> None:
    for position, tensor in enumerate(op.spec.inputs):
        if tensor.no_gradient and position in gradient.outputs:
            problem = f"'{tensor.name}' is in 'no_gradient', but '{gradient.spec.name}' gives its gradient"
            index.error(op, tensor.location, problem)


def _check_type(draft: Draft, ours: Member, theirs: Member, index: Index) -> None:
    if type_name(ours) != type_name(theirs):
        there = f"'{theirs.name}' in 'forward' is {type_name(theirs)}"
        index.error(draft, ours.location, f"'{ours.name}' is {type_name(ours)}, but {there}")


def _check_cycles(index: Index) -> None:
    """Following `forward` from a backward entry must end at a forward op."""
    visited: dict[str, Draft] = {}
    for start in index.drafts.values():
        draft: Draft | None = start
        while draft and draft.spec.name not in visited:
            visited[draft.spec.name] = start
            draft = _differentiates(draft, index)
        if draft and visited[draft.spec.name] is start and draft.spec.forward and draft.sound:
            index.error(draft, draft.spec.forward.op.location, "'forward' leads in a circle back to this entry")
