"""The decisions about each entry that more than one generated file depends on."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from pathlib import PurePath

from opsmith.codegen.attachments import attachment_name
from opsmith.codegen.names import unique
from opsmith.codegen.package import Callee, Implementation, Package, infer_meta_params
from opsmith.codegen.specs import (
    Attribute,
    AttrType,
    Call,
    Constant,
    Gradient,
    Input,
    Name,
    OpSpec,
    Source,
    python_name,
)
from opsmith.codegen.views.spelling import TENSOR, TENSOR_LIKE, Speller
from opsmith.digests import FAMILIES, SPEC_FILES

WANTED = "_wanted"
_ALIASES = {"definitions": "_ops", "eager": "_eager", "ir_ops": "_ir"}
_NUMBERS = (AttrType.FLOAT, AttrType.DOUBLE, AttrType.SCALAR)


class Route(Enum):
    """How a call of the op is carried out."""

    KERNEL = "kernel"
    INVOKE = "invoke"
    RULE = "rule"  # by its composite function
    EITHER = "either"  # by its kernel or its composite function, as the mode has it


class Autograd(Enum):
    """What a dispatcher records for the backward pass."""

    NOTHING = "nothing"
    NODE = "node"
    DERIVED = "derived"
    MISSING = "missing"


@dataclass(frozen=True, slots=True)
class Form:
    """One name by which an entry is called."""

    name: str
    inplace: bool
    ir_class: str


@dataclass(frozen=True, slots=True)
class Entry:
    spec: OpSpec
    attributes: tuple[Attribute, ...]  # the spec's, then `_wanted` if the entry is selective
    arguments: tuple[str, ...]  # as Python spells them
    parameters: tuple[str, ...]  # the same, with annotations and defaults
    returns: str
    forms: tuple[Form, ...]
    route: Route
    callee: Callee | None
    rule: Call | None
    implementation: Implementation
    infer_meta_params: tuple[Name | Constant, ...]
    runtime: frozenset[str]  # attributes that are passed on each call and are no part of a plan
    operands: tuple[str, ...]
    legacy_name: str | None
    legacy_attributes: Mapping[str, str]
    autograd: Autograd
    gradient: Gradient | None
    node_class: str | None
    attachment: str | None  # the private op that gives it its stated gradient, if it is made of other ops
    family: str | None  # for a built-in op outside the core: the subpackage that is imported when it is first called

    @property
    def selective(self) -> bool:
        return is_selective(self.spec)

    @property
    def dispatched(self) -> bool:
        return self.route in (Route.KERNEL, Route.EITHER)

    @property
    def definition(self) -> str:
        return f"_ops.{self.spec.name}"

    def from_bindings(self, module: str) -> str:
        """What `_C_ops` calls the module that has this entry's definition, dispatchers or IR classes."""
        return f"_of_{self.family}.{module}" if self.family else _ALIASES[module]

    @property
    def functional(self) -> str:
        """The name of the out-of-place form, which is private if the op exists only in place."""
        return f"_functional_{self.spec.name}" if self.forms[0].inplace else self.spec.name

    @property
    def origin(self) -> str:
        return f"Generated from `{self.spec.name}` in {file_name(self.spec)}."

    def doc(self, form: Form) -> list[str | None]:
        """The paragraphs that describe a public function."""
        spec = self.spec
        summary = spec.doc or (
            f"The gradient of `{spec.forward.op.text}`." if spec.forward else f"The `{spec.name}` op."
        )
        note = None
        if form.inplace and spec.inplace:
            written = ", ".join(f"`{python_name(spec.inputs[pair.input].name)}`" for pair in spec.inplace)
            note = f"Works in place: it writes into {written}."
        elif self.selective:
            note = f"`{WANTED}` has a flag for each output; one that is not wanted need not be computed."
        return [summary, note, self.origin]


def is_selective(op: OpSpec) -> bool:
    return op.is_backward and len(op.outputs) > 1


def file_name(op: OpSpec) -> str:
    """Without its folder, so that the output is the same wherever the specs are."""
    return re.split(r"[/\\]", op.location.path)[-1]


def saved_values(gradient: Gradient) -> list[tuple[Input | Attribute, Source, int]]:
    """The arguments of a backward entry that the forward call must keep, and where each comes from."""
    return [
        (argument, binding.source, binding.index)
        for argument, binding in zip(gradient.spec.arguments, gradient.inputs + gradient.attributes, strict=True)
        if binding.source in (Source.INPUT, Source.OUTPUT, Source.ATTRIBUTE)
    ]


