"""definitions.py: each entry as the data that the runtime works from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from opsmith.codegen.package import Function
from opsmith.codegen.specs import (
    CallArgument,
    Constant,
    KeySource,
    Name,
    Requirement,
    Sample,
    TensorSample,
    python_name,
)
from opsmith.codegen.views import spelling
from opsmith.codegen.views.entries import Entry, file_name
from opsmith.codegen.views.text import WIDTH, literal, string, tuple_of


@dataclass(frozen=True, slots=True)
class Definition:
    name: str
    file: str
    fields: tuple[tuple[str, str], ...]  # keyword and value, for those that are not at their default


def definitions(entries: Sequence[Entry]) -> list[Definition]:
    return [
        Definition(
            entry.spec.name,
            string(file_name(entry.spec))[1:-1],
            tuple((key, value) for key, value in _fields(entry) if value and value != "()"),
        )
        for entry in entries
    ]


def _fields(entry: Entry) -> Iterator[tuple[str, str | None]]:
    op, found = entry.spec, entry.implementation
    yield "inputs", tuple_of(_inputs(entry))
    yield "attributes", tuple_of(_attributes(entry))
    yield "outputs", tuple_of(_outputs(entry))
    if op.infer_meta:
        yield "infer_meta", _function(found.infer_meta, op.infer_meta.func.text, entry.infer_meta_params)
    if op.kernel and (dense := op.kernel.dense):
        kernels = found.kernels or (None,)
        yield "kernels", tuple_of(_function(kernel, dense.name, op.kernel.params) for kernel in kernels)
    if entry.rule:
        yield "composite", _function(found.composite, entry.rule.callee.text, entry.rule.arguments)
    yield "row_kernels", tuple_of(_function(function, function.name, ()) for function, _ in found.row_kernels)
    if op.kernel:
        yield "data_type", _key_source(op.kernel.data_type)
        yield "backend", _key_source(op.kernel.backend)
    yield "requirements", tuple_of(map(_requirement, op.requirements))
    if op.skip_if is not None:
        yield "skip_if", _name(op.inputs[op.skip_if].name)
    if entry.selective:
        yield "selective", "True"
    yield "traits", tuple_of(map(string, op.trait_names))
    if entry.legacy_name:
        yield "legacy_name", string(entry.legacy_name)
    if amp := "none" if op.is_backward else op.amp:
        yield "amp", string(amp)
    if op.is_backward:
        yield "is_backward", "True"
    yield "samples", _fitted("()", [_sample(sample) for sample in op.samples], depth=1) if op.samples else None


def _sample(sample: Sample) -> str:
    return _fitted("{}", [f"{_name(name)}: {_sample_value(value)}" for name, value in sample], depth=2)


def _fitted(brackets: str, items: list[str], depth: int) -> str:
    """On one line if they fit, or else one to a line. `wrap` would break them inside a dict."""
    margin, line = "    " * depth, tuple_of(items) if brackets == "()" else "{" + ", ".join(items) + "}"
    if "\n" not in line and len(f"{margin}samples={line},") <= WIDTH:
        return line
    return "\n".join([brackets[0], *(f"{margin}    {item}," for item in items), margin + brackets[1]])


def _sample_value(value: Any) -> str:
    if isinstance(value, TensorSample):
        return "{" + ", ".join(f'"{k}": {literal(v)}' for k, v in asdict(value).items() if v is not None) + "}"
    return tuple_of(map(_sample_value, value)) if isinstance(value, tuple) else literal(value)


def _inputs(entry: Entry) -> Iterator[str]:
    for item in entry.spec.inputs:
        flags = _flags(
            optional=item.optional,
            is_list=item.is_list,
            scalar=item.scalar,
            promote=item.promote,
            castable=item.support_trans_dtype,
            shape_only=item.no_need_buffer,
            amp_keep=item.amp_keep,
        )
        yield f"_rt.Input({_name(item.name)}{flags})"


def _attributes(entry: Entry) -> Iterator[str]:
    for item in entry.attributes:
        flags = _flags(runtime=item.name in entry.runtime, operand=item.name in entry.operands)
        if (legacy := entry.legacy_attributes.get(item.name, item.name)) != item.name:
            flags += f", legacy_name={string(legacy)}"
        yield f'_rt.Attribute({_name(item.name)}, "{item.type.value}"{flags})'


def _outputs(entry: Entry) -> Iterator[str]:
    op = entry.spec
    # On a backward entry `inplace` only says that a buffer could be reused.
    aliases = {"inplace": () if op.is_backward else op.inplace, "view": op.view}
    for position, item in enumerate(op.outputs):
        paired = "".join(
            f", {key}={_name(op.inputs[pair.input].name)}"
            for key, pairs in aliases.items()
            for pair in pairs
            if pair.output == position
        )
        flags = _flags(is_list=item.is_list, optional=item.optional, intermediate=item.intermediate)
        yield f"_rt.Output({_name(item.name)}{paired}{flags})"


def _function(found: Function | None, name: str, params: Iterable[CallArgument]) -> str:
    where = f"{string(found.module)}, {string(found.name)}" if found else f"None, {string(name)}"
    return f"_rt.Function({where}, {tuple_of(map(_param, params))})"


def _param(param: CallArgument) -> str:
    if isinstance(param, Constant):
        return f"_rt.Constant({literal(param.value)})"
    return _name(param.text if isinstance(param, Name) else param.of.text)


def _requirement(item: Requirement) -> str:
    return f'_rt.Requirement({_name(item.attribute)}, "{item.comparison}", {_param(item.other)})'


def _key_source(source: KeySource | None) -> str | None:
    if source is None or source.to_complex or source.hook:
        return None
    if source.constant:
        return tuple_of([spelling.dtype(source.constant)])
    return tuple_of(_name(candidate.text) for candidate in source.candidates)


def _name(name: str) -> str:
    return f'"{python_name(name)}"'


def _flags(**flags: bool) -> str:
    return "".join([f", {name}=True" for name, on in flags.items() if on])
