"""The integer expressions of a kernel as polynomials, and what can be proven about their signs."""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field


@dataclass(eq=False)
class Symbol:
    """An unknown number. Its bounds are inclusive, and mention only older symbols."""

    varies: bool  # from one turn of the parallel loop to another, or within a turn
    is_integer: bool = True
    lower: tuple[Polynomial, ...] = ()
    upper: tuple[Polynomial, ...] = ()
    implies: tuple[Polynomial, ...] = ()  # are not negative wherever the symbol has a value
    age: int = field(default_factory=itertools.count().__next__)


Monomial = tuple[Symbol, ...]


@dataclass(frozen=True)
class Polynomial:
    terms: frozenset[tuple[Monomial, int]]

    @classmethod
    def of(cls, value: Polynomial | Symbol | int) -> Polynomial:
        if isinstance(value, Polynomial):
            return value
        return cls._sum([((value,), 1) if isinstance(value, Symbol) else ((), value)])

    @classmethod
    def _sum(cls, terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
        factors: dict[Monomial, int] = collections.defaultdict(int)
        for monomial, factor in terms:
            factors[tuple(sorted(monomial, key=lambda symbol: symbol.age))] += factor
        return cls(frozenset(term for term in factors.items() if term[1]))

    def __add__(self, other: Polynomial | int) -> Polynomial:
        return self._sum([*self.terms, *self.of(other).terms])

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return self + -self.of(other)

    def __neg__(self) -> Polynomial:
        return self * -1

    def __mul__(self, other: Polynomial | Symbol | int) -> Polynomial:
        return self._sum((a + b, m * n) for a, m in self.terms for b, n in self.of(other).terms)

    @functools.cached_property
    def symbols(self) -> list[Symbol]:
        """Newest first."""
        return sorted({symbol for monomial, _ in self.terms for symbol in monomial}, key=lambda symbol: -symbol.age)

    @property
    def constant(self) -> int | None:
        return None if self.symbols else sum(factor for _, factor in self.terms)

    @property
    def varies(self) -> bool:
        return any(symbol.varies for symbol in self.symbols)

    @property
    def is_integer(self) -> bool:
        return all(symbol.is_integer for symbol in self.symbols)

    def split(self, symbol: Symbol) -> tuple[Polynomial, Polynomial]:
        """`(a, b)` such that this is `a * symbol + b`, with no `symbol` in `b`."""
        inside, outside = [], []
        for monomial, factor in self.terms:
            if symbol in monomial:
                at = monomial.index(symbol)
                inside.append((monomial[:at] + monomial[at + 1 :], factor))
            else:
                outside.append((monomial, factor))
        return self._sum(inside), self._sum(outside)


ZERO, ONE = Polynomial.of(0), Polynomial.of(1)


class Signs:
    """Proves inequalities, at a place where the symbols of the polynomials `present` have values."""

    def __init__(self, *present: Polynomial) -> None:
        facts = (fact for value in present for symbol in value.symbols for fact in symbol.implies)
        self._given = list(dict.fromkeys(facts))
        self._known: dict[tuple[Polynomial, int], bool] = {}

    def is_nonnegative(self, value: Polynomial, depth: int = 2) -> bool:
        """`depth` limits how many of the given facts one chain of reasoning may use."""
        if value.constant is not None:
            return value.constant >= 0
        if (value, depth) not in self._known:
            facts = [fact for fact in self._given if fact.symbols[:1] == value.symbols[:1]] if depth > 0 else []
            bounds = (b for x in (ZERO, *facts) for b in self._lower_bounds(value - x, depth - 1, to_constants=True))
            self._known[value, depth] = any((bound.constant or 0) >= 0 for bound in bounds)
        return self._known[value, depth]

    def exceeds(self, a: Polynomial, b: Polynomial) -> bool:
        """Whether `a > b`, even if each is taken in a turn of its own."""
        lows, negated_highs = (list(self._lower_bounds(x, 1, to_constants=False)) for x in (a, -b))
        return any(self.is_nonnegative(low + negated - 1) for low in lows for negated in negated_highs)

    def _lower_bounds(self, value: Polynomial, depth: int, *, to_constants: bool) -> Iterator[Polynomial]:
        """What is left when the symbols that vary, or all of them, are replaced by their bounds."""
        symbol = next((s for s in value.symbols if s.varies or to_constants), None)
        if symbol is None:
            yield value
            return
        slope, rest = value.split(symbol)
        if self.is_nonnegative(slope, depth):
            bounds = symbol.lower
        else:
            bounds = symbol.upper if self.is_nonnegative(-slope, depth) else ()
        for bound in bounds:
            yield from self._lower_bounds(slope * bound + rest, depth, to_constants=to_constants)


class Arithmetic:
    """The operations that leave the polynomials. Each gives a symbol, and the same one for the same operands."""

    def __init__(self) -> None:
        self._made: dict[object, Symbol] = {}
        self._quotients: dict[Polynomial, tuple[Polynomial, Polynomial]] = {}
        self.remainders: dict[Polynomial, tuple[Polynomial, Polynomial]] = {}  # of which dividend and divisor

    def quotient(self, dividend: Polynomial, divisor: Polynomial) -> Polynomial:
        """For a divisor that is positive, and the same in every turn."""
        if dividend in self._quotients:  # `i // w // h` is `i // (w * h)`
            dividend, first = self._quotients[dividend]
            divisor *= first
        signs = Signs(dividend)
        is_natural = signs.is_nonnegative(dividend)
        least = ONE if signs.is_nonnegative(dividend - divisor) else ZERO
        lower, upper = ((least,), (dividend,)) if is_natural else ((), ())
        result = self._symbol("//", (dividend, divisor), lower, upper)
        self._quotients[result] = dividend, divisor
        return result

    def remainder(self, dividend: Polynomial, divisor: Polynomial) -> Polynomial:
        result = self._symbol("%", (dividend, divisor), (ZERO,), (divisor - 1,))
        self.remainders[result] = dividend, divisor
        return result

    def minimum(self, *values: Polynomial) -> Polynomial:
        signs = Signs(*values)
        floors = (floor for floor in (ONE, ZERO) if all(signs.is_nonnegative(value - floor) for value in values))
        return self._symbol("min", values, tuple(floors)[:1], values)

    def maximum(self, *values: Polynomial) -> Polynomial:
        return self._symbol("max", values, values, ())

    def _symbol(
        self, name: str, operands: tuple[Polynomial, ...], lower: tuple[Polynomial, ...], upper: tuple[Polynomial, ...]
    ) -> Polynomial:
        symbol = Symbol(any(x.varies for x in operands), all(x.is_integer for x in operands), lower, upper)
        return Polynomial.of(self._made.setdefault((name, operands), symbol))


def counter(start: Polynomial, stop: Polynomial, step: Polynomial, *, varies: bool) -> tuple[Symbol, Polynomial]:
    """How many turns of `range(start, stop, step)` have gone before, and the loop variable in terms of that."""
    turn = Symbol(varies, lower=(ZERO,))
    value, signs = start + step * turn, Signs(start, stop, step)
    if signs.is_nonnegative(step):
        turn.upper, turn.implies = (stop - start - 1,), (stop - start - 1, stop - value - 1, step - 1)
    elif signs.is_nonnegative(-step):
        turn.upper, turn.implies = (start - stop - 1,), (start - stop - 1, value - stop - 1, -step - 1)
    return turn, value
