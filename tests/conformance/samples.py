"""Turns a record's cases into arrays, and calls an op on them."""

from __future__ import annotations

import contextlib
import math
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import opsmith
from opsmith.runtime.dtypes import DType, as_dtype
from opsmith.testing.comparing import is_float
from tests.conformance.catalog import Subject
from tests.conformance.kit import DTYPE, WIDE, Case, Domain, Indices, N, T, given

USUAL_SIZE = 3
PREFERRED = ("float32", "float64", "int64", "int32", "complex64")


@dataclass(frozen=True)
class Operand:
    """A tensor argument, or one item of a list of them."""

    argument: str
    spec: T
    array: np.ndarray


@dataclass(frozen=True)
class Sample:
    """A case in one dtype and at one size. In `template`, an Operand stands for each tensor."""

    subject: Subject
    case: Case
    dtype: DType
    size: int
    template: dict[str, Any]
    operands: list[Operand]

    @property
    def arrays(self) -> list[np.ndarray]:
        return [operand.array for operand in self.operands]

    @property
    def is_usual(self) -> bool:
        """Whether this is the one dtype in which `make test` checks the case."""
        return self.dtype is allowed_dtypes(self.subject, self.case)[0]

    def tensors(self) -> list[Any]:
        return [opsmith.to_tensor(array) for array in self.arrays]

    def arguments(self, values: list[Any]) -> dict[str, Any]:
        """Every argument by name, with `values` in place of the operands."""
        remaining = iter(values)
        return {
            name: walk(lambda item: next(remaining) if isinstance(item, Operand) else item, value)
            for name, value in self.template.items()
        }

    def call(self, values: list[Any], binding: Callable[..., Any] | None = None) -> Any:
        if self.subject.is_random:
            opsmith.seed(7)
        return (binding or self.subject.binding)(*self.arguments(values).values())

    @contextlib.contextmanager
    def blamed(self, detail: str = "") -> Iterator[None]:
        """Say in any failure which sample it came from."""
        try:
            yield
        except BaseException as error:
            error.add_note(f"in {self.subject.name}: {self.case}, {self.dtype}, N={self.size} {detail}")
            raise


def walk(function: Callable[[Any], Any], value: Any) -> Any:
    return type(value)(walk(function, item) for item in value) if isinstance(value, (list, tuple)) else function(value)


def leaves(value: Any) -> list[Any]:
    """The items of nested lists and tuples, without the absent ones."""
    if isinstance(value, (list, tuple)):
        return [leaf for item in value for leaf in leaves(item)]
    return [] if value is None else [value]


def varies(case: Case) -> bool:
    """Whether N occurs in a case."""
    items = leaves([*case.args, *case.kwargs.values()])
    return any(item is N or (isinstance(item, T) and N in item.shape) for item in items)


def draw(subject: Subject, case: Case, dtype: DType, size: int = USUAL_SIZE) -> Sample:
    rng = np.random.default_rng([zlib.crc32(subject.name.encode()), size, *map(len, (case.args, repr(case)))])
    meanings = {N: size, DTYPE: dtype, WIDE: dtype.compute}
    operands: list[Operand] = []

    def meant(item: Any) -> Any:
        return next((meaning for mark, meaning in meanings.items() if item is mark), item)

    def resolve(name: str, item: Any) -> Any:
        if isinstance(item, np.ndarray):
            item = given(item, DTYPE if is_float(item) else item.dtype)
        if not isinstance(item, T):
            return meant(item)
        shape, own, domain = tuple(map(meant, item.shape)), as_dtype(meant(item.dtype)), item.domain
        if isinstance(domain, Indices):
            count = max(meant(domain.below) - domain.low, 1)
            values = domain.low + rng.choice(count, shape, replace=not domain.unique or count < math.prod(shape))
        else:
            values = domain.draw(rng, shape, own) if isinstance(domain, Domain) else domain(rng, shape)
        with np.errstate(all="ignore"):
            operands.append(Operand(name, item, np.array(values).astype(own.numpy, order="C")))
        return operands[-1]

    bound = subject.signature.bind(*case.args, **case.kwargs)
    bound.apply_defaults()
    template = {name: walk(lambda item, name=name: resolve(name, item), v) for name, v in bound.arguments.items()}
    return Sample(subject, case, dtype, size, template, operands)


def allowed_dtypes(subject: Subject, case: Case) -> list[DType]:
    """The dtypes that both allow, with the most usual first."""
    allowed = [dtype for dtype in subject.dtypes if case.dtypes is None or dtype in case.dtypes]
    return sorted(allowed, key=lambda dtype: PREFERRED.index(dtype) if dtype in PREFERRED else len(PREFERRED))


def samples(subject: Subject, *dtypes: str) -> Iterator[Sample]:
    """Each case in those of `dtypes` that it and the op allow; with none given, in its one most usual dtype."""
    for case in subject.record.cases:
        allowed = allowed_dtypes(subject, case)
        for dtype in [dtype for dtype in allowed if dtype in dtypes] if dtypes else allowed[:1]:
            yield draw(subject, case, dtype)
