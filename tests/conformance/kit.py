"""The vocabulary of records, which README.md explains."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opsmith.runtime.dtypes import FLOATS, DType

CLEARANCE = 0.05  # how far floats stay from a point to avoid


@dataclass(frozen=True)
class Placeholder:
    name: str

    def __repr__(self) -> str:
        return self.name


N, DTYPE, WIDE = Placeholder("N"), Placeholder("DTYPE"), Placeholder("WIDE")


@dataclass(frozen=True)
class Domain:
    low: float = -2
    high: float = 2
    avoid: tuple[float, ...] = ()
    distinct: bool = False

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], dtype: DType) -> np.ndarray:
        count = math.prod(shape)
        if dtype.is_complex:
            return self.draw(rng, shape, dtype.real) + 1j * self.draw(rng, shape, dtype.real)
        if dtype.kind != "float":
            return self._whole(rng, count, dtype).reshape(shape)
        spread = (rng.permutation(count) + rng.uniform(0.3, 0.7, count)) / count if self.distinct else rng.random(count)
        values = self.low + (self.high - self.low) * spread
        for point in self.avoid:
            near = abs(values - point) < CLEARANCE
            values[near] += 2 * CLEARANCE * (1 if point < (self.low + self.high) / 2 else -1)
        return values.reshape(shape)

    def _whole(self, rng: np.random.Generator, count: int, dtype: DType) -> np.ndarray:
        least, most = (0, 1) if dtype.kind == "bool" else (np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max)
        choices = np.arange(max(math.ceil(self.low), least), min(math.floor(self.high), most) + 1)
        if self.distinct and len(choices) < count:
            start = max(math.ceil(self.low), least)
            choices = np.arange(start, min(start + count, most + 1))
        allowed = np.setdiff1d(choices, self.avoid)
        choices = allowed if allowed.size else choices if choices.size else np.arange(2)
        return rng.choice(choices, count, replace=not self.distinct or len(choices) < count)


REAL = Domain()
NONZERO = Domain(-3, 3, avoid=(0,))
POSITIVE = Domain(0.2, 4)
UNIT = Domain(-0.9, 0.9)
PROBABILITY = Domain(0.05, 0.95)
DISTINCT = Domain(distinct=True)


@dataclass(frozen=True)
class Indices:
    low: int
    below: Any
    unique: bool
    checked: bool


class T:
    """A tensor argument."""

    def __init__(self, *shape: Any, domain: Any = REAL, dtype: Any = DTYPE, grad: bool = True) -> None:
        self.shape, self.domain, self.dtype, self.grad = shape, domain, dtype, grad

    def __repr__(self) -> str:
        return f"T({', '.join(map(str, self.shape))})"


def index(*shape: Any, below: Any, low: int = 0, dtype: Any = "int64", unique: bool = False, checked: bool = True) -> T:
    return T(*shape, domain=Indices(low, below, unique, checked), dtype=dtype)


def given(values: Any, dtype: Any = DTYPE, grad: bool = True) -> T:
    array = np.array(values)
    return T(*array.shape, domain=lambda rng, shape: array, dtype=dtype, grad=grad)


@dataclass(frozen=True)
class Case:
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    dtypes: tuple[str, ...] | None = None
    grad: bool = True

    def only(self, *dtypes: str) -> Case:
        return dataclasses.replace(self, dtypes=dtypes)

    def no_grad(self) -> Case:
        return dataclasses.replace(self, grad=False)

    def __repr__(self) -> str:
        return f"case({', '.join([*map(repr, self.args), *(f'{k}={v!r}' for k, v in self.kwargs.items())])})"


def case(*args: Any, **kwargs: Any) -> Case:
    return Case(args, kwargs)


@dataclass(frozen=True)
class Record:
    name: str
    reference: Callable[..., Any] | None
    cases: tuple[Case, ...]
    check: Callable[..., Any] | None = None
    dtypes: tuple[str, ...] | None = None
    tolerance: float = 1
    out_dtype: str | None = None
    second_order: bool = True
    differentiated: int | None = None
    sizes: tuple[int, ...] | None = None
    skip: Mapping[str, str] = field(default_factory=dict)


written: list[Record] = []


def record(name: str, reference: Callable[..., Any] | None, *cases: Case, **options: Any) -> None:
    if not cases or not (reference or options.get("check")):
        raise ValueError(f"the record of {name} needs a case, and a reference or a check")
    written.append(Record(name, reference, cases, **options))


def unary(
    name: str, reference: Any, domain: Any = REAL, *attributes: dict, special: Any = None, **options: Any
) -> None:
    first, points = _first(name, 1, attributes), _special(reference, special, domain)
    cases = [case(T(*shape, domain=domain), **first) for shape in ((N,), (2, N, 5), ())]
    cases += [case(T(4, 5, domain=domain), **values) for values in attributes]
    cases += [case(given(points), **first).no_grad().only(*FLOATS)] if points else []
    record(name, reference, *cases, **options)


def binary(
    name: str, reference: Any, x: Any = REAL, y: Any = REAL, *attributes: dict, special: Any = None, **options: Any
) -> None:
    first, points = _first(name, 2, attributes), _special(reference, special, x, y)
    shapes = [((N,), (N,)), ((2, N, 5), (5,)), ((4, 1), (2, 1, 3)), ((), (3,)), ((), ())]
    cases = [case(T(*left, domain=x), T(*right, domain=y), **first) for left, right in shapes]
    cases += [case(T(4, 5, domain=x), T(4, 5, domain=y), **values) for values in attributes]
    cases += [case(given([[p] for p in points]), given(points), **first).no_grad().only(*FLOATS)] if points else []
    record(name, reference, *cases, **options)


def _first(name: str, inputs: int, attributes: tuple[dict, ...]) -> dict:
    """The attributes of the standard cases: the defaults, if the op has them all."""
    from opsmith import _C_ops

    binding = getattr(_C_ops, name, None)
    required = binding.__code__.co_argcount - len(binding.__defaults__ or ()) if binding else 0
    return attributes[0] if attributes and required > inputs else {}


def _special(reference: Any, special: Any, *domains: Any) -> list[float]:
    if special is not None:
        return list(special)
    kinks = [point for domain in domains for point in getattr(domain, "avoid", ())]
    infinities = [math.inf, -math.inf] if isinstance(reference, np.ufunc) else []
    return [math.nan, *sorted({0.0, 1.0, -1.0, *kinks}), *infinities]
