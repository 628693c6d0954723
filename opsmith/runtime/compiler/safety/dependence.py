"""Proves that two accesses in different turns of a loop never touch the same element.

The argument is that of digits: if `a * n + b` equals `c * n + d`, and `b` and `d` are less than `n` apart, then `a`
equals `c` and `b` equals `d`. Equal places are taken apart like this until the turns themselves are seen to be equal.
"""

from __future__ import annotations

from opsmith.runtime.compiler.safety.polynomial import Arithmetic, Polynomial, Signs, Symbol
from opsmith.runtime.compiler.safety.regions import Region


def never_meet(a: Region, b: Region, turn: Symbol, arithmetic: Arithmetic) -> bool:
    if a.root != b.root:
        return True
    if a.layout != b.layout:
        return False
    equal: set[Polynomial] = set()  # the symbols that have one value in both turns, if the places are the same
    signs = Signs(*(x.index for x in (*a.positions, *b.positions) if x.index is not None))
    for ours, theirs in zip(a.positions, b.positions, strict=False):
        x, y = ours.index, theirs.index
        if x is None or y is None or ours.frames != theirs.frames or not _have_one_sign(x, y, signs):
            continue
        if signs.exceeds(x, y) or signs.exceeds(y, x):
            return True
        equal |= _equal_digits(x, y, signs)
    pending = dict(arithmetic.remainders)
    while whole := [r for r, operands in pending.items() if r in equal and arithmetic.quotient(*operands) in equal]:
        for remainder in whole:
            dividend, _ = pending.pop(remainder)
            equal |= _equal_digits(dividend, dividend, signs)
    return Polynomial.of(turn) in equal


def _have_one_sign(x: Polynomial, y: Polynomial, signs: Signs) -> bool:
    """A negative index counts from the end, where it could meet a positive one."""
    return all(map(signs.is_nonnegative, (x, y))) or all(map(signs.is_nonnegative, (-x - 1, -y - 1)))


def _equal_digits(x: Polynomial, y: Polynomial, signs: Signs) -> set[Polynomial]:
    for ours in (symbol for symbol in x.symbols if symbol.varies):
        stride, x_rest = x.split(ours)
        for theirs in (symbol for symbol in y.symbols if symbol.varies):
            other_stride, y_rest = y.split(theirs)
            if stride.varies or stride != other_stride:
                continue
            for width in (stride, -stride):
                if signs.exceeds(x_rest + width, y_rest) and signs.exceeds(y_rest + width, x_rest):
                    digit = {Polynomial.of(ours)} if ours is theirs else set()
                    return digit | _equal_digits(x_rest, y_rest, signs)
    return set()
