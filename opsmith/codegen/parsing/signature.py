"""`args`, `output`, and the `forward` signature that is made of both."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass, field

from opsmith.codegen.findings import nearest
from opsmith.codegen.parsing.constants import evaluate
from opsmith.codegen.parsing.lengths import parse_length
from opsmith.codegen.parsing.nodes import Scalar
from opsmith.codegen.parsing.syntax import (
    IDENTIFIER,
    Reporter,
    TextError,
    expect_end,
    is_identifier,
    skip_spaces,
    split,
)
from opsmith.codegen.specs import Attribute, AttrType, Constant, Input, Location, Name, Output, python_name

_TENSORS = {"Tensor": False, "Tensor[]": True}
_STORED = (AttrType.BOOL, AttrType.INT, AttrType.INT64, AttrType.FLOAT, AttrType.DOUBLE)
_TYPES: dict[str, tuple[AttrType, AttrType | None]] = {
    **{type.value: (type, None) for type in AttrType},
    **{f"Scalar({type.value})": (AttrType.SCALAR, type) for type in _STORED},
}
_TYPE_NAMES = (*_TENSORS, *_TYPES)
# What people who come from Python or C++ write, and an edit distance would not find.
_FOREIGN = {"string": "str", "std::string": "str", "long": "int64_t", "int64": "int64_t", "dtype": "DataType"}
# How types were spelt in early 2022: under other names, or as C++ passes them.
_FORMER = {"ScalarArray": "IntArray", "Backend": "Place", "size_t": "int64_t"}
_REFERENCE = re.compile(r"const(?:std::vector<([\w:]++)>|([\w:]++))&")
_ARGUMENT = re.compile(
    r"\s*+(const\s++[\w:<>]++\s*+&|[\w:]++(?:\s*+\(\s*+\w*+\s*+\))?+(?:\s*+\[\s*+\])*+)"
    r"\s*+([^\s=]++)\s*+(?:=\s*+(.*+))?",
    re.DOTALL,
)
_OUTPUT = re.compile(
    r"\s*+(\w++(?:\s*+\[\s*+\])?+)\s*+(?:\(\s*+([^\s@()]++)(?:@(\w++))?\s*+\)\s*+)?(?:\{([^{}]*+)\}\s*+)?"
)
_FORWARD = re.compile(r"\s*+([^\s(]++)\s*+\(")
_WORD = re.compile(IDENTIFIER)


@dataclass(slots=True)
class Signature:
    """The arguments and outputs that could be read, and enough about the rest to keep quiet about them."""

    inputs: list[Input] = field(default_factory=list)
    attributes: list[Attribute] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    complete: bool = True  # nothing is missing or out of place, so that positions mean something
    unread: set[str] = field(default_factory=set)  # the words in the parts that had mistakes
    absent: bool = False  # a whole key is missing, so any name may have been meant

    def might_have(self, name: str) -> bool:
        return self.absent or name in self.unread

    def give_up(self, text: str) -> None:
        self.complete = False
        self.unread.update(_WORD.findall(text))


def parse_signature(args: Scalar | None, output: Scalar | None, report: Reporter) -> Signature:
    signature = Signature()
    if args is None or output is None:
        signature.complete, signature.absent = False, True
    if args is not None:
        try:
            start = skip_spaces(args.value, 0)
            if not args.value.startswith("(", start):
                raise TextError(start, "the arguments go in brackets, as in (Tensor x, int axis = 0)")
            spans, end = split(args.value, start + 1, ")")
            expect_end(args.value, end)
            _Arguments(signature, args, "args", report).read(spans)
        except TextError as error:
            report.text_error(args, error, "in 'args'")
            signature.give_up(args.value)
    if output is not None:
        _read_outputs(signature, output, 0, "output", report)
    return signature


def parse_forward(scalar: Scalar, report: Reporter) -> tuple[Name | None, Signature]:
    """The op that a `forward` names, and the signature it gives. Its defaults are not read."""
    signature = Signature()
    text = scalar.value
    match = _FORWARD.match(text)
    try:
        if match is None:
            raise TextError(0, "expected the form name (Tensor x) -> Tensor(out)")
        spans, end = split(text, match.end(), ")")
        _Arguments(signature, scalar, "forward", report).read(spans)
        arrow = skip_spaces(text, end)
        if not text.startswith("->", arrow):
            raise TextError(arrow, "expected '->' and the outputs after the arguments")
        _read_outputs(signature, scalar, arrow + 2, "forward", report)
    except TextError as error:
        report.text_error(scalar, error, "in 'forward'")
        signature.complete, signature.absent = False, True
    return (scalar.name(*match.span(1)) if match else None), signature


def parse_attributes(scalar: Scalar, key: str, report: Reporter) -> None:
    """Check a list of attributes with no brackets round it."""
    try:
        _Arguments(Signature(), scalar, key, report).read(split(scalar.value, 0)[0])
    except TextError as error:
        report.text_error(scalar, error, f"in '{key}'")


class _Arguments:
    def __init__(self, signature: Signature, scalar: Scalar, key: str, report: Reporter) -> None:
        self.signature = signature
        self.scalar = scalar
        self.key = key
        self.report = report
        self.taken: dict[str, str] = {}
        self.defaulted: str | None = None

    def read(self, spans: list[tuple[int, int]]) -> None:
        text = self.scalar.value
        for start, end in spans:
            match = _ARGUMENT.fullmatch(text, start, end)
            if match is None:
                self._malformed(start, end)
            if match is None or not self._add(match):
                self.signature.give_up(text[start:end])

    def _malformed(self, start: int, end: int) -> None:
        piece = self.scalar.name(start, end)
        partial = _ARGUMENT.match(self.scalar.value, start, end)
        if not piece.text:
            self.report.error(self.scalar.locate(start - 1), f"a stray comma in '{self.key}'")
        elif partial and self.scalar.value[partial.end() : end].split()[0].rstrip("[]") in _TYPE_NAMES:
            problem = f"a comma is missing after '{partial[2]}' in '{self.key}'"
            self.report.error(self.scalar.locate(partial.end()), problem)
        else:
            problem = f"expected 'type name' or 'type name = default' in '{self.key}', found '{piece.text}'"
            self.report.error(piece.location, problem)

    def _add(self, match: re.Match[str]) -> bool:
        type_name, name, default = match.groups()
        at = self.scalar.locate(match.start(2))
        named = _claim(name, at, "argument", self.taken, self.report)
        if type_name not in _TENSORS and type_name not in _TYPES:
            type_name = _current_type("".join(type_name.split()))
        if type_name in _TENSORS:
            if self.signature.attributes:
                attribute = self.signature.attributes[0].name
                self.report.error(at, f"the tensor '{name}' must come before the attribute '{attribute}'")
                self.signature.complete = False
            if default is not None:
                self.report.error(at, f"the tensor '{name}' cannot have a default; list it under 'optional'")
            if named:
                self.signature.inputs.append(Input(name, _TENSORS[type_name], at))
            return named
        if type_name not in _TYPES:
            meant = _FOREIGN.get(type_name) or nearest(type_name, _TYPE_NAMES)
            self.report.suggest(self.scalar.locate(match.start(1)), f"unknown type '{type_name}' for '{name}'", meant)
            return False
        type, stored_as = _TYPES[type_name]
        constant = None if self.key == "forward" else self._default(match, type, stored_as, at)
        if named:
            self.signature.attributes.append(Attribute(name, type, at, constant, stored_as))
        return named

    def _default(
        self, match: re.Match[str], type: AttrType, stored_as: AttrType | None, at: Location
    ) -> Constant | None:
        name, text = match[2], match[3]
        if text is None:
            if self.defaulted:
                self.report.error(at, f"'{name}' needs a default, since '{self.defaulted}' before it has one")
            return None
        self.defaulted = name
        text = text.rstrip()
        value = None
        try:
            value = evaluate(text, type)
            if stored_as in (AttrType.INT, AttrType.INT64) and isinstance(value, float) and value % 1:
                raise TextError(0, f"expected an integer, found {value!r}")
        except TextError as error:
            context = f"the default of {match[1]} '{name}'"
            self.report.text_error(self.scalar, error, context, match.start(3))
            # `int a = 1 int b` hides `b` in the default.
            if len(text.split()) > 1:
                self.signature.give_up(text)
        return Constant(value, text, self.scalar.locate(match.start(3)))


def _current_type(name: str) -> str:
    if match := _REFERENCE.fullmatch(name):
        name = (match[1] or match[2]).replace("std::string", "str") + ("[]" if match[1] else "")
    return _FORMER.get(name, name)


def _read_outputs(signature: Signature, scalar: Scalar, start: int, key: str, report: Reporter) -> None:
    text = scalar.value
    try:
        spans, _ = split(text, start)
    except TextError as error:
        report.text_error(scalar, error, f"in '{key}'")
        signature.give_up(f"{text[start:]} out")
        return
    taken: dict[str, str] = {}
    written = {match[2] for span in spans if (match := _OUTPUT.fullmatch(text, *span))}
    unnamed = (name for number in itertools.count() if (name := f"out{number or ''}") not in written)
    for begin, end in spans:
        match = _OUTPUT.fullmatch(text, begin, end)
        type_name = "".join(match[1].split()) if match else ""
        if match is None or type_name not in _TENSORS:
            piece = scalar.name(begin, end)
            problem = f"expected Tensor(name) or Tensor[](name){{length}} in '{key}', found '{piece.text}'"
            report.error(piece.location, problem, type_name, _TENSORS)
            signature.give_up(f"{piece.text} out")
            continue
        name, is_list = match[2] or next(unnamed), _TENSORS[type_name]
        at = scalar.locate(match.start(2 if match[2] else 1))
        length = None
        if match[4] is not None and not is_list:
            report.error(scalar.locate(match.start(4)), f"'{name}' is one Tensor, so it has no length")
        elif match[4] is not None:
            try:
                length = parse_length(scalar, *match.span(4))
            except TextError as error:
                report.text_error(scalar, error, f"the length of '{name}'")
                length = 0  # it has one, so it must not be reported as missing too
        if _claim(name, at, "output", taken, report):
            signature.outputs.append(Output(name, is_list, at, length, match[3]))
        else:
            signature.give_up(name)


def _claim(name: str, at: Location, what: str, taken: dict[str, str], report: Reporter) -> bool:
    """Whether generated code can call an argument or output `name`, beside those already `taken`."""
    spelling = python_name(name)
    if not is_identifier(name):
        report.error(at, f"the {what} name '{name}' must be made of ASCII letters, digits and '_'")
    elif name[0] == "_":
        report.error(at, f"the {what} name '{name}' starts with '_', which is kept for generated code")
    elif spelling not in taken:
        taken[spelling] = name
        return True
    elif taken[spelling] == name:
        report.error(at, f"the {what} name '{name}' is used twice")
    else:
        report.error(at, f"'{name}' and '{taken[spelling]}' would both be '{spelling}' in Python")
    return False
