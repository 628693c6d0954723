"""Lets a kernel call code that an `Emitter` writes.

A routine takes a `Tile.key`, known at compile time, and then integers and plain tuples of them. A window is
`(address, row_stride, column_stride)`, in bytes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime.compiler.intrinsics import intrinsic, ir, types
from opsmith.runtime.cpu import matrix_copy
from opsmith.runtime.cpu.emitter import Emitter, Int, Window


@intrinsic
def address_of(typing_context: Any, pointer: Any) -> Any:
    """The address in a pointer, or of an array's first element."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_array = isinstance(pointer, types.Array)
        value = context.make_array(pointer)(context, builder, args[0]).data if is_array else args[0]
        return builder.ptrtoint(value, ir.IntType(64))

    return types.int64(pointer), emit


@intrinsic
def move(typing_context: Any, key: Any, to: Any, source: Any, rows: Any, columns: Any) -> Any:
    """Copy one window in `Tile.dtype` to another."""

    def write(e: Emitter, tile: Tile, *operands: Any) -> None:
        matrix_copy.move(e, tile.dtype.itemsize, *operands)

    return typed_routine(write, (Window, Window), key, to, source, rows, columns)


def typed_routine(write: Callable[..., None], records: Sequence[Any], key: Any, *operands: Any) -> Any:
    """What an intrinsic returns to have `write` emit it. The first operands are tuples, read as `records`."""
    if not isinstance(key, types.StringLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def unpack(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.BaseTuple):
                return [unpack(item, builder.extract_value(value, i)) for i, item in enumerate(kind)]
            return Int(builder, context.cast(builder, value, kind, types.int64))

        values = [unpack(kind, value) for kind, value in zip(operands, args[1:], strict=True)]
        for i, record in enumerate(records):
            values[i] = record(*(Window(*field) if isinstance(field, list) else field for field in values[i]))
        write(Emitter(builder), Tile.from_key(key.literal_value), *values)
        return context.get_dummy_value()

    return types.none(key, *operands), emit


def with_choice(write: Any, records: Any, key: Any, choice: Any, *operands: Any) -> Any:
    """`typed_routine`, with a second constant string that becomes the first argument of `write`."""
    if not (isinstance(key, types.StringLiteral) and isinstance(choice, types.StringLiteral)):
        return None
    _, emit = typed_routine(functools.partial(write, choice.literal_value), records, key, *operands)
    signature = types.none(key, choice, *operands)
    return signature, lambda context, builder, _, args: emit(context, builder, signature, args[1:])
