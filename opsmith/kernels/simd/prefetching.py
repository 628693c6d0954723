"""Asks for memory ahead of its use."""

from __future__ import annotations

from opsmith.runtime.compiler.intrinsics import cgutils, ir
from opsmith.runtime.cpu.emitter import Emitter, Int

LINE = 64  # bytes in a line of the cache


def prefetch(e: Emitter, address: Int, length: int, *, to_write: bool = False) -> None:
    """Start fetching some bytes, which need not exist, into the second-level cache, or the first to write them."""
    for line in range(0, length, LINE):
        arguments = [
            (address + line).pointer(ir.IntType(8)),
            *map(ir.IntType(32), (1, 3, 1) if to_write else (0, 2, 1)),
        ]
        signature = ir.FunctionType(ir.VoidType(), [x.type for x in arguments])
        e.builder.call(cgutils.get_or_insert_function(e.builder.module, signature, "llvm.prefetch.p0"), arguments)
