"""Checks and conversions for batches of padded sequences."""

from __future__ import annotations

from opsmith.runtime import Buffer, Context, Meta, shapes_agree


def check_tokens(name: str, tokens: Meta, batch: int = -1) -> None:
    if not shapes_agree(tokens.shape, (batch, -1)) or tokens.dtype.kind != "int":
        raise ValueError(f"{name} must hold integers, in a row for each sequence")


def check_lengths(name: str, lengths: Meta | None, batch: int) -> None:
    if lengths is None:
        return
    if lengths.dtype.kind != "int" or not any(shapes_agree(lengths.shape, shape) for shape in ((batch,), (batch, 1))):
        raise ValueError(f"{name} must hold an integer for each sequence")


def check_like(name: str, given: Meta, expected: Meta) -> None:
    if not (shapes_agree(given.shape, expected.shape) and given.dtype is expected.dtype):
        raise ValueError(f"{name} must be {expected}")


def lengths_of(ctx: Context, lengths: Buffer | None, batch: int, whole: int) -> Buffer:
    """An int64 vector. Where no lengths are given, each sequence is `whole` long."""
    if lengths is None:
        return ctx.constant([whole] * batch, "int64")
    return ctx.contiguous(lengths, "int64").reshape(batch)
