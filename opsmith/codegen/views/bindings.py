"""_C_ops.py: the function that a user calls for each op, which picks the mode."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from opsmith.codegen.package import Callee
from opsmith.codegen.specs import Call, CallArgument, Constant, DtypeOf, Name, Not, ShapeOf, python_name
from opsmith.codegen.views.entries import WANTED, Entry, Form, Route, is_selective
from opsmith.codegen.views.text import docstring, literal, tuple_of


@dataclass(frozen=True, slots=True)
class Invocation:
    function: str
    arguments: Sequence[str]

    def __str__(self) -> str:
        return f"{self.function}({', '.join(self.arguments)})"


@dataclass(frozen=True, slots=True)
class Binding:
    """The body is whichever of the optional parts are there, in this order, and then `result`."""

    name: str
    parameters: Sequence[str]
    returns: str
    doc: str
    result: Invocation
    checked: str | None = None  # the arguments, as the target of `check`
    check: Invocation | None = None
    differentiable: Invocation | None = None  # the result while gradients are recorded
    whole: Invocation | None = None  # the result if mixed precision casts for the op itself, and not for its parts
    eager: Invocation | None = None  # the result in plain eager mode
    by_rows: Sequence[tuple[str, Invocation]] = ()  # conditions and results, which are tried before all else


def bindings(entries: Sequence[Entry]) -> list[Binding]:
    return [binding for entry in entries for form in entry.forms for binding in _bindings(entry, form)]


def exported(names: Iterable[str]) -> list[str]:
    """The names for `__all__`, in the order that linters expect."""
    return sorted(names, key=_natural_order)


def _definition(entry: Entry) -> str:
    return f"{entry.from_bindings('definitions')}.{entry.spec.name}"


def _bindings(entry: Entry, form: Form) -> Iterator[Binding]:
    plain = _binding(entry, form)
    forwarded = entry.callee and entry.spec.invoke and entry.spec.invoke.callee.text.endswith("_")
    if entry.dispatched or not form.inplace or (entry.spec.inplace_only and forwarded):
        yield plain
        return
    # No kernel can write into the inputs, so the op runs out of place and its results are copied.
    if entry.spec.inplace_only:
        yield replace(plain, name=entry.functional, doc=docstring([f"`{form.name}`, giving new tensors."]))
    update = Invocation(f"{_definition(entry)}.update", ["None", f"_self.{entry.functional}", *entry.arguments])
    yield Binding(form.name, plain.parameters, plain.returns, plain.doc, update)


def _binding(entry: Entry, form: Form) -> Binding:
    op, arguments = entry.spec, entry.arguments
    checked = check = differentiable = whole = eager = None
    if entry.callee and op.invoke:
        result = _invoke(entry, op.invoke, entry.callee)
        if arguments and not op.is_backward:
            checked, check = tuple_of(arguments), Invocation(f"{_definition(entry)}.check", arguments)
    elif entry.route is Route.RULE:
        result = _by_rule(entry)
    else:
        eager = Invocation(f"{entry.from_bindings('eager')}.{form.name}", arguments)
        result = Invocation("_mode.route", [f"{entry.from_bindings('ir_ops')}.{form.ir_class}", *arguments])
        if entry.route is Route.EITHER and op.is_backward:
            differentiable = _by_rule(entry)
        elif entry.route is Route.EITHER and not form.inplace:
            result = replace(result, function="_rt.route_fused")
    if entry.attachment:
        own = arguments[: len(op.arguments)]
        result = Invocation(
            "_rt.with_gradient", [_definition(entry), f"_self.{entry.attachment}", f"lambda: {result}", *own]
        )
    if not (entry.dispatched or op.is_backward or form.inplace) and op.inputs:
        whole = Invocation("_rt.cast_whole", [_definition(entry), f"_self.{form.name}", *arguments])
    doc = docstring(entry.doc(form))
    parts = checked, check, differentiable, whole, eager
    return Binding(form.name, entry.parameters, entry.returns, doc, result, *parts, list(_by_rows(entry, form)))


def _by_rows(entry: Entry, form: Form) -> Iterator[tuple[str, Invocation]]:
    """The kernels for `selected_rows`. They serve the op's first form, so `f_` beside `f` works on dense tensors."""
    for index, (_, positions) in enumerate(entry.implementation.row_kernels if form is entry.forms[0] else ()):
        names = [entry.arguments[at] for at in positions]
        # The first test is all that a dense call pays for.
        condition = " and ".join(f"{name}.__class__ is not _rt.Tensor and _rt.has_rows({name})" for name in names)
        rule = f"{_definition(entry)}.row_rule({index})"
        own = entry.arguments[: len(entry.spec.arguments)]
        yield condition, Invocation("_rt.call_with_rows", [rule, tuple_of(map(str, positions)), *own])


def _invoke(entry: Entry, call: Call, callee: Callee) -> Invocation:
    outputs = _output_flags(entry)
    arguments = [_argument(item) for item in call.arguments if not (isinstance(item, Name) and item.text in outputs)]
    if entry.selective and is_selective(callee.spec) and len(callee.spec.outputs) == len(entry.spec.outputs):
        arguments.append(f"{WANTED}={WANTED}")
    return Invocation(f"{'_builtin' if callee.is_builtin else '_self'}.{call.callee.text}", arguments)


def _by_rule(entry: Entry) -> Invocation:
    if not entry.spec.is_backward or entry.rule is None:
        return Invocation(f"{_definition(entry)}.decompose", entry.arguments)
    flags = _output_flags(entry)
    arguments = [
        flags[item.text] if isinstance(item, Name) and item.text in flags else _argument(item)
        for item in entry.rule.arguments
    ]
    return Invocation(f"{_definition(entry)}.rule", arguments)


def _output_flags(entry: Entry) -> dict[str, str]:
    """Whether each output is wanted, by its name. A name that an argument has too means the argument."""
    taken = {argument.name for argument in entry.spec.arguments}
    return {
        output.name: f"{WANTED}[{position}]" if entry.selective else "True"
        for position, output in enumerate(entry.spec.outputs)
        if output.name not in taken
    }


def _argument(item: CallArgument) -> str:
    match item:
        case Constant():
            return literal(item.value)
        case DtypeOf():
            return f"{python_name(item.of.text)}.dtype"
        case ShapeOf():
            return f"{python_name(item.of.text)}.shape"
        case Not():
            return f"not {python_name(item.of.text)}"
        case Name():
            return python_name(item.text)


def _natural_order(name: str) -> tuple[int, list[tuple[str, int]], str]:
    """Constants, then classes, then the rest, with runs of digits compared as numbers."""
    kind = 0 if len(name) > 1 and name.isupper() else 1 if name[0].isupper() else 2
    parts = re.findall(r"([1-9][0-9]*)|(.)", name)
    return kind, [("1", int(digits)) if digits else (other, 0) for digits, other in parts], name
