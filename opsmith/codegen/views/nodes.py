"""The gradient nodes of eager.py: how a backward entry is called, and where its results go."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from opsmith.codegen.names import unique
from opsmith.codegen.specs import Gradient, Source, python_name
from opsmith.codegen.views import spelling
from opsmith.codegen.views.entries import WANTED, Entry, file_name, is_selective, saved_values
from opsmith.codegen.views.text import docstring, tuple_of


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    doc: str
    definition: str
    grads: Sequence[str]  # how the backward entry needs the gradient of each forward output
    left_out: Sequence[str]  # the positions of the forward inputs whose gradient it owes, and does not give
    parameters: Sequence[str]  # the saved values, then those gradients
    backward: str
    arguments: Sequence[str]
    targets: Sequence[str]  # empty if no result is used
    gradients: Sequence[str]  # one for each forward input


def node(entry: Entry) -> Node | None:
    op, gradient = entry.spec, entry.gradient
    if gradient is None or entry.node_class is None:
        return None
    backward = gradient.spec
    incoming = {
        binding.index: item
        for item, binding in zip(backward.inputs, gradient.inputs, strict=True)
        if binding.source is Source.OUTPUT_GRAD
    }
    parameters = [python_name(item.name) for item, _, _ in saved_values(gradient)]
    parameters += [python_name(incoming[position].name) for position in sorted(incoming)]

    taken = set(parameters)
    targets, gradients = [], ["None"] * len(op.inputs)
    for output, position in zip(backward.outputs, gradient.outputs, strict=True):
        if output.intermediate:
            continue
        targets.append("_" if position is None else unique(python_name(output.name), taken))
        if position is not None:
            gradients[position] = targets[-1]

    return Node(
        name=entry.node_class,
        doc=docstring([f"The gradient of `{op.name}`, by `{backward.name}` in {file_name(backward)}."]),
        definition=entry.definition,
        grads=[
            '"unused"' if item is None else '"optional"' if item.optional else '"required"'
            for item in map(incoming.get, range(len(op.outputs)))
        ],
        left_out=[str(at) for at, item in enumerate(op.inputs) if gradients[at] == "None" and not item.is_constant],
        parameters=parameters,
        backward=backward.name,
        arguments=_arguments(gradient),
        targets=targets if set(targets) - {"_"} else (),
        gradients=gradients,
    )


def _arguments(gradient: Gradient) -> list[str]:
    backward = gradient.spec
    arguments = [python_name(item.name) for item in backward.inputs]
    for item, binding in zip(backward.attributes, gradient.attributes, strict=True):
        default = spelling.default(item) if binding.source is Source.DEFAULT else None
        arguments.append(default or python_name(item.name))
    if is_selective(backward):
        arguments.append(tuple_of("False" if i is None else f"{WANTED}[{i}]" for i in gradient.outputs))
    return arguments
