"""`require`: the values that an op's attributes may have."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from opsmith.codegen.parsing.constants import evaluate, is_literal
from opsmith.codegen.parsing.nodes import Scalar
from opsmith.codegen.parsing.scope import PLAIN_ATTRIBUTE, Scope
from opsmith.codegen.parsing.syntax import STRING, TextError, split
from opsmith.codegen.specs import Attribute, AttrType, Constant, Name, Requirement

_OPERATOR = re.compile(rf"{STRING}|<<|>>|(?P<operator>[<>=!]=|[<>]|\bin\b)")
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_NUMBERS = (AttrType.INT, AttrType.INT64, AttrType.FLOAT, AttrType.DOUBLE)


def parse_requirements(scalar: Scalar | None, scope: Scope) -> tuple[Requirement, ...]:
    if scalar is None:
        return ()
    try:
        return tuple(found for span in split(scalar.value, 0)[0] for found in _chain(scalar, *span, scope))
    except TextError as error:
        scope.report.text_error(scalar, error, "in 'require'")
        return ()


def _chain(scalar: Scalar, start: int, end: int, scope: Scope) -> Iterator[Requirement]:
    """`0 <= p < 1` is two requirements."""
    marks = [match for match in _OPERATOR.finditer(scalar.value, start, end) if match["operator"]]
    starts, ends = [start, *(mark.end() for mark in marks)], [*(mark.start() for mark in marks), end]
    terms = [scalar.name(*span) for span in zip(starts, ends, strict=True)]
    if not marks or not all(term.text for term in terms):
        problem = f"expected a comparison such as 'beta > 0', found '{scalar.value[start:end].strip()}'"
        scope.report.error(terms[0].location, f"in 'require': {problem}")
        return
    for mark, (left, right) in zip(marks, itertools.pairwise(terms), strict=True):
        operator = mark[0]
        if is_literal(left.text) and operator in _MIRRORED:
            left, operator, right = right, _MIRRORED[operator], left
        attribute = scope.find(left, "require", PLAIN_ATTRIBUTE)
        if isinstance(attribute, Attribute) and (other := _other_side(attribute, operator, right, scope)):
            yield Requirement(attribute.name, operator, other)


def _other_side(attribute: Attribute, operator: str, word: Name, scope: Scope) -> Name | Constant | None:
    is_number = attribute.type in _NUMBERS
    if operator[0] in "<>" and not is_number:
        scope.report.error(word.location, f"'{operator}' in 'require' is for numbers, and '{attribute.name}' is none")
        return None
    if operator != "in" and not is_literal(word.text):
        other = scope.find(word, "require", PLAIN_ATTRIBUTE)
        if isinstance(other, Attribute) and not (other.type in _NUMBERS if is_number else other.type is attribute.type):
            scope.report.error(word.location, f"'require' cannot compare '{attribute.name}' with '{other.name}'")
        return word
    kind = AttrType(f"{attribute.type.value}[]") if operator == "in" else attribute.type
    try:
        return Constant(evaluate(word.text, kind), word.text, word.location)
    except TextError as error:
        scope.report.error(word.location, f"in 'require': {error.message}", error.word, error.candidates)
        return None