def make_speller(package: Package) -> Speller:
    hidden = set(package.specs.ops)
    for op in package.specs.ops.values():
        hidden.update([item.name for item in op.arguments], [output.name for output in op.outputs])
        for public in op.methods + op.functions + op.functionals:
            hidden.update([public.text], [parameter.name for parameter in public.parameters])
        for layer in op.layers:
            hidden.update([layer.text], [parameter.name for parameter in layer.options])
    return Speller(hidden)


def make_entries(package: Package, speller: Speller) -> list[Entry]:
    # Dispatchers name their node classes, so no op or argument may hide one.
    classes = set(speller.hidden)
    return [_entry(op, package, speller, classes) for op in package.specs.ops.values()]


def _entry(op: OpSpec, package: Package, speller: Speller, classes: set[str]) -> Entry:
    specs = package.specs
    attributes = op.attributes
    if is_selective(op):
        everything = Constant((True,) * len(op.outputs), "", op.location)
        attributes += (Attribute(WANTED, AttrType.BOOL_LIST, op.location, everything),)
    implementation = package.implementations.get(op.name) or Implementation()
    route = _route(op, package, implementation)
    gradient = specs.gradients.get(op.name)
    autograd = _autograd(op, route, gradient)
    params = infer_meta_params(op)
    planned = {param.text for param in params if isinstance(param, Name)}
    for requirement in op.requirements:  # checked once for each plan
        planned.add(requirement.attribute)
        if isinstance(requirement.other, Name):
            planned.add(requirement.other.text)
    if op.kernel and op.kernel.data_type:
        planned.update(candidate.text for candidate in op.kernel.data_type.candidates)
    compat = specs.compat.get(op.name)
    return Entry(
        spec=op,
        attributes=attributes,
        arguments=tuple(python_name(argument.name) for argument in op.inputs + attributes),
        parameters=tuple(speller.parameters(op.inputs, attributes, TENSOR_LIKE)),
        returns=speller.returns(op.outputs, TENSOR),
        forms=tuple(Form(name, inplace, unique(f"{_camel(name)}Op", classes)) for name, inplace in _forms(op)),
        route=route,
        callee=package.callees.get(op.name),
        rule=package.rule(op),
        implementation=implementation,
        infer_meta_params=params,
        runtime=frozenset(a.name for a in op.attributes if a.type in _NUMBERS and a.name not in planned),
        operands=specs.operands(op),
        legacy_name=compat.legacy_name if compat and specs.legacy_names.get(compat.legacy_name) == op.name else None,
        legacy_attributes=compat.attributes if compat else {},
        autograd=autograd,
        gradient=gradient if autograd is Autograd.NODE else None,
        node_class=unique(f"{_camel(op.name)}GradNode", classes) if autograd is Autograd.NODE else None,
        attachment=attachment_name(op) if attachment_name(op) in specs.ops else None,
        family=_family(op) if package.is_builtin else None,
    )


def _family(op: OpSpec) -> str | None:
    path = PurePath(op.location.path)
    return path.stem if path.parent.name == FAMILIES and path.name not in SPEC_FILES else None


def _forms(op: OpSpec) -> list[tuple[str, bool]]:
    if op.is_backward or op.inplace_name is None:
        return [(op.name, False)]
    return [(op.name, True)] if op.inplace_only else [(op.name, False), (op.inplace_name, True)]


def _route(op: OpSpec, package: Package, implementation: Implementation) -> Route:
    if op.name in package.callees:
        return Route.INVOKE
    if op.invoke or (op.composite and not (op.kernel and op.kernel.dense)):
        return Route.RULE
    # A backward entry needs its rule only for a higher order, and not if it has a `backward` for that.
    if implementation.composite is None or (op.is_backward and (op.backward or op.auto_backward)):
        return Route.KERNEL
    return Route.EITHER


def _autograd(op: OpSpec, route: Route, gradient: Gradient | None) -> Autograd:
    if route in (Route.INVOKE, Route.RULE) or not op.inputs or not op.outputs:
        return Autograd.NOTHING
    if gradient is not None:
        return Autograd.NODE
    if op.auto_backward:
        return Autograd.DERIVED
    return Autograd.NOTHING if "ForwardOnlyTrait" in op.trait_names else Autograd.MISSING


def _camel(name: str) -> str:
    """`soft_clip_` gives `SoftClip_`."""
    words = "".join(word[:1].upper() + word[1:] for word in name.split("_"))
    return words + "_" * name.endswith("_")
