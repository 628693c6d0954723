"""`invoke` and `composite`, and the `inplace` and `view` pairs."""

from __future__ import annotations

import re

from opsmith.codegen.parsing.constants import evaluate, is_literal
from opsmith.codegen.parsing.nodes import Scalar
from opsmith.codegen.parsing.scope import (
    ANYTHING,
    ARGUMENT,
    FLAG,
    INPUT,
    ONE_INPUT,
    OUTPUT,
    Scope,
    Wanted,
    type_name,
)
from opsmith.codegen.parsing.syntax import IDENTIFIER, TextError, expect_end, split
from opsmith.codegen.specs import Alias, Call, CallArgument, Constant, DtypeOf, Name, Not, ShapeOf

_CALLEE = re.compile(rf"\s*+({IDENTIFIER})\s*+\(")
_PROPERTY = re.compile(rf"\s*+({IDENTIFIER})\s*+\.\s*+(\w++)\s*+\(\s*+\)\s*+")
_NEGATED = re.compile(rf"\s*+!\s*+({IDENTIFIER})\s*+")
_KEYWORD = re.compile(rf"\s*+({IDENTIFIER})\s*+=\s*+(.*+)", re.DOTALL)
_PAIR = re.compile(r"\s*+(\w++)\s*+->\s*+(\w++)\s*+")
_OPENING = re.compile(r"\s*+\(")


def parse_call(scalar: Scalar, key: str, scope: Scope) -> Call | None:
    match = _CALLEE.match(scalar.value)
    try:
        if match is None:
            raise TextError(0, "expected a call such as name(x, 1.0f)")
        spans, end = split(scalar.value, match.end(), ")")
        expect_end(scalar.value, end)
    except TextError as error:
        scope.report.text_error(scalar, error, f"in '{key}'")
        return None
    arguments = tuple(_argument(scalar, start, end, key, scope) for start, end in spans)
    return Call(scalar.name(*match.span(1)), arguments)


def _argument(scalar: Scalar, start: int, end: int, key: str, scope: Scope) -> CallArgument:
    if match := _PROPERTY.fullmatch(scalar.value, start, end):
        tensor = scalar.name(*match.span(1))
        scope.find(tensor, key, INPUT if match[2] == "dtype" else ONE_INPUT)
        if match[2] not in ("dtype", "shape"):
            problem = f"'{key}' can pass a tensor's dtype() or shape(), not its {match[2]}()"
            scope.report.error(scalar.locate(match.start(2)), problem, match[2], ("dtype", "shape"))
        return DtypeOf(tensor) if match[2] == "dtype" else ShapeOf(tensor)
    if match := _NEGATED.fullmatch(scalar.value, start, end):
        flag = scalar.name(*match.span(1))
        scope.find(flag, key, FLAG)
        return Not(flag)
    # In a composite this restates the default of an argument. In an invoke it would look like a keyword.
    if key == "composite" and (match := _KEYWORD.fullmatch(scalar.value, start, end)):
        name_or_constant(scalar.name(*match.span(2)), key, scope, ARGUMENT)
        start, end = match.span(1)
    return name_or_constant(scalar.name(start, end), key, scope, ANYTHING)


def name_or_constant(word: Name, key: str, scope: Scope, wanted: Wanted) -> Name | Constant:
    """An item of a call or of `param`. After a mistake it is a Name that may refer to nothing."""
    if word.text in scope.arguments or not is_literal(word.text):
        scope.find(word, key, wanted)
        return word
    try:
        return Constant(evaluate(word.text, None), word.text, word.location)
    except TextError as error:
        if not scope.signature.might_have(word.text):
            problem = f"'{word.text}' in '{key}' is neither a name nor a constant: {error.message}"
            scope.report.error(word.location, problem, error.word, error.candidates)
        return word


def parse_aliases(scalar: Scalar | None, key: str, scope: Scope) -> tuple[Alias, ...]:
    if scalar is None:
        return ()
    try:
        pairs = _pairs(scalar.value)
    except TextError as error:
        scope.report.text_error(scalar, error, f"in '{key}'")
        return ()
    inputs = {member.name: index for index, member in enumerate(scope.signature.inputs)}
    outputs = {member.name: index for index, member in enumerate(scope.signature.outputs)}
    aliases = []
    for pair in pairs:
        left, right = scalar.name(*pair.span(1)), scalar.name(*pair.span(2))
        source, target = scope.find(left, key, INPUT), scope.find(right, key, OUTPUT)
        if source is None or target is None:
            continue
        many_views = key == "view" and type_name(target) == "Tensor[]"
        if type_name(source) != type_name(target) and not many_views:
            sides = f"the {type_name(source)} '{left.text}' with the {type_name(target)} '{right.text}'"
            scope.report.error(left.location, f"'{key}' pairs {sides}")
        elif left.text not in inputs or right.text not in outputs:
            again = right if left.text in inputs else left
            scope.report.error(again.location, f"'{again.text}' is in two pairs of '{key}'")
        else:
            # Several views may share one input, but only one output can overwrite it.
            position = inputs[left.text] if key == "view" else inputs.pop(left.text)
            aliases.append(Alias(position, outputs.pop(right.text), left.location))
    return tuple(aliases)


def _pairs(text: str) -> list[re.Match[str]]:
    pairs = []
    for start, end in split(text, 0)[0]:
        spans = [(start, end)]
        if opening := _OPENING.match(text, start, end):
            inner, after = split(text, opening.end(), ")")
            if text[after:end].strip():
                raise TextError(after, "expected a comma after ')'")
            spans = inner or spans
        for span in spans:
            pair = _PAIR.fullmatch(text, *span)
            if pair is None:
                raise TextError(span[0], f"expected 'input -> output', found '{text[slice(*span)].strip()}'")
            pairs.append(pair)
    return pairs
