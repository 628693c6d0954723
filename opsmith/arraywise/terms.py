"""The immutable values that a body computes, and the one place where it calls an op."""

from __future__ import annotations

import copy
import enum
import functools
import operator
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np

from opsmith.arraywise.errors import TraceError
from opsmith.arraywise.unknown_sizes import only_shapes_matter
from opsmith.generated import _C_ops
from opsmith.runtime.core.meta import Meta, SymbolicSize
from opsmith.runtime.core.mode import handled_by, in_dynamic_mode
from opsmith.runtime.dtypes import DType, as_dtype
from opsmith.runtime.eager.placement import place_of, tensor_on_device_of
from opsmith.runtime.ir.builder import current_block
from opsmith.runtime.ir.core import Value
from opsmith.runtime.tensor import Tensor, TensorBase

if TYPE_CHECKING:
    from numpy.typing import NDArray

Data: TypeAlias = "NDArray[np.generic]"
NumpyDType: TypeAlias = "np.dtype[np.generic]"
Op = Callable[..., object]

# One of the body's arguments. What the body creates goes on its device.
partner: ContextVar[TensorBase | None] = ContextVar("partner", default=None)
is_tracing = ContextVar("is_tracing", default=False)


class Source(enum.IntEnum):
    """The latest known thing that a value depends on, which decides whether Python code may look at it."""

    CONSTANT = 0
    UNKNOWN_SIZE = 1
    RUN_TIME_FLOAT = 2
    DATA = 3


class Term:
    """A tensor, and what is known about where it came from."""

    def __init__(self, meta: Meta, source: Source, make: Callable[[], TensorBase]) -> None:
        self.meta, self.source, self._make = meta, source, make
        self.is_permuted = False  # whether NumPy may have laid it out in another order than C's
        self.counts_up = False  # whether it is `np.arange(n)`
        self.stored: Data | None = None  # of a constant that NumPy itself made
        self.evaluate: Callable[[], Data] | None = None  # of a constant, or of what symbolic sizes decide

    @classmethod
    def of(cls, tensor: TensorBase, source: Source = Source.DATA) -> Term:
        return cls(tensor.meta, source, lambda: tensor)

    @classmethod
    def constant(cls, given: Data) -> Term:
        data = given.copy()
        data.flags.writeable = False
        meta = Meta(data.shape, supported(data.dtype))
        term = cls(meta, Source.CONSTANT, functools.partial(_tensor_of, data))
        term.stored, term.evaluate, term.is_permuted = data, lambda: data, not given.flags.c_contiguous
        return term

    @property
    def tensor(self) -> TensorBase:
        """Constants and sizes are made at each use, as the last one may have been inside a loop."""
        return self._make()

    def laid_out(self, is_permuted: bool) -> Term:
        twin = copy.copy(self)
        twin.is_permuted = is_permuted
        return twin

    def size_along(self, axis: int) -> Term:
        """A size of -1, as a value. Except while shapes are inferred, it is unknown because data decides it."""
        source = Source.UNKNOWN_SIZE if only_shapes_matter() else Source.DATA
        return Term(Meta((), "int64"), source, lambda: _C_ops.subscript(_C_ops.shape(self.tensor), "i", [axis]))


def supported(dtype: NumpyDType) -> DType:
    try:
        return as_dtype(dtype)
    except TypeError as error:
        raise TraceError(str(error)) from None


def place() -> str | None:
    return place_of(partner.get())


def _tensor_of(data: Data) -> TensorBase:
    if data.ndim:
        return tensor_on_device_of(data.copy(), partner.get())
    dtype = as_dtype(data.dtype)
    return _C_ops.full((), float(data) if dtype.kind == "float" else data.item(), dtype, place())


def compute(op: Op, *arguments: object) -> list[Term]:
    """Call an op with terms for its tensors, and give a term for each result."""
    inputs = list(_terms_in(arguments))
    source = max((term.source for term in inputs), default=Source.CONSTANT)
    results = [Term.of(tensor, source) for tensor in _run(op, arguments, lambda term: term.tensor)]
    for position, result in enumerate(results):
        result.is_permuted = result.meta.ndim > 1 and any(term.is_permuted for term in inputs)
        if all(term.evaluate is not None for term in inputs):
            result.evaluate = functools.cache(functools.partial(_run_now, op, arguments, position))
        if source is Source.CONSTANT:
            result._make = functools.partial(_usable_or_again, result.tensor, op, arguments, position)
    return results


def _usable_or_again(tensor: TensorBase, op: Op, arguments: tuple[object, ...], position: int) -> TensorBase:
    """A constant may outlive its trace, as when a helper keeps its masks in a dictionary."""
    if isinstance(tensor, Value) and (in_dynamic_mode() or not current_block().can_use(tensor)):
        return _run(op, arguments, lambda term: term.tensor)[position]
    return tensor


def _terms_in(value: object) -> Iterator[Term]:
    if isinstance(value, Term):
        yield value
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _terms_in(item)


def _run(op: Op, arguments: tuple[object, ...], tensor_of: Callable[[Term], TensorBase]) -> list[TensorBase]:
    def convert(value: object) -> object:
        if isinstance(value, (list, tuple)):
            return list(map(convert, value))
        return tensor_of(value) if isinstance(value, Term) else value

    results = op(*map(convert, arguments))
    return list(results) if isinstance(results, (list, tuple)) else [cast(TensorBase, results)]


def _run_now(op: Op, arguments: tuple[object, ...], position: int) -> Data:
    def eager(term: Term) -> TensorBase:
        assert term.evaluate is not None
        return _tensor_of(term.evaluate())

    def pinned(value: object) -> object:
        if isinstance(value, (list, tuple)):
            return list(map(pinned, value))
        return operator.index(cast(int, value)) if isinstance(value, SymbolicSize) else value

    with handled_by(None):
        data: Data = cast(Tensor, _run(op, tuple(map(pinned, arguments)), eager)[position]).numpy()
    data.flags.writeable = False
    return data
