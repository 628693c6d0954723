"""The functions and layers that users call, which have the parameters that the spec lists for them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from opsmith.codegen.specs import Attribute, AttrType, Input, Parameter, PublicLayer, PublicName
from opsmith.codegen.views import spelling
from opsmith.codegen.views.entries import Entry
from opsmith.codegen.views.spelling import OPERAND, TENSOR, Speller
from opsmith.codegen.views.text import docstring


@dataclass(frozen=True, slots=True)
class Function:
    name: str
    doc: str
    parameters: Sequence[str]
    returns: str
    call: str
    named: bool  # whether it takes `name`, for the result
    is_method: bool = False


@dataclass(frozen=True, slots=True)
class Layer:
    name: str
    doc: str
    parameters: Sequence[str]  # of its constructor
    options: Sequence[str]  # the parameters that it keeps
    shown: str  # the options, for `extra_repr`
    named: bool
    inputs: Sequence[str]  # the parameters of `forward`
    returns: str
    call: str


def functionals(entries: Sequence[Entry], speller: Speller) -> list[Function]:
    return [function(entry, public, speller) for entry in entries for public in entry.spec.functionals]


def layers(entries: Sequence[Entry], speller: Speller) -> list[Layer]:
    return [_layer(entry, public, speller) for entry in entries for public in entry.spec.layers]


def function(entry: Entry, public: PublicName, speller: Speller, is_method: bool = False) -> Function:
    form = entry.forms[-1 if public.inplace else 0]
    return Function(
        name=public.text,
        doc=docstring(entry.doc(form)),
        parameters=_parameters(public.parameters, speller),
        returns=entry.returns,
        call=_call(entry, form.name, {_key(parameter): parameter.name for parameter in public.parameters}),
        named=_takes_name(public.parameters),
        is_method=is_method,
    )


def _layer(entry: Entry, public: PublicLayer, speller: Speller) -> Layer:
    form = entry.forms[-1 if public.function.inplace else 0]
    inputs = [parameter for parameter in public.function.parameters if isinstance(parameter.argument, Input)]
    options = [parameter for parameter in public.options if not _takes_name([parameter])]
    values = {_key(p): _default(p) or "" for p in public.function.parameters if p.argument is not None}
    values |= {_key(parameter): parameter.name for parameter in inputs}
    values |= {_key(parameter): f"self.{parameter.name}" for parameter in options}
    return Layer(
        name=public.text,
        doc=docstring([entry.doc(form)[0], f"The layer of `functional.{public.function.text}`.", entry.origin]),
        parameters=_parameters(public.options, speller),
        options=[parameter.name for parameter in options],
        shown='f"' + ", ".join(f"{p.name}={{self.{p.name}!r}}" for p in options) + '"',
        named=_takes_name(public.options),
        inputs=_parameters(inputs, speller),
        returns=entry.returns,
        call=_call(entry, form.name, values),
    )


def _key(parameter: Parameter) -> str:
    """The op's name for it. No argument's name starts with `_`."""
    return parameter.argument.name if parameter.argument else f"_{parameter.name}"


def _takes_name(parameters: Sequence[Parameter]) -> bool:
    return any(_key(parameter) == "_name" for parameter in parameters)


def _call(entry: Entry, binding: str, values: Mapping[str, str]) -> str:
    """An argument that has no value takes its default."""
    op, function = entry.spec, f"_C_ops.{binding}"
    if "_inplace" in values:
        function = f"(_C_ops.{entry.forms[-1].name} if {values['_inplace']} else {function})"
    arguments = [values.get(tensor.name, "None") for tensor in op.inputs]
    arguments += [values.get(attribute.name) or spelling.default(attribute) or "" for attribute in op.attributes]
    if promoted := tuple(at for at, item in enumerate(op.inputs) if item.promote and not item.is_list):
        arguments = [function, str(promoted), *arguments]  # these may be numbers
        function = "_rt.with_compared" if "ComparisonTrait" in op.trait_names else "_rt.with_operands"
    return f"{function}({', '.join(arguments)})"


def _parameters(parameters: Sequence[Parameter], speller: Speller) -> list[str]:
    return spelling.with_defaults([(f"{p.name}: {_annotation(p, speller)}", _default(p)) for p in parameters])


def _annotation(parameter: Parameter, speller: Speller) -> str:
    argument = parameter.argument
    if argument is None:
        return f"{speller.builtin('str')} | None" if parameter.name == "name" else speller.builtin("bool")
    if isinstance(argument, Attribute) and argument.type in (AttrType.INT_LIST, AttrType.INT64_LIST):
        return f"{speller.builtin('int')} | {speller.annotation(argument, TENSOR)}"
    takes_numbers = isinstance(argument, Input) and argument.promote and not argument.is_list
    return speller.annotation(argument, OPERAND if takes_numbers else TENSOR)


def _default(parameter: Parameter) -> str | None:
    if parameter.default is None:
        return None
    kind = parameter.argument.type if isinstance(parameter.argument, Attribute) else None
    return spelling.value(parameter.default.value, kind)
