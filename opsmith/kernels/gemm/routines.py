"""The parts of a matrix product, for any kernel to call.

Each takes a `Tile.key`, known at compile time, and then integers and plain tuples of them:

- a window is `(address, row_stride, column_stride)`, in bytes;
- panels are `(address, depth_stride, lane_stride, panel_stride)`, in bytes, and in `Tile.compute`. A panel
  of A holds `Tile.rows` rows. One of B holds `Tile.columns` columns, adjacent, readable in whole vectors.
  They may describe an operand where it lies, as well as a packed copy, unless the tile has a pairing;
- a destination is `(out window, bias window, accumulate, relu)`. A bias at address 0 is none.
"""

from __future__ import annotations

from typing import Any

from opsmith.kernels.gemm import dots as _dots
from opsmith.kernels.gemm import epilogue, packing
from opsmith.kernels.gemm import tile as _tile
from opsmith.kernels.gemm.epilogue import Destination
from opsmith.kernels.gemm.packing import Panels
from opsmith.kernels.simd.routines import typed_routine
from opsmith.runtime.compiler.intrinsics import cgutils, intrinsic, types
from opsmith.runtime.cpu.emitter import Int, Window


@intrinsic
def at(typing_context: Any, window: Any, row: Any, column: Any) -> Any:
    """The part of a window that starts at this element."""
    kind = types.UniTuple(types.int64, 3)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        whole = Window(*(Int(builder, value) for value in cgutils.unpack_tuple(builder, args[0])))
        part = whole.at(Int(builder, args[1]), Int(builder, args[2]))
        return builder.insert_value(args[0], part.address.value, 0)

    return kind(kind, types.int64, types.int64), emit


@intrinsic
def pack_a(typing_context: Any, key: Any, panels: Any, a: Any, rows: Any, depth: Any) -> Any:
    """Copy the window `a` into `panels`, whose rows hold `Tile.strip_lanes` adjacent elements."""
    return typed_routine(packing.pack_a, (Panels, Window), key, panels, a, rows, depth)


@intrinsic
def pack_b(typing_context: Any, key: Any, panels: Any, b: Any, depth: Any, columns: Any) -> Any:
    """Copy the window `b` into `panels`, whose rows hold `Tile.columns` adjacent elements."""
    return typed_routine(packing.pack_b, (Panels, Window), key, panels, b, depth, columns)


@intrinsic
def pack_columns(typing_context: Any, key: Any, out: Any, b: Any, depth: Any, columns: Any) -> Any:
    """Copy the window `b` into one in `Tile.compute`, whose columns are dense and have room for whole panels."""
    return typed_routine(packing.pack_columns, (Window, Window), key, out, b, depth, columns)


@intrinsic
def multiply(typing_context: Any, key: Any, to: Any, a: Any, b: Any, rows: Any, columns: Any, depth: Any) -> Any:
    """Send the product of the panels `a` and `b` to a destination in `Tile.compute`."""
    return typed_routine(_tile.multiply, (Destination, Panels, Panels), key, to, a, b, rows, columns, depth)


@intrinsic
def dots(typing_context: Any, key: Any, to: Any, a: Any, b: Any, rows: Any, columns: Any, depth: Any) -> Any:
    """`multiply` for windows that are both dense along K: `a` in `Tile.dtype`, `b` in `Tile.compute`."""
    return typed_routine(_dots.dots, (Destination, Window, Window), key, to, a, b, rows, columns, depth)


@intrinsic
def store_sums(typing_context: Any, key: Any, to: Any, sums: Any, rows: Any, columns: Any) -> Any:
    """Send a window of sums, with dense rows, to a destination in `Tile.compute`."""
    return typed_routine(epilogue.store_sums, (Destination, Window), key, to, sums, rows, columns)


@intrinsic
def finish(typing_context: Any, key: Any, to: Any, sums: Any, rows: Any, columns: Any) -> Any:
    """Send a window of sums, with dense rows, to a destination in `Tile.dtype`."""
    return typed_routine(epilogue.finish, (Destination, Window), key, to, sums, rows, columns)
