"""Copying a list of tensors."""

from __future__ import annotations

from opsmith.runtime import ANY_DTYPE, Buffer, Context, lowering


@lowering(dtypes=ANY_DTYPE)
def copies(ctx: Context, results: list[Buffer], out: list[Buffer]) -> None:
    for source, target in ctx.each(zip(results, out, strict=True)):
        ctx.copy(source, target)
