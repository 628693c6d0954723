"""The vector code that convolution kernels call. Each takes a `Tile.key`, then integers and tuples of them."""

from __future__ import annotations

from typing import Any

from opsmith.kernels.conv import winograd
from opsmith.kernels.conv.tile import Table
from opsmith.kernels.simd.routines import typed_routine, with_choice
from opsmith.kernels.simd.tile_shape import Tile
from opsmith.runtime.compiler.intrinsics import intrinsic
from opsmith.runtime.cpu.elements import Elements
from opsmith.runtime.cpu.emitter import Emitter, Int, Window


@intrinsic
def clear(typing_context: Any, key: Any, start: Any, stop: Any) -> Any:
    """Zero the whole vectors between two addresses."""
    return typed_routine(write_clear, (), key, start, stop)


@intrinsic
def transform(
    typing_context: Any, key: Any, name: Any, to: Any, source: Any, targets: Any, sources: Any, channels: Any
) -> Any:
    """One of Winograd's transforms, for whole vectors of channels."""
    records = Window, Window, Table, Table
    return with_choice(winograd.transform, records, key, name, to, source, targets, sources, channels)


def write_clear(e: Emitter, shape: Tile, start: Int, stop: Int) -> None:
    items = Elements(e, shape.compute, shape.compute)
    with e.loop(start, stop, shape.vector_bytes) as address:
        items.store(items.zeros(shape.lanes), address)
