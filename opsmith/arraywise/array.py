"""What a body has in place of NumPy's arrays and of the numbers that are not known yet."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn, SupportsIndex, TypeAlias, cast

import numpy as np

from opsmith.arraywise.cells import Cell, View
from opsmith.arraywise.errors import NeedsValue, TraceError, unsupported
from opsmith.arraywise.table import TABLE, name_of
from opsmith.arraywise.terms import Data, NumpyDType, Op, Source, Term, compute, supported
from opsmith.arraywise.unknown_sizes import current_path
from opsmith.generated import _C_ops
from opsmith.runtime.core.meta import SymbolicSize
from opsmith.runtime.dtypes import ALL_DTYPES
from opsmith.runtime.tensor import TensorBase

# A size is an int to the type checker. One that is not known yet is a TracedNumber, which has the same operators.
Shape: TypeAlias = tuple[int, ...]
_GUESSES = (2, 4, 1, 3)  # for an unknown size that Python needs as a number
_BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "matmul": np.matmul,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}
_COMPARISONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}


class Traced:
    """Takes over NumPy's functions, and says what stands in the way when Python asks for its value."""

    @property
    def term(self) -> Term:
        raise NotImplementedError

    def known(self, use: str, guesses: Sequence[object] = _GUESSES) -> Data:
        """The elements, for a `use` that cannot be traced."""
        term, path = self.term, current_path.get()
        if term.evaluate is not None:
            return term.evaluate()
        if term.source is Source.RUN_TIME_FLOAT:
            raise NeedsValue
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

    def __array__(self, dtype: NumpyDType | None = None, copy: bool | None = None) -> Data:
        return np.array(self.known("turning it into a real ndarray or scalar, as np.float32(x) does,"), dtype)

    def __array_function__(
        self, function: Op, types: object, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> object:
        return dispatch(function, *args, **kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **kwargs: object) -> object:
        if method == "__call__":
            return dispatch(ufunc, *inputs, **kwargs)
        return dispatch(getattr(np.ufunc, method), ufunc, *inputs, **kwargs)


class TracedNumber(Traced):
    """A Python number that is not known yet: a float attribute, a size, or one computed from those."""

    def __init__(self, term: Term, symbol: object = None) -> None:
        self._term = term
        self.symbol = symbol  # another framework's symbolic size, which then does the arithmetic

    @classmethod
    def of(cls, tensor: TensorBase) -> TracedNumber:
        """A float attribute whose value is a 0-d float64 tensor."""
        return cls(Term.of(tensor, Source.RUN_TIME_FLOAT))

    @classmethod
    def symbolic(cls, symbol: object) -> TracedNumber:
        """Such sizes occur only while shapes are inferred, so as an operand any value will do."""
        one = Term.constant(np.array(1))
        return cls(Term(one.meta, Source.UNKNOWN_SIZE, lambda: one.tensor), symbol)

    @property
    def term(self) -> Term:
        return self._term

    @property
    def python_type(self) -> type:
        return {"bool": bool, "int": int, "float": float}[self._term.meta.dtype.kind]

    def known(self, use: str, guesses: Sequence[object] = _GUESSES) -> Data:
        if self.symbol is not None:
            return np.array(operator.index(cast(SupportsIndex, self.symbol)))
        return super().known(use, guesses)

    def __bool__(self) -> bool:
        return super().__bool__() if self.symbol is None else bool(self.symbol)

    def __hash__(self) -> int:
        return hash(self.known("hash()").item())

    def __round__(self, digits: int | None = None) -> object:
        return round(self.known("round()").item(), digits)

    def __format__(self, spec: str) -> str:
        return repr(self) if self._term.source is not Source.RUN_TIME_FLOAT else format(float(self), spec)

    def __repr__(self) -> str:
        if self._term.source is Source.RUN_TIME_FLOAT:
            raise NeedsValue
        return "-1" if self.symbol is None else repr(self.symbol)

    def __getattr__(self, name: str) -> object:
        if name.startswith("_") or not hasattr(self.python_type, name):
            raise AttributeError(f"{self.python_type.__name__!r} object has no attribute {name!r}")
        return getattr(self.known(f"{name}()").item(), name)


class Array(Traced):
    """An ndarray whose elements are a tensor's. Its methods are the table's entries for ndarray's."""

    __add__: Operator
    __radd__: Operator
    __sub__: Operator
    __rsub__: Operator
    __mul__: Operator
    __rmul__: Operator
    __truediv__: Operator
    __rtruediv__: Operator
    __floordiv__: Operator
    __mod__: Operator
    __pow__: Operator
    __rpow__: Operator
    __matmul__: Operator
    __and__: Operator
    __or__: Operator
    __rshift__: Operator
    __eq__: Operator  # type: ignore[assignment]
    __ne__: Operator  # type: ignore[assignment]
    __lt__: Operator
    __le__: Operator
    __gt__: Operator
    __ge__: Operator
    __neg__: Callable[[Array], Array]
    __abs__: Callable[[Array], Array]
    __invert__: Callable[[Array], Array]
    __hash__ = None  # type: ignore[assignment]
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

    def astype(self, dtype: object, *args: object, **kwargs: object) -> Array:
        return cast(Array, dispatch(np.ndarray.astype, self, dtype, *args, **kwargs))

    def to(self, dtype: object) -> Array:
        """`astype` without the copy, for the table's functions."""
        wanted = supported(np.dtype(dtype))  # type: ignore[call-overload]
        if wanted is self.cell.meta.dtype:
            return self
        if (stored := self.term.stored) is not None and not stored.ndim:
            return Array(Term.constant(stored.astype(wanted.numpy)))
        return apply(_C_ops.cast, self, wanted)

    def viewed(
        self,
        get: Callable[[Array], Array],
        put: Callable[[Array, Array], Array] | None,
        is_certain: bool = True,
        keeps_order: bool = False,
    ) -> Array:
        """The view that `get` takes. `put` gives the whole with that part replaced, and is None if it is read-only."""

        def get_term(whole: Term) -> Term:
            return get(Array(whole)).term

        def put_term(whole: Term, part: Term) -> Term:
            assert put is not None
            return put(Array(whole), Array(part)).term

        view = View(self.cell, get_term, put_term if put else None, is_certain, keeps_order)
        return Array(get_term(self.term), None if self.is_scalar else view)

    def __getitem__(self, index: object) -> Array:
        return cast(Array, dispatch(np.ndarray.__getitem__, self, index))

    def __setitem__(self, index: object, value: object) -> None:
        dispatch(np.ndarray.__setitem__, self, index, value)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Array]:
        return (self[i] for i in range(len(self)))

    def __contains__(self, value: object) -> bool:
        return bool(dispatch(np.any, self == value))

    def __getattr__(self, name: str) -> object:
        original = None if name.startswith("_") else getattr(np.ndarray, name, None)
        if original is None:
            raise AttributeError(f"an ndarray has no attribute {name!r}")
        if callable(original):
            return functools.partial(dispatch, original, self)
        if original not in TABLE:
            raise unsupported(name_of(original))
        return dispatch(original, self)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise unsupported(f"assigning to ndarray.{name}")

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __repr__(self) -> str:
        return f"<traced array of {self.cell.meta}>"


