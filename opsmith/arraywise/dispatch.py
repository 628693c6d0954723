"""Routes a call of one of NumPy's functions to its entry in the table."""

from __future__ import annotations

from typing import cast

import numpy as np

from opsmith.arraywise.array import Array, Traced, TracedNumber, as_array, map_nested, traced_in
from opsmith.arraywise.errors import TraceError, unsupported
from opsmith.arraywise.table import TABLE, name_of
from opsmith.arraywise.terms import Op, Source, Term, is_tracing
from opsmith.runtime.dtypes import ANY_DTYPE


def from_numpy(value: object, read_only: str | None = None) -> object:
    """A real ndarray as a constant, so that it can be indexed by traced arrays and written with them."""
    if type(value) is not np.ndarray or value.dtype.name not in ANY_DTYPE:
        return value
    return Array(Term.constant(value), read_only=read_only)


def dispatch(original: Op, /, *args: object, **kwargs: object) -> object:
    """Call one of NumPy's functions or methods, which is its entry in the table unless NumPy can do it now."""
    entry, traced = TABLE.get(original), list(traced_in([args, list(kwargs.values())]))
    if not is_tracing.get() and all(value.term.source is Source.CONSTANT for value in traced):
        return _call_on_data(original, args, kwargs)  # a helper has kept a constant, and now runs as plain NumPy
    if entry is None:
        if any(value.term.source is Source.DATA for value in traced):
            raise unsupported(name_of(original))
        return _call_numpy(original, args, kwargs)
    args, kwargs = entry.with_keywords(original, args, kwargs)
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


def _call_on_data(original: Op, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
    def real(value: object) -> object:
        if not isinstance(value, Traced):
            return value
        data = value.known(name_of(original))
        return data.item() if isinstance(value, TracedNumber) else data

    return original(*(map_nested(real, x) for x in args), **{key: map_nested(real, x) for key, x in kwargs.items()})


def _call_numpy(original: Op, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
    def constant(value: object) -> object:
        if isinstance(value, np.generic) and value.dtype.name in ANY_DTYPE and has_arrays:
            return Array(Term.constant(np.asarray(value)), is_scalar=True)
        is_view = isinstance(value, np.ndarray) and not value.flags.writeable
        return from_numpy(value, f"the result of {name_of(original)}" if is_view else None)

    has_arrays = any(isinstance(x, Array) for x in traced_in([args, list(kwargs.values())]))
    return map_nested(constant, _call_on_data(original, args, kwargs))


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
