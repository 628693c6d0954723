"""What a body has in place of NumPy's arrays and of the numbers that are not known yet."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn, SupportsIndex, TypeAlias, cast

import numpy as np

from opsmith.arraywise.cells import Cell, View
from opsmith.arraywise.errors import NeedsValue, TraceError, unsupported
from opsmith.arraywise.operator_types import ArrayOperators
from opsmith.arraywise.table import TABLE
from opsmith.arraywise.terms import Data, NumpyDType, Op, Source, Term, compute, supported
from opsmith.arraywise.unknown_sizes import current_path
from opsmith.generated import _C_ops
from opsmith.runtime.core.meta import SymbolicSize
from opsmith.runtime.tensor import TensorBase

# A size is an int to the type checker. One that is not known yet is a TracedNumber, which has the same operators.
Shape: TypeAlias = tuple[int, ...]
_GUESSES = (2, 4, 1, 3, 67)  # for an unknown size that Python needs as a number


class Traced:
    """A value that may not be known while tracing. It says what stands in the way when Python asks for it."""

    @property
    def term(self) -> Term:
        raise NotImplementedError

    def known(self, use: str, guesses: Sequence[object] = _GUESSES) -> Data:
        """The elements, for a `use` that cannot be traced."""
        term, path = self.term, current_path.get()
        if term.evaluate is not None:
            return term.evaluate()
        if term.source is Source.RUN_TIME_FLOAT:
            raise NeedsValue(term.tensor)
        if term.source is Source.UNKNOWN_SIZE and path is not None:
            shape = [path.choose(_GUESSES) if size == -1 else size for size in term.meta.shape]
            return np.full(shape, path.choose(guesses), term.meta.dtype.numpy)
        raise TraceError(f"{use} needs an array's values, which an @arraywise body does not have while it is traced")

    def __bool__(self) -> bool:
        if self.term.source is Source.DATA:
            raise TraceError(
                "an @arraywise body cannot branch on an array's values; choose with np.where(condition, a, b)"
            )
        return bool(self.known("a branch", (False, True)))

    def __index__(self) -> int:
        if self.term.meta.dtype.kind != "int" or self.term.meta.ndim:
            raise TypeError(f"an integer is needed here, got {self.term.meta}")
        return int(self.known("a size, a bound or an index into a list"))

    def __int__(self) -> int:
        return int(self.known("int()"))

    def __float__(self) -> float:
        return float(self.known("float(), or a function of `math`,"))

    def __round__(self, digits: int | None = None) -> object:
        return round(self.known("round()").item(), digits)

    def __hash__(self) -> int:
        return hash(self.known("hash()")[()])

    def __array__(self, dtype: NumpyDType | None = None, copy: bool | None = None) -> Data:
        return np.array(
            self.known("making a real ndarray or scalar (write x.astype(np.float32) for np.float32(x))"), dtype
        )


class TracedNumber(Traced):
    """A Python number that is not known yet: a float attribute, a size, or one computed from those."""

    def __init__(self, term: Term, symbol: object = None) -> None:
        self._term = term
        self.symbol = symbol  # another framework's symbolic size, which then does the arithmetic

    @classmethod
    def of(cls, tensor: TensorBase) -> TracedNumber:
        """An attribute whose value is a 0-d tensor: a float that is given at run time, or an unknown integer."""
        return cls(Term.of(tensor, Source.RUN_TIME_FLOAT if tensor.dtype.kind == "float" else Source.UNKNOWN_SIZE))

    @classmethod
    def symbolic(cls, symbol: object) -> TracedNumber:
        """Such sizes occur only while shapes are inferred, so as an operand any value will do.

        Asking for its value pins the symbol to it.
        """
        one = Term.constant(np.array(1))
        term = Term(one.meta, Source.UNKNOWN_SIZE, lambda: one.tensor)
        term.evaluate = lambda: np.array(operator.index(cast(SupportsIndex, symbol)))
        return cls(term, symbol)

    @property
    def term(self) -> Term:
        return self._term

    @property
    def python_type(self) -> type:
        return {"bool": bool, "int": int, "float": float}[self._term.meta.dtype.kind]

    def __bool__(self) -> bool:
        return super().__bool__() if self.symbol is None else bool(self.symbol)

    def __format__(self, spec: str) -> str:
        return repr(self) if self._term.source is not Source.RUN_TIME_FLOAT else format(float(self), spec)

    def __repr__(self) -> str:
        if self._term.source is Source.RUN_TIME_FLOAT:
            raise NeedsValue(self._term.tensor)
        return "-1" if self.symbol is None else repr(self.symbol)

    def __getattr__(self, name: str) -> object:
        if name.startswith("_") or not hasattr(self.python_type, name):
            raise AttributeError(f"{self.python_type.__name__!r} object has no attribute {name!r}")
        return getattr(self.known(f"{name}()").item(), name)


class Array(Traced, ArrayOperators):
    """An ndarray whose elements are a tensor's. `protocols.py` gives it its operators and methods."""

    cell: Cell
    is_scalar: bool  # whether it is one of NumPy's scalars, for which `+=` makes a new one

    def __init__(
        self, term: Term, view: View | None = None, read_only: str | None = None, is_scalar: bool = False
    ) -> None:
        vars(self).update(cell=Cell(term, view, read_only), is_scalar=is_scalar)

    @classmethod
    def of(cls, tensor: TensorBase, read_only: str | None = None) -> Array:
        return cls(Term.of(tensor), read_only=read_only)

    @property
    def term(self) -> Term:
        return self.cell.read()

    @property
    def tensor(self) -> TensorBase:
        return self.term.tensor

    @property
    def dtype(self) -> NumpyDType:
        return self.cell.meta.dtype.numpy

    @property
    def kind(self) -> str:
        return self.cell.meta.dtype.kind

    @property
    def is_inexact(self) -> bool:
        return self.cell.meta.dtype.is_inexact

    @property
    def ndim(self) -> int:
        return self.cell.meta.ndim

    @property
    def sizes(self) -> Shape:
        """The shape as ops know it, in which -1 is unknown."""
        return self.cell.meta.shape

    @functools.cached_property
    def shape(self) -> Shape:
        def traced(axis: int, size: int) -> object:
            if type(size) is int and size >= 0:
                return size
            if isinstance(size, int):
                return TracedNumber(self.term.size_along(axis))
            return TracedNumber.symbolic(size)

        return cast(Shape, tuple(traced(axis, size) for axis, size in enumerate(self.sizes)))

    @property
    def size(self) -> int:
        return product(self.shape)

    def to(self, dtype: object) -> Array:
        """`astype` without the copy, for the table's functions."""
        wanted = supported(np.dtype(dtype))  # type: ignore[call-overload]
        if wanted is self.cell.meta.dtype:
            return self
        if self.kind == "complex" and wanted.kind in ("int", "float"):
            raise TraceError(f"this needs {wanted}, which would lose the imaginary part of {self.dtype}; take np.real")
        if (stored := self.term.stored) is not None and not stored.ndim:
            return Array(Term.constant(stored.astype(wanted.numpy)))
        return apply(_C_ops.cast, self, wanted)

    def viewed(
        self,
        get: Callable[[Array], Array],
        put: Callable[[Array, Array], Array] | None,
        is_certain: bool = True,
        keeps_order: bool = False,
        elements: Array | None = None,
    ) -> Array:
        """The view that `get` takes. `put` gives the whole with that part replaced, and is None if it is read-only."""

        def get_term(whole: Term) -> Term:
            return get(Array(whole)).term

        def put_term(whole: Term, part: Term) -> Term:
            assert put is not None
            return put(Array(whole), Array(part)).term

        view = View(self.cell, get_term, put_term if put else None, is_certain, keeps_order)
        return Array(get_term(self.term) if elements is None else elements.term, None if self.is_scalar else view)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Array]:
        return (self[i] for i in range(len(self)))

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise unsupported(f"assigning to ndarray.{name}")

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __repr__(self) -> str:
        return f"<traced array of {self.cell.meta}>"


