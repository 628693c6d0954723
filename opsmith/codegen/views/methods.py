"""methods.py: the Tensor methods, operators and roles that ops claim."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from opsmith.codegen.specs import python_name
from opsmith.codegen.views.entries import Entry, Form
from opsmith.codegen.views.spelling import TENSOR, Speller
from opsmith.codegen.views.text import docstring


@dataclass(frozen=True, slots=True)
class Method:
    name: str
    doc: str
    parameters: Sequence[str]
    returns: str
    function: str
    arguments: Sequence[str]
    named: bool  # whether it takes `name`, for the result


@dataclass(slots=True)
class Claims:
    methods: list[Method] = field(default_factory=list)
    operators: list[tuple[str, str, bool]] = field(default_factory=list)  # with the binding, and whether it compares
    roles: list[tuple[str, str]] = field(default_factory=list)  # with the binding


def claims(entries: Sequence[Entry], speller: Speller) -> Claims:
    found = Claims()
    explicit = {python_name(method.text) for entry in entries for method in entry.spec.methods}
    for entry in entries:
        op = entry.spec
        for name in (python_name(method.text) for method in op.methods):
            if name.startswith("__") and name.endswith("__"):
                found.operators.append((name, op.name, "ComparisonTrait" in op.trait_names))
            elif name.endswith("_") and name[:-1] in {method.text for method in op.methods} | {op.name}:
                found.methods.append(_method(entry, name, entry.forms[-1], speller))
            else:
                found.methods.append(_method(entry, name, entry.forms[0], speller))
                if len(entry.forms) > 1 and f"{name}_" not in explicit:
                    found.methods.append(_method(entry, f"{name}_", entry.forms[1], speller))
        if op.role is not None:
            found.roles.append((op.role.text, entry.forms[-1].name if op.role.text.endswith("_") else op.name))
    return found


def _method(entry: Entry, name: str, form: Form, speller: Speller) -> Method:
    op = entry.spec
    named = "name" not in entry.arguments and entry.returns != "None"
    extra = [f"name: {speller.builtin('str')} | None = None"] if named else []
    function, arguments = f"_C_ops.{form.name}", list(entry.arguments)
    promoted = tuple(at for at, item in enumerate(op.inputs) if item.promote and not item.is_list)
    operands = [op.inputs[at].name for at in promoted]
    if promoted:
        arguments = [function, str(promoted), *arguments]  # these may be numbers
        function = "_rt.with_compared" if "ComparisonTrait" in op.trait_names else "_rt.with_operands"
    return Method(
        name=name,
        doc=docstring(entry.doc(form)),
        parameters=[*speller.parameters(op.inputs, entry.attributes, TENSOR, operands), *extra],
        returns=entry.returns,
        function=function,
        arguments=arguments,
        named=named,
    )
