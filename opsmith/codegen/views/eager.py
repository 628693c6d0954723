"""The dispatchers of eager.py. They run on every call, so all that a spec settles is settled here."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opsmith.codegen.names import unique
from opsmith.codegen.specs import Attribute, AttrType, Input, Source, python_name
from opsmith.codegen.views.entries import WANTED, Autograd, Entry, saved_values
from opsmith.codegen.views.nodes import Node, node
from opsmith.codegen.views.spelling import PYTHON_TYPES, TENSOR, Speller
from opsmith.codegen.views.text import docstring, tuple_of


@dataclass(frozen=True, slots=True)
class Conversion:
    """An attribute is converted unless its class is `exact`."""

    name: str
    position: int
    exact: str | None


@dataclass(frozen=True, slots=True)
class Record:
    """The gradient node that a call leaves behind if `tracked` holds."""

    tracked: str
    node: str
    arguments: Sequence[str]


@dataclass(frozen=True, slots=True)
class Launch:
    arguments: Sequence[str]
    targets: Sequence[str]  # empty if no output is used
    record: Record | None
    views: Sequence[tuple[str, str]]
    result: str | None


@dataclass(frozen=True, slots=True)
class Dispatcher:
    """With a `launch` it runs out of place. With none it works in place, given `functional`."""

    name: str
    doc: str
    launch: Launch | None
    functional: str | None = None


@dataclass(frozen=True, slots=True)
class EagerOp:
    """The node and dispatchers of one entry, and what those have in common."""

    definition: str
    node: Node | None
    parameters: Sequence[str]
    returns: str
    inputs: Sequence[str]
    arguments: Sequence[str]
    conversions: Sequence[Conversion]
    key: str
    dispatchers: Sequence[Dispatcher]


def eager_ops(entries: Sequence[Entry], speller: Speller) -> list[EagerOp]:
    return [_eager_op(entry, speller) for entry in entries if entry.dispatched]


def _eager_op(entry: Entry, speller: Speller) -> EagerOp:
    op = entry.spec
    key = list(_key(entry, speller))
    return EagerOp(
        definition=entry.definition,
        node=node(entry),
        parameters=[speller.parameter(argument, TENSOR) for argument in op.inputs + entry.attributes],
        returns=speller.returns(op.outputs, TENSOR),
        inputs=entry.arguments[: len(op.inputs)],
        arguments=entry.arguments,
        conversions=[
            Conversion(python_name(attribute.name), position, _exact_class(attribute, speller))
            for position, attribute in enumerate(entry.attributes)
        ],
        key=key[0] if len(key) == 1 else tuple_of(key),
        dispatchers=list(_dispatchers(entry)),
    )


def _dispatchers(entry: Entry) -> Iterator[Dispatcher]:
    doc = docstring([entry.origin])
    # An in-place call makes gradients and views by the out-of-place form, even if users are not given one.
    differentiable = entry.autograd in (Autograd.NODE, Autograd.DERIVED)
    functional = not entry.forms[0].inplace or differentiable or bool(entry.spec.view)
    if functional:
        yield Dispatcher(entry.functional, doc, _launch(entry))
    if entry.forms[-1].inplace:
        yield Dispatcher(entry.forms[-1].name, doc, None, _functional(entry) if functional else "None")


def _functional(entry: Entry) -> str:
    """An argument may have the name of its op, as `scale` does."""
    return f"_self.{entry.functional}" if entry.functional in entry.arguments else entry.functional


def _exact_class(attribute: Attribute, speller: Speller) -> str | None:
    if attribute.type is AttrType.DATA_TYPE:
        return "_rt.DType"
    if attribute.name == WANTED:
        return speller.builtin("tuple")
    name = "float" if attribute.type is AttrType.SCALAR else PYTHON_TYPES.get(attribute.type)
    return name and speller.builtin(name)


def _key(entry: Entry, speller: Speller) -> Iterator[str]:
    for item in entry.spec.inputs:
        name = python_name(item.name)
        if item.is_list:
            yield f"_rt.layouts({name})"
        else:
            yield f"None if {name} is None else {name}._layout" if item.optional else f"{name}._layout"
    for attribute in entry.attributes:
        name = python_name(attribute.name)
        if attribute.name not in entry.runtime:
            # 0.0 equals -0.0, and yet they may give different results.
            signed = attribute.type in (AttrType.FLOAT, AttrType.DOUBLE, AttrType.SCALAR)
            yield f"{name} or {speller.builtin('repr')}({name})" if signed else name
        if attribute.type is AttrType.SCALAR:
            yield f"{name}.__class__"


def _launch(entry: Entry) -> Launch:
    op = entry.spec
    taken = {*entry.arguments, entry.node_class or ""}
    outputs = [unique(python_name(output.name), taken) for output in op.outputs]
    record = _record(entry, outputs)
    views = [(entry.arguments[pair.input], outputs[pair.output]) for pair in op.view]
    results = [name for name, output in zip(outputs, op.outputs, strict=True) if not output.intermediate]
    used = set(outputs) if record else {*results, *(output for _, output in views)}
    runtime = [python_name(attribute.name) for attribute in op.attributes if attribute.name in entry.runtime]
    return Launch(
        arguments=[*map(_spread, op.inputs), *runtime],
        targets=[name if name in used else "_" for name in outputs] if used else (),
        record=record,
        views=views,
        result=None if not results else results[0] if len(results) == 1 else tuple_of(results),
    )


def _spread(item: Input) -> str:
    name = python_name(item.name)
    return name if not item.is_list else f"*({name} or ())" if item.optional else f"*{name}"


def _record(entry: Entry, outputs: Sequence[str]) -> Record | None:
    op = entry.spec
    if entry.autograd is Autograd.NOTHING:
        return None
    tests = [_tracked(item) for item in op.inputs]
    tracked = f"({' or '.join(tests)})" if len(tests) > 1 else tests[0]
    inputs, attributes = entry.arguments[: len(op.inputs)], entry.arguments[len(op.inputs) :]
    tensors = [tuple_of(inputs), tuple_of(outputs)]
    if entry.gradient and entry.node_class:
        sources = {Source.INPUT: inputs, Source.OUTPUT: outputs, Source.ATTRIBUTE: attributes}
        saved = [
            f"_rt.shape_only({sources[source][index]})"
            if isinstance(item, Input) and item.no_need_buffer
            else sources[source][index]
            for item, source, index in saved_values(entry.gradient)
        ]
        return Record(tracked, entry.node_class, [*tensors, tuple_of(saved)])
    if entry.autograd is Autograd.DERIVED:
        return Record(tracked, "_rt.DerivedGradNode", [entry.definition, *tensors, tuple_of(attributes)])
    return Record(tracked, "_rt.MissingGradNode", [entry.definition, *tensors])


def _tracked(item: Input) -> str:
    name = python_name(item.name)
    if item.is_list:
        return f"_rt.any_tracked({name})"
    return f"({name} is not None and {name}._tracked)" if item.optional else f"{name}._tracked"
