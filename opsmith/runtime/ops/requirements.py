"""What a spec's `require` says of an op's attributes."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from dataclasses import dataclass

from opsmith.runtime.ops.library import Constant

_TESTS = {
    "<": (operator.lt, "be less than"),
    "<=": (operator.le, "not exceed"),
    ">": (operator.gt, "be greater than"),
    ">=": (operator.ge, "be at least"),
    "==": (operator.eq, "be"),
    "!=": (operator.ne, "not be"),
    "in": (lambda value, choices: value in choices, "be one of"),
}
_KNOWN = (bool, int, float, str, tuple)  # a program may learn a size only when it runs, and checks it then


@dataclass(frozen=True, slots=True)
class Requirement:
    """A comparison of an attribute with another, or with a constant."""

    attribute: str
    comparison: str
    other: str | Constant

    def violation(self, values: Mapping[str, object]) -> str | None:
        """What is wrong with these values of the attributes, if anything."""
        test, words = _TESTS[self.comparison]
        value = values[self.attribute]
        other = self.other.value if isinstance(self.other, Constant) else values[self.other]
        if type(value) not in _KNOWN or type(other) not in _KNOWN or test(value, other):
            return None
        if isinstance(self.other, Constant):
            return f"{self.attribute} must {words} {other!r}, got {value!r}"
        return f"{self.attribute} must {words} {self.other}, got {value!r} and {other!r}"
