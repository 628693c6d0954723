"""The names by which users call an op: `method`, `function`, `functional` and `layer`."""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from opsmith.codegen.parsing.constants import evaluate
from opsmith.codegen.parsing.fields import Fields
from opsmith.codegen.parsing.nodes import Scalar
from opsmith.codegen.parsing.scope import Scope
from opsmith.codegen.parsing.syntax import IDENTIFIER, Reporter, TextError, is_identifier, split
from opsmith.codegen.specs import (
    Attribute,
    AttrType,
    Constant,
    Input,
    Name,
    OpSpec,
    Parameter,
    PublicLayer,
    PublicName,
    python_name,
)

_PARAMETER = re.compile(rf"\s*+({IDENTIFIER})(?:\s++as\s++({IDENTIFIER}))?\s*+(?:=(.*+))?", re.DOTALL)
_TAKE_NONE = (AttrType.INT_ARRAY, AttrType.DATA_TYPE, AttrType.PLACE)
# What every Layer has. An option is kept in an attribute of its own name, and so cannot have one of these.
LAYER_MEMBERS = frozenset(
    """
    add_module add_parameter add_sublayer apply astype bfloat16 buffers children clear_gradients cpu create_parameter
    create_tensor create_variable cuda double eval extra_repr float float16 forward full_name get_buffer get_parameter
    get_sublayer get_submodule half load_dict load_state_dict modules named_buffers named_children named_modules
    named_parameters named_sublayers parameters register_buffer register_forward_hook register_forward_post_hook
    register_forward_pre_hook register_module register_parameter register_state_dict_hook requires_grad_ set_dict
    set_state_dict set_sublayer set_submodule state_dict sublayers to to_static_state_dict train training zero_grad
    """.split()  # noqa: SIM905
)
_Span = tuple[int, int]


def with_public_names(spec: OpSpec, fields: Fields, scope: Scope) -> OpSpec:
    methods, functions, functionals = (
        _functions(key, spec, fields, scope) for key in ("method", "function", "functional")
    )
    if methods and scope.signature.complete:
        _check_methods(methods, spec, scope.report)
    layers = tuple(_layers(functionals, fields, scope.report))
    return replace(spec, methods=methods, functions=functions, functionals=functionals, layers=layers)


def check_name(name: Name, what: str, report: Reporter) -> None:
    if not is_identifier(name.text):
        problem = "must be made of ASCII letters, digits and '_', and start with a letter"
    elif keyword.iskeyword(name.text):
        problem = "is a Python keyword"
    elif what != "method" and name.text[0] == "_":
        problem = "starts with '_', which is kept for generated code"
    else:
        return
    report.error(name.location, f"the {what} name '{name.text}' {problem}")


def _items(key: str, fields: Fields, report: Reporter) -> Iterator[tuple[Name, Scalar, list[_Span] | None]]:
    """Each distinct name under `key`, with the spans of its parameters if it lists them."""
    seen = set()
    for scalar in fields.lists.get(key, ()):
        try:
            spans = split(scalar.value, 0)[0]
            for start, end in spans:
                opening = scalar.value.find("(", start, end)
                name, listed = scalar.name(start, end if opening < 0 else opening), None
                if opening >= 0:
                    listed, after = split(scalar.value, opening + 1, ")")
                    if scalar.value[after:end].strip():
                        raise TextError(after, "expected a comma after ')'")
                if not name.text and listed is None:
                    report.warning(scalar.locate(max(start - 1, 0)), f"a stray comma in '{key}'")
                elif name.text in seen:
                    (report.warning if listed is None else report.error)(
                        name.location, f"'{name.text}' is in '{key}' twice"
                    )
                else:
                    seen.add(name.text)
                    check_name(name, key, report)
                    yield name, scalar, listed
        except TextError as error:
            report.text_error(scalar, error, f"in '{key}'")


def _functions(key: str, spec: OpSpec, fields: Fields, scope: Scope) -> tuple[PublicName, ...]:
    report = scope.report
    whole = {argument.name: _parameter(argument) for argument in spec.arguments}
    if "name" not in whole and any(not output.intermediate for output in spec.outputs):
        whole["name"] = Parameter("name", None, Constant(None, "None", spec.location))
    choices = dict(whole)
    if "inplace" not in whole and spec.inplace and not spec.inplace_only:
        choices["inplace"] = Parameter("inplace", None, Constant(False, "false", spec.location))

    items = list(_items(key, fields, report))
    stems = {spec.name, *(name.text for name, _, _ in items)}
    found: dict[str, PublicName] = {}
    for name, scalar, spans in items:
        is_twin = name.text.endswith("_") and name.text[:-1] in stems
        if is_twin and key != "method" and "inplace" not in fields.written:
            report.error(name.location, f"'{name.text}' is an in-place twin, but the op has no 'inplace'")
        if spans is None or not scope.signature.complete:
            stem = found.get(name.text[:-1]) if is_twin else None
            parameters = stem.parameters if stem else tuple(whole.values())
        else:
            parameters = _listed(scalar, spans, choices, key, report)
            _check_left_out(name, parameters, list(whole.values()), report)
            if name.text.startswith("__"):
                report.error(name.location, f"the operator '{name.text}' cannot list parameters")
        function = PublicName(name.text, name.location, parameters)
        found[name.text] = function.in_place(name.text) if is_twin else function
    return tuple(found.values())


