"""Random numbers. Each is a hash of a seed and a counter, so results do not depend on how threads split the work."""

from __future__ import annotations

import functools
import math
import secrets
from typing import Any

import numpy as np

from opsmith.runtime import Buffer, Context, Number, kernel, lowering, prange
from opsmith.runtime.tensor import Tensor, tensor_from_array


@functools.cache
def generator_state() -> Tensor:
    """The seed, and how many numbers have been drawn. It is device memory, so programs advance it too."""
    return tensor_from_array(np.array([secrets.randbits(63), 0]))


def draw(ctx: Context, seed: int, count: int) -> Buffer:
    """The (seed, first counter) of `count` numbers that nobody else gets, unless `seed` is set."""
    if seed:
        return ctx.constant([seed, 0], "int64")
    state, ticket = ctx.constant(generator_state()), ctx.scratch([2], "int64")
    ctx.launch(_advance, count, state, out=(state, ticket))
    return ticket


@kernel(dtypes="int64")
def _advance(count: int, state: Any, state_out: Any, ticket: Any) -> None:
    ticket[0], ticket[1] = state[0], state[1]
    state_out[1] += count


def _mix(word: Any) -> Any:
    """The finaliser of SplitMix64 (Steele, Lea and Flood, 2014)."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


def unit_interval(ticket: Any, index: int) -> float:
    """The ticket's `index`th number, in [0, 1)."""
    word = _mix(_mix(np.uint64(ticket[0])) + np.uint64(ticket[1] + index + 1) * np.uint64(0x9E3779B97F4A7C15))
    return float(word >> np.uint64(11)) * 2.0**-53


@lowering
def uniform(ctx: Context, min: Number, max: Number, seed: int, out: Buffer) -> None:
    ctx.launch(_uniform, draw(ctx, seed, out.size), min, max, out=out.reshape(out.size), work=8 * out.size)


@kernel
def _uniform(ticket: Any, low: float, high: float, out: Any) -> None:
    for i in prange(len(out)):
        value = out.dtype.type(low + (high - low) * unit_interval(ticket, i))
        out[i] = value if value != high else low  # rounding can reach the open end


@lowering
def gaussian(ctx: Context, mean: Number, std: Number, seed: int, out: Buffer) -> None:
    ctx.launch(_gaussian, draw(ctx, seed, 2 * out.size), mean, std, out=out.reshape(out.size), work=32 * out.size)


@kernel
def _gaussian(ticket: Any, mean: float, std: float, out: Any) -> None:
    for i in prange(len(out)):
        radius = math.sqrt(-2 * math.log(1 - unit_interval(ticket, 2 * i)))
        out[i] = mean + std * radius * math.cos(out.dtype.type(2 * math.pi * unit_interval(ticket, 2 * i + 1)))
