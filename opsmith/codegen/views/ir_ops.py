"""ir_ops.py: the class that stands for each binding in a program."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from opsmith.codegen.names import unique
from opsmith.codegen.specs import Source, python_name
from opsmith.codegen.views.entries import Autograd, Entry, Form, saved_values
from opsmith.codegen.views.text import docstring

# What every op class has already. A field of such a name gains a `_`.
RESERVED = frozenset(
    {
        *("append", "arguments", "attrs", "block", "blocks", "build", "definition", "derived", "grad_node", "inplace"),
        *("location", "name", "num_operands", "num_results", "op_name", "operand", "operands"),
        *("operands_source", "regions", "result", "results", "kernel_dtype", "run_eagerly", "saved", "verify"),
    }
)


@dataclass(frozen=True, slots=True)
class Fields:
    """Each field's name, in the order of the operands, the attributes and the results."""

    operands: Sequence[str]
    attributes: Sequence[tuple[str, str]]  # with the attribute's own name
    results: Sequence[str]
    saved: Sequence[str]  # the fields that the gradient node keeps


@dataclass(frozen=True, slots=True)
class OpClass:
    name: str
    doc: str
    binding: str
    definition: str
    dispatcher: str | None
    inplace: bool
    node_class: str | None
    derived: bool
    fields: Fields
    parameters: Sequence[str]
    returns: str
    builder: str
    arguments: Sequence[str]


def op_classes(entries: Sequence[Entry]) -> list[OpClass]:
    return [_op_class(entry, form) for entry in entries for form in entry.forms]


def _op_class(entry: Entry, form: Form) -> OpClass:
    return OpClass(
        name=form.ir_class,
        doc=docstring([f"`{form.name}` in a program. {entry.origin}"]),
        binding=form.name,
        definition=entry.definition,
        dispatcher=f"_eager.{form.name}" if entry.dispatched else None,
        inplace=form.inplace,
        node_class=entry.node_class,
        derived=entry.autograd is Autograd.DERIVED,
        fields=_fields(entry),
        parameters=entry.parameters,
        returns=entry.returns,
        builder="_cls.append" if entry.dispatched else f"_C_ops.{form.name}",
        arguments=entry.arguments,
    )


def _fields(entry: Entry) -> Fields:
    op = entry.spec
    taken = {name for name in entry.arguments if name not in RESERVED}
    names = [unique(name, taken, RESERVED) if name in RESERVED else name for name in entry.arguments]
    results = [unique(python_name(output.name), taken, RESERVED) for output in op.outputs]
    inputs, attributes = names[: len(op.inputs)], names[len(op.inputs) :]
    paired = list(zip(attributes, entry.attributes, strict=True))
    sources = {Source.INPUT: inputs, Source.OUTPUT: results, Source.ATTRIBUTE: attributes}
    saved = saved_values(entry.gradient) if entry.gradient else []
    return Fields(
        operands=inputs + [field for field, item in paired if item.name in entry.operands],
        attributes=[(field, python_name(item.name)) for field, item in paired if item.name not in entry.operands],
        results=results,
        saved=[f"self.{sources[source][index]}" for _, source, index in saved],
    )
