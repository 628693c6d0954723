"""The `kernel` and `infer_meta` sections of an entry."""

from __future__ import annotations

import re

from opsmith.codegen.parsing.calls import name_or_constant
from opsmith.codegen.parsing.constants import DTYPES
from opsmith.codegen.parsing.fields import Fields
from opsmith.codegen.parsing.nodes import Scalar
from opsmith.codegen.parsing.scope import (
    ANYTHING,
    ARGUMENT,
    DTYPE_SOURCE,
    FLAG,
    INPUT,
    LAYOUT_SOURCE,
    PLACE_SOURCE,
    Scope,
    Wanted,
)
from opsmith.codegen.parsing.syntax import IDENTIFIER, QUALIFIED, skip_spaces
from opsmith.codegen.specs import Constant, InferMeta, Kernel, KernelFunc, KeySource, Name, Storage

_FUNC = re.compile(rf"\s*+({IDENTIFIER})\s*+(?:\{{([^{{}}]*+)\}}\s*+)?(?:(,)\s*+)?")
_COMPLEX = re.compile(r"\s*+complex\s*+\(([^()]*+)\)\s*+")
_STORAGE = {kind.value: kind for kind in Storage}


def parse_infer_meta(fields: Fields, kernel: Kernel | None, scope: Scope) -> InferMeta | None:
    func, spmd_rule = fields.name("func"), fields.name("spmd_rule")
    for key, name in (("func", func), ("spmd_rule", spmd_rule)):
        if name and not QUALIFIED.fullmatch(name.text):
            scope.report.error(name.location, f"'infer_meta.{key}' must name one function, not '{name.text}'")
    params = kernel.params if kernel and "param" not in fields.lists else _params(fields, "infer_meta", scope)
    local_shape = _member(fields, "infer_meta", "local_shape", scope, ANYTHING)
    global_shape = _member(fields, "infer_meta", "global_shape", scope, ANYTHING)
    if func is None:
        return None
    rule = spmd_rule.text if spmd_rule else None
    return InferMeta(func, params, "param" in fields.lists, rule, local_shape, global_shape)


def parse_kernel(fields: Fields, scope: Scope) -> Kernel:
    func, data_type, backend, layout = (fields.texts.get(key) for key in ("func", "data_type", "backend", "layout"))
    return Kernel(
        funcs=_funcs(func, scope) if func else (),
        params=_params(fields, "kernel", scope),
        params_given="param" in fields.lists,
        data_type=_data_type(data_type, scope) if data_type else None,
        backend=_key_source(backend, "kernel.backend", scope, PLACE_SOURCE) if backend else None,
        layout=_key_source(layout, "kernel.layout", scope, LAYOUT_SOURCE) if layout else None,
        force_backend=_member(fields, "kernel", "force_backend", scope, FLAG),
    )


def _params(fields: Fields, section: str, scope: Scope) -> tuple[Name | Constant, ...]:
    if "param" not in fields.lists:
        return tuple(Name(argument.name, argument.location) for argument in scope.arguments.values())
    key = f"{section}.param"
    return tuple(name_or_constant(item.name(), key, scope, ARGUMENT) for item in fields.lists["param"])


def _member(fields: Fields, section: str, key: str, scope: Scope, wanted: Wanted) -> Name | None:
    name = fields.name(key)
    if name:
        scope.find(name, f"{section}.{key}", wanted)
    return name


def _data_type(scalar: Scalar, scope: Scope) -> KeySource:
    key, whole = "kernel.data_type", scalar.name()
    if whole.text.startswith("DataType::"):
        if DTYPES.get(whole.text) is None:
            scope.report.error(whole.location, f"'{whole.text}' in '{key}' is not a dtype", whole.text, DTYPES)
        return KeySource(whole.location, constant=DTYPES.get(whole.text))
    if whole.text.endswith("KernelKey") and QUALIFIED.fullmatch(whole.text):
        return KeySource(whole.location, hook=whole.text)
    if match := _COMPLEX.fullmatch(scalar.value):
        tensor = scalar.name(*match.span(1))
        scope.find(tensor, key, INPUT)
        return KeySource(whole.location, (tensor,), to_complex=True)
    return _key_source(scalar, key, scope, DTYPE_SOURCE)


def _key_source(scalar: Scalar, key: str, scope: Scope, wanted: Wanted) -> KeySource:
    candidates = []
    start = 0
    for part in re.split("[>,]", scalar.value):
        name = scalar.name(start, start + len(part))
        if name.text:
            scope.find(name, key, wanted)
            candidates.append(name)
        else:
            at, side = (start - 1, "follows") if start else (len(part), "comes before")
            scope.report.error(scalar.locate(at), f"nothing {side} the '{scalar.value[at]}' in '{key}'")
        start += len(part) + 1
    return KeySource(scalar.location, tuple(candidates))


def _funcs(scalar: Scalar, scope: Scope) -> tuple[KernelFunc, ...]:
    text = scalar.value
    funcs = []
    start = 0
    while start < len(text):
        match = _FUNC.match(text, start)
        if match is None:
            start = skip_spaces(text, start)
            problem = f"expected name or name {{dense -> dense}} in 'kernel.func', found '{text[start:].strip()}'"
            scope.report.error(scalar.locate(start), problem)
            break
        funcs.append(_func(scalar, match, scope))
        start = match.end()
        if match[3] and start == len(text):
            scope.report.warning(scalar.locate(match.start(3)), "a stray comma in 'kernel.func'")
    return tuple(funcs)


def _func(scalar: Scalar, match: re.Match[str], scope: Scope) -> KernelFunc:
    name, at = match[1], scalar.locate(match.start(1))
    if match[2] is None:
        return KernelFunc(name, at)
    start, end = match.span(2)
    arrow = scalar.value.find("->", start, end)
    if arrow < 0:
        scope.report.error(scalar.locate(start), f"the storage of '{name}' needs '->' before the outputs")
        return KernelFunc(name, at)
    inputs, outputs = _storages(scalar, start, arrow, scope), _storages(scalar, arrow + 2, end, scope)
    signature = scope.signature
    if signature.complete:
        left_off = signature.inputs[len(inputs) :]
        if len(inputs) > len(signature.inputs) or not all(tensor.optional for tensor in left_off):
            counts = f"{len(inputs)} inputs, but the op has {len(signature.inputs)}"
            scope.report.error(at, f"the storage of '{name}' lists {counts}")
        if len(outputs) != len(signature.outputs):
            counts = f"{len(outputs)} outputs, but the op has {len(signature.outputs)}"
            scope.report.error(at, f"the storage of '{name}' lists {counts}")
    return KernelFunc(name, at, inputs, outputs)


def _storages(scalar: Scalar, start: int, end: int, scope: Scope) -> tuple[Storage, ...]:
    text = scalar.value[start:end]
    kinds = []
    for part in text.split(",") if text.strip() else ():
        kind = _STORAGE.get(part.strip())
        if kind is None:
            word = scalar.name(start, start + len(part))
            problem = f"unknown storage kind '{word.text}'; the choices are {', '.join(_STORAGE)}"
            scope.report.error(word.location, problem, word.text, _STORAGE)
        kinds.append(kind or Storage.DENSE)
        start += len(part) + 1
    return tuple(kinds)
