"""Random numbers. Each is a hash of a seed and a counter, so results do not depend on how threads split the work."""

from __future__ import annotations

import functools
import math
import secrets
from typing import Any

import numpy as np

from opsmith.kernels.meta import CreateInferMeta
from opsmith.runtime import Buffer, Context, DType, Meta, Number, elementwise, infer_meta, kernel, lowering, prange
from opsmith.runtime.tensor import Tensor, tensor_from_array

_STRIDE = 0x9E3779B97F4A7C15
_BLOCK = 2048


@functools.cache
def generator_state() -> Tensor:
    """The seed, and how many numbers have been drawn. It is device memory, so programs advance it too."""
    return tensor_from_array(np.array([secrets.randbits(63), 0]))


def draw(ctx: Context, seed: int, count: int) -> Buffer:
    """A ticket, (seed, first counter), for `count` numbers that nobody else gets, unless `seed` is set."""
    if seed:
        return ctx.constant([seed, 0], "int64")
    state, ticket = ctx.constant(generator_state()), ctx.scratch([2], "int64")
    ctx.launch(_advance, count, state, out=(state, ticket))
    return ticket


@kernel(dtypes="int64")
def _advance(count: int, state: Any, state_out: Any, ticket: Any) -> None:
    ticket[0], ticket[1] = state[0], state[1]
    state_out[1] += count


def mix(word: Any) -> Any:
    """The finaliser of SplitMix64 (Steele, Lea and Flood, 2014)."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


def stream_of(ticket: Any) -> Any:
    """Where the ticket's numbers start. Taken before a loop, it leaves the loop with nothing to load."""
    return mix(np.uint64(ticket[0])) + np.uint64(ticket[1] + 1) * np.uint64(_STRIDE)


def random_word(stream: Any, index: int) -> Any:
    return mix(stream + np.uint64(index) * np.uint64(_STRIDE))


def unit_interval(stream: Any, index: int) -> float:
    """The stream's `index`th number, in [0, 1)."""
    # Read as the fraction of a float in [1, 2), since AVX2 cannot convert 64-bit integers.
    bits: Any = np.uint64(random_word(stream, index) >> np.uint64(12) | np.uint64(0x3FF << 52))
    return bits.view(np.float64) - 1  # type: ignore[no-any-return]


@lowering
def uniform(ctx: Context, min: Number, max: Number, seed: int, out: Buffer) -> None:
    ctx.launch(_uniform, draw(ctx, seed, out.size), min, max, out=out.reshape(out.size), work=4 * out.size)
    ctx.map(_off_the_open_end, out, min, max, out=out)


@kernel
def _uniform(ticket: Any, low: float, high: float, out: Any) -> None:
    stream = stream_of(ticket)
    for i in prange(len(out)):
        out[i] = low + (np.float64(high) - low) * unit_interval(stream, i)


@elementwise
def _off_the_open_end(x: float, low: float, high: float) -> float:
    """Rounding can reach `high`, and in half precision often does."""
    return low if low < high <= x else x


@lowering
def gaussian(ctx: Context, mean: Number, std: Number, seed: int, out: Buffer) -> None:
    ctx.launch(_gaussian, draw(ctx, seed, out.size + 1), mean, std, out=out.reshape(out.size), work=16 * out.size)


@kernel
def _gaussian(ticket: Any, mean: float, std: float, out: Any) -> None:
    """Box and Muller (1958): each pair of uniform numbers gives two samples, one for each half of a block."""
    stream, real = stream_of(ticket), out.dtype.type
    for start in prange(0, len(out), _BLOCK):
        block = out[start : start + _BLOCK]
        half = (len(block) + 1) // 2
        first, second = block[:half], block[half:]
        for i in range(half):
            radius = real(std) * math.sqrt(real(-2) * math.log(real(1 - unit_interval(stream, start + 2 * i))))
            angle = real(2 * math.pi * unit_interval(stream, start + 2 * i + 1))
            first[i] = real(mean) + radius * math.cos(angle)
            if i < len(second):
                second[i] = real(mean) + radius * math.sin(angle)


@infer_meta
def TruncatedGaussianInferMeta(
    shape: tuple[int, ...], mean: float, std: float, a: float, b: float, dtype: DType | None
) -> Meta:
    if not (math.isfinite(mean) and 0 < std < math.inf and a <= b):
        raise ValueError(f"needs a finite mean, std > 0 and a <= b, got mean={mean}, std={std}, a={a} and b={b}")
    return CreateInferMeta(shape, dtype)


@lowering
def truncated_gaussian(ctx: Context, mean: float, std: float, seed: int, a: float, b: float, out: Buffer) -> None:
    # Probabilities near 1 have few digits left, so a range above the mean is drawn as its mirror image.
    scale = -std if a + b > 2 * mean else std
    first, last = (0.5 * math.erfc((mean - end) / scale / math.sqrt(2)) for end in (a, b))
    terms = [mean, scale, first, last, a, b]
    ctx.launch(_truncated_gaussian, draw(ctx, seed, out.size), terms, out=out.reshape(out.size), work=128 * out.size)


@kernel
def _truncated_gaussian(ticket: Any, terms: Any, out: Any) -> None:
    stream = stream_of(ticket)
    for i in prange(len(out)):
        mean, scale, first, last, a, b = terms[0], terms[1], terms[2], terms[3], terms[4], terms[5]
        value = mean + scale * _normal_quantile(first + (last - first) * unit_interval(stream, i))
        out[i] = min(max(value, a), b)


def _normal_quantile(p: float) -> float:
    """Abramowitz and Stegun's 26.2.23, which is within 5e-4, and then a step of Halley's method."""
    tail = max(min(p, 1 - p), 1e-300)
    t = math.sqrt(-2 * math.log(tail))
    z = (2.515517 + t * (0.802853 + t * 0.010328)) / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308))) - t
    step = (0.5 * math.erfc(-z / math.sqrt(2)) - tail) * math.sqrt(2 * math.pi) * math.exp(0.5 * z * z)
    z -= step / (1 + 0.5 * z * step)
    return z if p < 0.5 else -z
