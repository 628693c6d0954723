"""The intrinsics that compare an index with an array's shape. What is no array or tuple passes through them.

As in Python, a negative index counts from the end.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np

from opsmith.runtime.compiler.intrinsics import Intrinsic, cgutils, intrinsic, ir, types

SliceEnds = frozenset[tuple[int, str]]  # the position of a slice in an index, and "start" or "stop"
_INDEX = "builtins:IndexError index {} is out of range for axis {} of size {}"
_SLICE = "builtins:IndexError the slice bound {} is out of range for axis {} of size {}"
_MASK = "builtins:IndexError a mask of size {} does not match axis {} of size {}"


def _present(kind: Any) -> Any:
    return kind.type if isinstance(kind, types.Optional) else kind


def _rank(kind: Any, *, flat: bool = False) -> int | None:
    if isinstance(kind, types.Array):
        return 1 if flat else int(kind.ndim)
    return 1 if isinstance(kind, (types.NumpyFlatType, types.UniTuple)) else None


def _shape(context: Any, builder: Any, kind: Any, value: Any, *, flat: bool = False) -> list[Any]:
    if isinstance(kind, types.UniTuple):
        return [ir.IntType(64)(len(kind))]
    if isinstance(kind, types.NumpyFlatType):
        kind, value, flat = kind.array_type, context.make_helper(builder, kind, value).array, True
    array = context.make_array(kind)(context, builder, value)
    return [array.nitems] if flat else list(cgutils.unpack_tuple(builder, array.shape, kind.ndim))


def _item_kinds(index: Any) -> list[Any]:
    return list(index) if isinstance(index, types.BaseTuple) else [index]


def _items(builder: Any, index: Any, value: Any) -> list[Any]:
    return list(cgutils.unpack_tuple(builder, value, len(index))) if isinstance(index, types.BaseTuple) else [value]


def _first_axes(widths: Sequence[int | None], rank: int) -> Iterator[int]:
    """The axis at which each item of an index starts, given how many it covers. An ellipsis has None."""
    axis, spare = 0, rank - sum(width or 0 for width in widths)
    for width in widths:
        yield axis
        axis += spare if width is None else width


def _width(kind: Any) -> int | None:
    if isinstance(kind, types.Array) and isinstance(kind.dtype, types.Boolean):
        return int(kind.ndim)
    return None if isinstance(kind, types.EllipsisType) else int(not isinstance(kind, types.NoneType))


def _are_integers(kinds: Sequence[Any]) -> bool:
    return all(isinstance(_present(kind), types.Integer) for kind in kinds)


class _Emitter:
    """Writes the checks of one subscript."""

    def __init__(self, context: Any, builder: Any, fail: Intrinsic, shape: list[Any], wraps: bool) -> None:
        self.context, self.builder, self.fail, self.shape, self.wraps = context, builder, fail, shape, wraps

    def fail_if(self, condition: Any, text: str, value: Any, axis: int) -> None:
        context, builder, shown = self.context, self.builder, types.UniTuple(types.int64, 3)
        with builder.if_then(condition, likely=False):
            signature, emit = self.fail.definition(None, types.literal(text), shown)
            values = context.make_tuple(builder, shown, [value, value.type(axis), self.shape[axis]])
            emit(context, builder, signature, [None, values])
            context.call_conv.return_user_exc(builder, IndexError)

    def integer(self, kind: Any, value: Any, axis: int) -> Any:
        """The index, counted from the start. One comparison passes the usual case, which needs no wrapping."""
        builder, size = self.builder, self.shape[axis]
        index = self.context.cast(builder, value, kind, types.int64)
        result = cgutils.alloca_once_value(builder, index)
        with builder.if_then(builder.icmp_unsigned(">=", index, size), likely=False):
            wrapped = builder.add(index, size) if self.wraps and _present(kind).signed else index
            self.fail_if(builder.icmp_unsigned(">=", wrapped, size), _INDEX, index, axis)
            builder.store(wrapped, result)
        return builder.load(result)

    def wrapped(self, kind: Any, value: Any, axis: int) -> Any:
        builder, index = self.builder, self.context.cast(self.builder, value, kind, types.int64)
        return builder.select(cgutils.is_neg_int(builder, index), builder.add(index, self.shape[axis]), index)

    def slice_end(self, end: Any, axis: int) -> None:
        builder, size = self.builder, self.shape[axis]
        self.fail_if(builder.icmp_unsigned(">", builder.add(end, size), builder.add(size, size)), _SLICE, end, axis)

    def array(self, kind: Any, value: Any, axis: int) -> None:
        context, builder = self.context, self.builder
        sizes = _shape(context, builder, kind, value)
        if isinstance(kind.dtype, types.Boolean):
            for at, size in enumerate(sizes, axis):
                self.fail_if(builder.icmp_signed("!=", size, self.shape[at]), _MASK, size, at)
        elif isinstance(kind.dtype, types.Integer):
            array = context.make_array(kind)(context, builder, value)
            with cgutils.loop_nest(builder, sizes, ir.IntType(64)) as position:
                element = builder.load(cgutils.get_item_pointer(context, builder, kind, array, position))
                self.integer(kind.dtype, element, axis)


@functools.cache
def checker(
    fail: Intrinsic,
    ends: SliceEnds = frozenset(),
    *,
    gives: Literal["index", "array", "both"] = "index",
    is_atomic: bool = False,
    tested: frozenset[int] = frozenset(),
) -> Intrinsic:
    """`check(array, index)`, which raises IndexError or gives an equivalent index, or the array, or both.

    Slices are cut short as usual, except at `ends`. The index of an atomic update is flat, and never negative.
    In an index of integers, those at the positions `tested` are known to be in range.
    """

    def check_index(typing: Any, array: Any, index: Any) -> Any:
        array, kinds = _present(array), _item_kinds(index)
        rank, widths = _rank(array, flat=is_atomic), list(map(_width, kinds))
        is_checked = rank is not None and sum(width or 0 for width in widths) <= rank
        # Numba does not wrap an unsigned index again.
        is_replaced = is_checked and isinstance(array, (types.Array, types.NumpyFlatType)) and _are_integers(kinds)
        is_replaced = is_replaced and bool(kinds) and gives != "array" and not is_atomic
        unsigned = types.UniTuple(types.uint64, len(kinds)) if isinstance(index, types.BaseTuple) else types.uint64
        new_index = unsigned if is_replaced else index
        result = {"index": new_index, "array": array, "both": types.Tuple([array, new_index])}[gives]

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            found = []
            if is_checked:
                shape = _shape(context, builder, array, values[0], flat=is_atomic)
                emitter = _Emitter(context, builder, fail, shape, wraps=not is_atomic)
                items = zip(kinds, _items(builder, index, values[1]), _first_axes(widths, len(shape)), strict=True)
                for position, (kind, item, axis) in enumerate(items):
                    if is_replaced and position in tested:
                        found.append(emitter.wrapped(kind, item, axis))
                    elif _are_integers([kind]):
                        found.append(emitter.integer(kind, item, axis))
                    elif isinstance(kind, types.Array):
                        emitter.array(kind, item, axis)
                    elif isinstance(kind, types.SliceType):
                        for end in sorted(end for at, end in ends if at == position):
                            emitter.slice_end(getattr(context.make_helper(builder, kind, item), end), axis)
            parts = {"array": values[0], "index": values[1]}
            if is_replaced:
                is_tuple = isinstance(index, types.BaseTuple)
                parts["index"] = context.make_tuple(builder, new_index, found) if is_tuple else found[0]
            value = context.make_tuple(builder, result, parts.values()) if gives == "both" else parts[gives]
            if context.enable_nrt:
                context.nrt.incref(builder, result, value)
            return value

        return result(array, index), emit

    def simulated(array: Any, index: Any) -> Any:
        if isinstance(array, (np.ndarray, np.flatiter, tuple)):
            shape = (array.reshape(-1) if is_atomic else array).shape if isinstance(array, np.ndarray) else [len(array)]
            for text, values in faults(shape, index, ends, wraps=not is_atomic):
                fail(text, values)
        return {"index": index, "array": array, "both": (array, index)}[gives]

    return Intrinsic(check_index, simulated)


def faults(
    shape: Sequence[int], index: object, ends: SliceEnds, *, wraps: bool
) -> Iterator[tuple[str, tuple[int, int, int]]]:
    """The checks of integers and slices, as plain Python."""
    items = index if isinstance(index, tuple) else (index,)
    widths = [None if item is ... else int(item is not None) for item in items]
    if sum(width or 0 for width in widths) > len(shape):
        return
    for position, (item, axis) in enumerate(zip(items, _first_axes(widths, len(shape)), strict=True)):
        if isinstance(item, (int, np.integer)) and not -shape[axis] * wraps <= int(item) < shape[axis]:
            yield _INDEX, (int(item), axis, shape[axis])
        for bound in (getattr(item, end) for at, end in sorted(ends) if at == position):
            if bound is not None and abs(int(bound)) > shape[axis]:
                yield _SLICE, (int(bound), axis, shape[axis])


@intrinsic
def is_in_range(typing: Any, array: Any, index: Any) -> Any:
    """Whether `array[index]` needs no check. Only an index of integers can be vouched for."""
    rank, kinds = _rank(array), _item_kinds(index)
    is_known = rank is not None and len(kinds) <= rank and all(isinstance(kind, types.Integer) for kind in kinds)
    is_known = is_known and all(kind.signed or kind.bitwidth == 64 for kind in kinds)  # a narrow one may have wrapped

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        if not is_known:
            return cgutils.true_bit if array == types.none else cgutils.false_bit
        result, shape = cgutils.true_bit, _shape(context, builder, array, values[0])
        for kind, item, size in zip(kinds, _items(builder, index, values[1]), shape, strict=False):
            wraps = kind.signed and not isinstance(array, types.NumpyFlatType)
            below = size if wraps else size.type(0)
            shifted = builder.add(context.cast(builder, item, kind, types.int64), below)
            result = builder.and_(result, builder.icmp_unsigned("<", shifted, builder.add(size, below)))
        return result

    return types.boolean(array, index), emit


@intrinsic
def assume_nonnegative(typing: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        builder.assume(builder.icmp_signed(">=", values[0], values[0].type(0)))
        return context.get_dummy_value()

    return types.void(types.int64), emit