Operator: TypeAlias = Callable[[Array, object], Array]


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
        return cast(Array, dispatch(np.stack, value))
    if isinstance(value, TensorBase):
        raise TraceError("an @arraywise body cannot use a tensor that is not one of its op's inputs")
    return Array(Term.constant(np.asarray(value)))


def as_size(value: object) -> int:
    """An integer that may stay unknown."""
    if isinstance(value, SymbolicSize):
        return cast(int, TracedNumber.symbolic(value))
    if isinstance(value, Traced) and value.term.source in (Source.UNKNOWN_SIZE, Source.DATA):
        meta = value.term.meta
        if meta.dtype.kind == "int" and not meta.ndim and isinstance(value, TracedNumber):
            return cast(int, value)
        if meta.dtype.kind == "int" and not meta.ndim and value.term.source is Source.UNKNOWN_SIZE:
            return cast(int, TracedNumber(value.term))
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


def from_numpy(value: object, read_only: str | None = None) -> object:
    """A real ndarray as a constant, so that it can be indexed by traced arrays and written with them."""
    if type(value) is not np.ndarray or value.dtype.name not in ALL_DTYPES:
        return value
    return Array(Term.constant(value), read_only=read_only)


def dispatch(original: Op, /, *args: object, **kwargs: object) -> object:
    """Call one of NumPy's functions or methods, which is its entry in the table unless NumPy can do it now."""
    entry, traced = TABLE.get(original), list(traced_in([args, list(kwargs.values())]))
    if entry is None:
        if any(value.term.source is Source.DATA for value in traced):
            raise unsupported(name_of(original))
        return _call_numpy(original, args, kwargs)
    if entry.effect == "computes" and "out" not in kwargs and all(x.term.stored is not None for x in traced):
        return _call_numpy(original, args, kwargs)
    out = None if isinstance(original, np.ufunc) else kwargs.pop("out", None)
    entry.check_arguments(original, args, kwargs)
    result = entry.function(*args, **kwargs)
    if out is not None:
        return write_result(out[0] if isinstance(out, tuple) else out, as_array(result))
    if entry.effect in ("views", "writes") or kwargs.get("out") is not None:
        return result

    def own(value: object) -> object:
        """The result shares no memory, even where it was computed as a view."""
        if not isinstance(value, Array):
            return value
        return Array(value.term, is_scalar=entry.section.gives_scalars and not value.ndim)

    return map_nested(own, result)


