"""The `{length}` of a `Tensor[]` output."""

from __future__ import annotations

from collections.abc import Iterator

from opsmith.codegen.parsing.nodes import Scalar
from opsmith.codegen.parsing.syntax import TextError, Tokens, is_identifier
from opsmith.codegen.specs import Binary, Conditional, Dim, Length, Name, Rank, Size

_PRECEDENCE = {"==": 1, "!=": 1, "<": 2, "<=": 2, ">": 2, ">=": 2, "+": 3, "-": 3, "*": 4, "/": 4}


def parse_length(scalar: Scalar, start: int, end: int) -> Length:
    """Raises TextError."""
    tokens = Tokens(scalar.value, start, end)
    length = _conditional(tokens, scalar)
    tokens.expect("")
    return length


def references(length: Length) -> Iterator[Name | Size | Rank | Dim]:
    """The parts of a length that name an argument."""
    if isinstance(length, Binary):
        yield from references(length.left)
        yield from references(length.right)
    elif isinstance(length, Conditional):
        for part in (length.condition, length.then, length.otherwise):
            yield from references(part)
    elif not isinstance(length, int):
        yield length
        if isinstance(length, Dim):
            yield from references(length.index)


def _conditional(tokens: Tokens, scalar: Scalar) -> Length:
    with tokens.nested():
        condition = _binary(tokens, scalar, 1)
        if not tokens.accept("?"):
            return condition
        then = _conditional(tokens, scalar)
        tokens.expect(":")
        return Conditional(condition, then, _conditional(tokens, scalar))


def _binary(tokens: Tokens, scalar: Scalar, lowest: int) -> Length:
    left = _operand(tokens, scalar)
    while (precedence := _PRECEDENCE.get(tokens.token, 0)) >= lowest:
        at, operator = tokens.offset, tokens.take_operator()
        right = _binary(tokens, scalar, precedence + 1)
        if operator == "/" and right == 0:
            raise TextError(at, "division by zero")
        left = Binary(operator, left, right)
    return left


def _operand(tokens: Tokens, scalar: Scalar) -> Length:
    token = tokens.token
    if token == "-":
        tokens.take_operator()
        return Binary("-", 0, _operand(tokens, scalar))
    if tokens.accept("("):
        inner = _conditional(tokens, scalar)
        tokens.expect(")")
        return inner
    if token.isdecimal() and token.isascii() and len(token) < 19:
        return int(tokens.take())
    if not is_identifier(token):
        raise tokens.unexpected("an argument or an integer")
    name = Name(token, scalar.locate(tokens.offset))
    tokens.take()
    if not tokens.accept("."):
        return name
    if tokens.accept("size"):
        tokens.expect("(", ")")
        return Size(name)
    if not tokens.accept("dims"):
        raise tokens.unexpected("size() or dims()")
    tokens.expect("(", ")")
    if tokens.accept("."):
        tokens.expect("size", "(", ")")
        return Rank(name)
    tokens.expect("[")
    index = _conditional(tokens, scalar)
    tokens.expect("]")
    return Dim(name, index)