def _parameter(argument: Input | Attribute) -> Parameter:
    if isinstance(argument, Attribute):
        return Parameter(python_name(argument.name), argument, argument.default)
    absent = Constant(None, "None", argument.location) if argument.optional else None
    return Parameter(python_name(argument.name), argument, absent)


def _listed(
    scalar: Scalar, spans: Sequence[_Span], choices: Mapping[str, Parameter], key: str, report: Reporter
) -> tuple[Parameter, ...]:
    """The parameters in brackets. Each is one of `choices`, perhaps with a new name and a new default."""
    parameters: dict[str, Parameter] = {}
    for start, end in spans:
        match = _PARAMETER.fullmatch(scalar.value, start, end)
        if match is None:
            found = scalar.name(start, end)
            problem = f"expected a parameter such as 'axis' or 'axis as dim = 0', found '{found.text}'"
            report.error(found.location, f"in '{key}': {problem}")
            continue
        source = scalar.name(*match.span(1))
        if source.text not in choices:
            problem = f"'{source.text}' in '{key}' is no parameter; the choices are {', '.join(choices)}"
            report.error(source.location, problem, source.text, choices)
            continue
        parameter = choices[source.text]
        if match[2]:
            new = scalar.name(*match.span(2))
            check_name(replace(new, text=python_name(new.text)), "parameter", report)
            if parameter.argument is None:
                report.error(new.location, f"'{source.text}' in '{key}' cannot be renamed")
            parameter = replace(parameter, name=python_name(new.text))
        if match[3] is not None:
            parameter = replace(parameter, default=_default(scalar.name(*match.span(3)), parameter, report))
        if source.text in parameters or any(parameter.name == other.name for other in parameters.values()):
            report.error(source.location, f"'{parameter.name}' in '{key}' repeats a parameter")
        parameters[source.text] = parameter
    _check_order(list(parameters.values()), report)
    return tuple(parameters.values())


def _default(word: Name, parameter: Parameter, report: Reporter) -> Constant | None:
    argument = parameter.argument
    if not isinstance(argument, Attribute):
        report.error(word.location, f"'{parameter.name}' is no attribute, so it cannot be given a default")
        return parameter.default
    try:
        if word.text == "None" and argument.type in _TAKE_NONE:
            return Constant(None, word.text, word.location)
        is_one_int = argument.type.item in (AttrType.INT, AttrType.INT64) and not word.text.startswith("{")
        return Constant(
            evaluate(word.text, argument.type.item if is_one_int else argument.type), word.text, word.location
        )
    except TextError as error:
        report.error(word.location, f"the default of '{parameter.name}': {error.message}", error.word, error.candidates)
        return argument.default


def _check_order(parameters: Sequence[Parameter], report: Reporter) -> None:
    """A default from `args` is dropped if it stands too early. One that is written here would be lost in silence."""
    for position, parameter in enumerate(parameters):
        argument, default = parameter.argument, parameter.default
        required = [later.name for later in parameters[position:] if later.default is None]
        if required and default and isinstance(argument, Attribute) and default is not argument.default:
            report.error(default.location, f"'{parameter.name}' has a default, so '{required[0]}' after it needs one")


def _check_left_out(name: Name, listed: Sequence[Parameter], whole: Sequence[Parameter], report: Reporter) -> None:
    taken = [parameter.argument for parameter in listed]
    for parameter in whole:
        if parameter.default is None and parameter.argument not in taken and not report.failed:
            report.error(name.location, f"'{name.text}' leaves out '{parameter.name}', which has no default")


def _check_methods(methods: Sequence[PublicName], spec: OpSpec, report: Reporter) -> None:
    if not spec.inputs or spec.inputs[0].is_list:
        report.error(methods[0].location, "'method' needs an op whose first argument is a Tensor")
        return
    for method in methods:
        first = method.parameters[0].argument if method.parameters else None
        if (not isinstance(first, Input) or first.is_list) and not report.failed:
            report.error(method.location, f"the first parameter of the method '{method.text}' must be a Tensor")


def _layers(functionals: Sequence[PublicName], fields: Fields, report: Reporter) -> Iterator[PublicLayer]:
    for name, scalar, spans in _items("layer", fields, report):
        if not functionals:
            if "functional" not in fields.written:
                report.error(name.location, "'layer' needs 'functional', whose parameters the layer takes")
            return
        function = functionals[0]
        choices = {p.name: p for p in function.parameters if not isinstance(p.argument, Input)}
        options = tuple(choices.values()) if spans is None else _listed(scalar, spans, choices, "layer", report)
        _check_left_out(name, options, list(choices.values()), report)
        taken = {parameter.name for parameter in options} & LAYER_MEMBERS
        taken |= {parameter.name for parameter in (*options, *function.parameters)} & {"self"}
        for clash in sorted(taken):
            report.error(name.location, f"a layer has '{clash}' already; rename it, as in '{clash} as other'")
        yield PublicLayer(name.text, name.location, function, options)