def _call_numpy(original: Op, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
    def real(value: object) -> object:
        if not isinstance(value, Traced):
            return value
        data = value.known(name_of(original))
        return data.item() if isinstance(value, TracedNumber) else data

    def constant(value: object) -> object:
        is_view = isinstance(value, np.ndarray) and not value.flags.writeable
        return from_numpy(value, f"the result of {name_of(original)}" if is_view else None)

    result = original(*(map_nested(real, x) for x in args), **{key: map_nested(real, x) for key, x in kwargs.items()})
    return map_nested(constant, result)


def writable(target: object) -> Array:
    if not isinstance(target, Array):
        raise TraceError(f"cannot write traced values to a {type(target).__name__} that the body did not make")
    if target.is_scalar:
        raise TypeError("a NumPy scalar cannot be written to")
    target.cell.require_writable()
    return target


def write_result(out: object, result: Array, casting: str = "same_kind") -> Array:
    """What `out=` and `+=` do."""
    target = writable(out)
    if not np.can_cast(result.dtype, target.dtype, casting):  # type: ignore[arg-type]
        raise TypeError(f"cannot cast a result of {result.dtype} to {target.dtype} with casting rule {casting!r}")
    result = cast(Array, dispatch(np.broadcast_to, result.to(target.dtype), target.shape))
    target.cell.write(result.term)
    return target


def _operate(name: str, ufunc: np.ufunc, *operands: object) -> object:
    if name in ("eq", "ne") and any(x is None or isinstance(x, str) for x in operands):
        return name == "ne"
    if not all(isinstance(x, TracedNumber) or type(x) in (bool, int, float) for x in operands):
        return dispatch(ufunc, *operands)
    if name in ("eq", "ne") and operands[0] is operands[1] and cast(TracedNumber, operands[0]).python_type is int:
        return name == "eq"
    plain = [x.symbol if isinstance(x, TracedNumber) else x for x in operands]
    if all(x is not None and not isinstance(x, float) for x in plain) and name != "truediv":
        result = getattr(operator, f"__{name}__")(*plain)
        if name in _COMPARISONS:
            return bool(result)
        return TracedNumber.symbolic(result) if isinstance(result, SymbolicSize) else result
    if name not in ("and", "or", "xor"):  # Python's bools count as integers
        operands = tuple(TracedNumber(as_array(x).to(int).term) if _is_bool(x) else x for x in operands)
    return TracedNumber(as_array(dispatch(ufunc, *operands)).term)


def _is_bool(number: object) -> bool:
    return isinstance(number, TracedNumber) and number.python_type is bool


def _add_operators(name: str, ufunc: np.ufunc) -> None:
    def forward(*operands: object) -> object:
        return _operate(name, ufunc, *operands)

    def in_place(self: Array, other: object) -> object:
        return forward(self, other) if self.is_scalar else dispatch(ufunc, self, other, out=self)

    setattr(Traced, f"__{name}__", forward)
    if name in _BINARY:
        setattr(Traced, f"__r{name}__", lambda self, other: forward(other, self))
        setattr(Array, f"__i{name}__", in_place)


for _name, _ufunc in (_BINARY | _COMPARISONS | _UNARY).items():
    _add_operators(_name, _ufunc)
Traced.__divmod__ = lambda self, other: (self // other, self % other)  # type: ignore[attr-defined]
Traced.__rdivmod__ = lambda self, other: (other // self, other % self)  # type: ignore[attr-defined]
