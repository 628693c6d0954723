"""One call of attention, as both ways of planning it see it."""

from __future__ import annotations

from typing import NamedTuple

from opsmith.runtime import Buffer, Context, Number


class Problem(NamedTuple):
    """Tensors are [batch, heads, length, size], and `mask` broadcasts to [batch, heads, queries, keys]."""

    query: Buffer
    key: Buffer
    value: Buffer
    mask: Buffer | None
    seed: Buffer | None
    scale: Number | float
    is_causal: bool
    dropout_p: float

    @property
    def scores_shape(self) -> tuple[int, ...]:
        return (*self.query.shape[:3], self.key.shape[2])

    @property
    def group(self) -> int:
        """How many heads of queries share one head of keys."""
        return self.query.shape[1] // self.key.shape[1]

    @property
    def threshold(self) -> int:
        """A weight is dropped if its 31 random bits are less than this."""
        return round(self.dropout_p * 2**31)

    def ticket(self, ctx: Context) -> Buffer:
        """The stream from which the op `dropout` would draw, given the same seed."""
        if self.seed is None:
            return ctx.constant([0, 0], "int64")
        ticket = ctx.scratch([2], "int64")
        ctx.copy(self.seed.reshape(), ticket)
        return ticket


class Gradients(NamedTuple):
    """Laid out as the inputs of a `Problem`, with None for those that are not wanted."""

    query: Buffer | None
    key: Buffer | None
    value: Buffer | None
    mask: Buffer | None