def product(sizes: Sequence[int]) -> int:
    return functools.reduce(operator.mul, sizes) if sizes else 1


def apply_all(op: Op, *arguments: object) -> list[Array]:
    """Call a built-in op on arrays."""

    def convert(value: object) -> object:
        if isinstance(value, (list, tuple)):
            return list(map(convert, value))
        if isinstance(value, TracedNumber) and value.symbol is not None:
            return value.symbol
        return value.term if isinstance(value, Traced) else value

    return list(map(Array, compute(op, *map(convert, arguments))))


def apply(op: Op, *arguments: object) -> Array:
    return apply_all(op, *arguments)[0]


def as_array(value: object) -> Array:
    """`np.asarray`."""
    if isinstance(value, Array):
        return value
    if isinstance(value, TracedNumber):
        return Array(value.term)
    if isinstance(value, (list, tuple)) and any(True for _ in traced_in(value)):
        return cast(Array, TABLE[np.stack].function(value))
    if isinstance(value, TensorBase):
        raise TraceError("an @arraywise body cannot use a tensor that is not one of its op's inputs")
    return Array(Term.constant(np.asarray(value)))


def as_size(value: object) -> int:
    """An integer that may stay unknown."""
    if isinstance(value, SymbolicSize):
        return cast(int, TracedNumber.symbolic(value))
    if isinstance(value, TracedNumber) and value.symbol is not None:
        return cast(int, value)
    if isinstance(value, Traced) and value.term.evaluate is None:
        term, is_number = value.term, isinstance(value, TracedNumber)
        is_size = term.source is Source.UNKNOWN_SIZE or (term.source is Source.DATA and is_number)
        if is_size and term.meta.dtype.kind == "int" and not term.meta.ndim:
            return cast(int, value if is_number else TracedNumber(term))
    return operator.index(cast(SupportsIndex, value))


def traced_in(value: object) -> Iterator[Traced]:
    if isinstance(value, Traced):
        yield value
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from traced_in(item)


def map_nested(function: Callable[[object], object], value: object) -> object:
    """Lists and tuples are looked into."""
    if not isinstance(value, (list, tuple)):
        return function(value)
    items = [map_nested(function, item) for item in value]
    return getattr(type(value), "_make", type(value))(items)
