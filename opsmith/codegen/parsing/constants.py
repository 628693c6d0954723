"""Evaluates defaults and literals, which are written in a small part of C++. Nothing here runs code."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Mapping
from functools import lru_cache

from opsmith.codegen.parsing.syntax import TextError, Tokens
from opsmith.codegen.specs import AttrType, Value

_PLAIN_DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64"
_OTHER_DTYPES = "complex64 complex128 float8_e4m3fn float8_e5m2"
DTYPES: dict[str, str | None] = {
    "DataType::UNDEFINED": None,
    **{f"DataType::{name.upper()}": name for name in f"{_PLAIN_DTYPES} {_OTHER_DTYPES}".split()},
}
_LAYOUTS: dict[str, str | None] = {
    "DataLayout::UNDEFINED": None,
    **{f"DataLayout::{name}": name for name in ("ANY", "ALL_LAYOUT", "NCHW", "NHWC", "NCDHW", "NDHWC")},
}
_PLACES = {"CPUPlace": "cpu", "GPUPlace": "gpu"}
_BACKENDS = {"Backend::UNDEFINED": None, "Backend::CPU": "cpu", "Backend::GPU": "gpu"}
_FLT_MAX = 3.4028234663852886e38
_FLT_OVERFLOW = 2.0**128 - 2.0**103  # the least number that rounds to infinity in 32 bits
_NAMED: dict[str, int | float] = {
    "INT_MAX": 2**31 - 1,
    "INT_MIN": -(2**31),
    "INT32_MAX": 2**31 - 1,
    "INT32_MIN": -(2**31),
    "INT64_MAX": 2**63 - 1,
    "INT64_MIN": -(2**63),
    "FLT_MAX": _FLT_MAX,
    "DBL_MAX": sys.float_info.max,
}
_INTEGER = re.compile(r"(0[xX][0-9a-fA-F]{1,16}|0|[1-9][0-9]{0,19})[uU]?[lL]{0,2}")
_FLOAT = re.compile(r"((?:[0-9]++\.[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?|[0-9]++[eE][-+]?[0-9]++)[fFlL]?")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", '"': '"', "'": "'"}
_PRECEDENCE = {"<<": 1, ">>": 1, "+": 2, "-": 2, "*": 3, "/": 3}
_BOOLS = {"true": True, "false": False}


@lru_cache(maxsize=4096)
def evaluate(text: str, type: AttrType | None) -> Value:
    """The value of `text` as a `type`, or as whatever it looks like. Raises TextError."""
    tokens = Tokens(text)
    value = _value(tokens, type or _guess(tokens.token))
    tokens.expect("")
    return value


def is_literal(text: str) -> bool:
    """Whether an item of a call or of `param` is a constant rather than the name of an argument."""
    return text in _BOOLS or text in _NAMED or not text.isidentifier()


def _guess(token: str) -> AttrType:
    if token.startswith('"'):
        return AttrType.STR
    if token.startswith("DataType::"):
        return AttrType.DATA_TYPE
    if token.startswith("DataLayout::"):
        return AttrType.DATA_LAYOUT
    if token in _PLACES or token in _BACKENDS:
        return AttrType.PLACE
    return AttrType.SCALAR_LIST if token == "{" else AttrType.SCALAR


def _value(tokens: Tokens, type: AttrType) -> Value:
    if item := type.item:
        return _list(tokens, item)
    if type is AttrType.BOOL:
        return _choice(tokens, _BOOLS, "true or false")
    if type is AttrType.DATA_TYPE:
        return _choice(tokens, DTYPES, "a dtype such as DataType::FLOAT32")
    if type is AttrType.DATA_LAYOUT:
        return _choice(tokens, _LAYOUTS, "a layout such as DataLayout::NCHW")
    if type is AttrType.PLACE:
        if tokens.accept("{"):
            tokens.expect("}")
            return None
        if tokens.token in _BACKENDS:
            return _BACKENDS[tokens.take()]
        place = _choice(tokens, _PLACES, "CPUPlace(), GPUPlace() or {}")
        tokens.expect("(", ")")
        return place
    quoted = len(tokens.token) > 1 and tokens.token.startswith('"')
    if type is AttrType.STR:
        if not quoted:
            raise tokens.unexpected("text in double quotes")
        return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[0]), tokens.take()[1:-1])
    if type is AttrType.SCALAR and quoted:
        start = tokens.offset + 1
        try:
            return evaluate(tokens.take()[1:-1], type)
        except TextError as error:
            raise TextError(start + error.offset, error.message) from None
    if type is AttrType.SCALAR and tokens.token in _BOOLS:
        return _BOOLS[tokens.take()]
    start = tokens.offset
    return _fit(_arithmetic(tokens, 1, type), type, start)


def _choice(tokens: Tokens, choices: Mapping[str, Value], wanted: str) -> Value:
    if tokens.token not in choices:
        error = tokens.unexpected(wanted)
        raise TextError(error.offset, error.message, tokens.token, choices)
    return choices[tokens.take()]


def _list(tokens: Tokens, item: AttrType) -> Value:
    if not tokens.accept("{"):
        raise tokens.unexpected("a list in braces, such as {}")
    items = []
    while not tokens.accept("}"):
        items.append(_value(tokens, item))
        if tokens.token != "}" and not tokens.accept(","):
            raise tokens.unexpected("',' or '}'")
    return tuple(items)


def _fit(number: int | float, type: AttrType, at: int) -> int | float:
    if type is AttrType.FLOAT or type is AttrType.DOUBLE:
        if type is AttrType.FLOAT and abs(number) >= _FLT_OVERFLOW:
            raise TextError(at, f"{number:g} is out of range for a 32-bit float; use double")
        return float(number)
    if isinstance(number, float):
        if type is AttrType.SCALAR:
            return number
        raise TextError(at, f"expected an integer, found {number!r}")
    bits = 32 if type is AttrType.INT else 64
    if not -(2 ** (bits - 1)) <= number < 2 ** (bits - 1):
        raise TextError(at, f"{number} is out of range for a {bits}-bit integer")
    return number


def _arithmetic(tokens: Tokens, lowest: int, type: AttrType) -> int | float:
    left = _operand(tokens, type)
    while (precedence := _PRECEDENCE.get(tokens.token, 0)) >= lowest:
        at, operator = tokens.offset, tokens.take()
        left = _bounded(_apply(operator, left, _arithmetic(tokens, precedence + 1, type), type, at), at)
    return left


def _apply(operator: str, left: int | float, right: int | float, type: AttrType, at: int) -> int | float:
    if operator in ("<<", ">>"):
        if not (isinstance(left, int) and isinstance(right, int) and 0 <= right < 64):
            raise TextError(at, f"'{operator}' shifts an integer by 0 to 63 bits")
        return left << right if operator == "<<" else left >> right
    if operator != "/":
        return left + right if operator == "+" else left - right if operator == "-" else left * right
    if right == 0:
        raise TextError(at, "division by zero")
    if isinstance(left, float) or isinstance(right, float):
        return left / right
    # C++ would truncate 1/3 to 0, which is never what the author of a float default meant.
    if left % right and type not in (AttrType.INT, AttrType.INT64):
        raise TextError(at, f"{left}/{right} divides integers and drops the rest; write {left}.0/{right}")
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _operand(tokens: Tokens, type: AttrType) -> int | float:
    token, at = tokens.token, tokens.offset
    if token in ("-", "+", "("):
        with tokens.nested():
            tokens.take()
            if token != "(":
                return -_operand(tokens, type) if token == "-" else _operand(tokens, type)
            inner = _arithmetic(tokens, 1, type)
            tokens.expect(")")
            return inner
    number: int | float
    if match := _INTEGER.fullmatch(token):
        number = int(match[1], 0)
    elif match := _FLOAT.fullmatch(token):
        number = float(match[1])
    elif token in _NAMED:
        number = _NAMED[token]
    elif token.isdecimal() and token.isascii():
        raise TextError(at, "a leading 0 would mean octal" if token[0] == "0" else "the number is too large")
    else:
        error = tokens.unexpected("an integer" if type in (AttrType.INT, AttrType.INT64) else "a number")
        raise TextError(at, error.message, token, _NAMED)
    tokens.take()
    return _bounded(number, at)


def _bounded(number: int | float, at: int) -> int | float:
    if abs(number) > 2**64 if isinstance(number, int) else not math.isfinite(number):
        raise TextError(at, "the number is too large")
    return number
