"""Distributions whose samples take any number of draws. Each element has a stream of its own."""

from __future__ import annotations

import math

import numpy as np

from opsmith.kernels.meta import Floats, Integers, Ops
from opsmith.kernels.random.counter_hash import random_word, stream_of, unit_interval
from opsmith.kernels.random.distributions import draw
from opsmith.runtime import (
    NUMBERS,
    Buffer,
    Context,
    Meta,
    broadcast_shapes,
    composite,
    infer_meta,
    kernel,
    lowering,
    prange,
)
from opsmith.runtime.tensor import Tensor

_FEW = 10  # below this mean, a count is found by inverting its distribution function


@lowering
def poisson(ctx: Context, x: Buffer, out: Buffer) -> None:
    ctx.launch(_poisson, draw(ctx, 0, x.size), ctx.reshape(x, [x.size]), out=out.reshape(x.size), work=64 * x.size)


@kernel(backend="any", check_bounds=False, check_races=False)
def _poisson(ticket: Integers, x: Floats, out: Floats) -> None:
    stream = stream_of(ticket)
    for i in prange(len(out)):
        rate = np.float64(x[i])
        if not 0 <= rate < math.inf:
            raise ValueError("x must hold finite rates that are not negative")
        own = random_word(stream, i)
        out[i] = _inverted(own, math.exp(-rate), rate, np.float64(0)) if rate < _FEW else _many_events(own, rate)


def _inverted(stream: np.uint64, mass: float, ratio: float, slope: float) -> float:
    """A count whose probability at k is that at k - 1 times `ratio / k - slope`, and `mass` at 0."""
    left, count = unit_interval(stream, 0), np.float64(0)
    while left >= mass and mass * (ratio / (count + 1) - slope) > 1e-18:  # rounding may leave a little over
        left -= mass
        count += 1
        mass *= ratio / count - slope
    return count


def _many_events(stream: np.uint64, rate: float) -> float:
    """Hörmann's transformed rejection with a squeeze (1993)."""
    b = 0.931 + 2.53 * math.sqrt(rate)
    a, turn = 0.02483 * b - 0.059, 0
    while True:
        u, v = unit_interval(stream, turn) - 0.5, unit_interval(stream, turn + 1)
        turn += 2
        edge = 0.5 - abs(u)
        count = ((2 * a / edge + b) * u + rate + 0.43) // 1
        if edge >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2):
            return count
        height = math.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b))
        if count >= 0 and height <= _log_poisson(count, rate):
            return count


def _log_poisson(count: float, rate: float) -> float:
    """The logarithm of the probability. With Stirling's series for the factorial, no two huge terms cancel."""
    if count < 16:
        return count * math.log(rate) - rate - math.lgamma(count + 1)
    correction = (1 / 12 - 1 / (360 * count * count)) / count + 0.5 * math.log(2 * math.pi * count)
    return count - rate - count * math.log1p((count - rate) / rate) - correction


@infer_meta
def BinomialInferMeta(count: Meta, prob: Meta) -> Meta:
    return Meta(broadcast_shapes(count.shape, prob.shape), "int64")


@lowering(dtypes=NUMBERS)
def binomial(ctx: Context, count: Buffer, prob: Buffer, out: Buffer) -> None:
    operands = [ctx.contiguous(x.broadcast_to(out.shape), "float64").reshape(out.size) for x in (count, prob)]
    ctx.launch(_binomial, draw(ctx, 0, out.size), *operands, out=out.reshape(out.size), work=64 * out.size)


@kernel(backend="any", dtypes="int64", check_bounds=False, check_races=False)
def _binomial(ticket: Integers, count: Floats, prob: Floats, out: Integers) -> None:
    stream = stream_of(ticket)
    for i in prange(len(out)):
        if not (0 <= count[i] <= 2**53 and count[i] % 1 == 0 and 0 <= prob[i] <= 1):
            raise ValueError("count must hold whole numbers that are not negative, and prob numbers in [0, 1]")
        own, trials, rare = random_word(stream, i), np.float64(count[i]), min(prob[i], 1 - prob[i])
        if trials * rare < _FEW:
            odds = rare / (1 - rare)
            hits = min(_inverted(own, math.exp(trials * math.log1p(-rare)), (trials + 1) * odds, odds), trials)
        else:
            hits = _many_hits(own, trials, rare)
        out[i] = hits if prob[i] <= 0.5 else trials - hits


def _many_hits(stream: np.uint64, trials: float, p: float) -> float:
    """Hörmann's transformed rejection with a squeeze (1993). A binomial is two Poisson counts with a given sum."""
    mean, spread = trials * p, math.sqrt(trials * p * (1 - p))
    b, mode, turn = 1.15 + 2.53 * spread, (trials + 1) * p // 1, 0
    a = 0.0248 * b + 0.01 * p - 0.0873
    while True:
        u, v = unit_interval(stream, turn) - 0.5, unit_interval(stream, turn + 1)
        turn += 2
        edge = 0.5 - abs(u)
        hits = ((2 * a / edge + b) * u + mean + 0.5) // 1
        if not 0 <= hits <= trials:
            continue
        if edge >= 0.07 and v <= 0.92 - 4.2 / b:
            return hits
        peak = _log_poisson(mode, mean) + _log_poisson(trials - mode, trials - mean)
        height = math.log(v * (2.83 + 5.1 / b) * spread / (a / (edge * edge) + b))
        if height <= _log_poisson(hits, mean) + _log_poisson(trials - hits, trials - mean) - peak:
            return hits


@lowering
def standard_gamma(ctx: Context, x: Buffer, out: Buffer) -> None:
    ctx.launch(_gamma, draw(ctx, 0, x.size), ctx.reshape(x, [x.size]), out=out.reshape(x.size), work=128 * x.size)


@kernel(backend="any", check_bounds=False, check_races=False)
def _gamma(ticket: Integers, x: Floats, out: Floats) -> None:
    stream = stream_of(ticket)
    for i in prange(len(out)):
        shape, own = np.float64(x[i]), random_word(stream, i)
        if not 0 <= shape < math.inf:
            raise ValueError("x must hold finite shapes that are not negative")
        if shape >= 1:
            out[i] = _gamma_above_one(own, shape)
        elif shape > 0:
            out[i] = _gamma_above_one(own, shape + 1) * math.exp(math.log(unit_interval(own, 0)) / shape)
        else:
            out[i] = 0


def _gamma_above_one(stream: np.uint64, shape: float) -> float:
    """Marsaglia and Tsang (2000), with normal samples by the polar method."""
    centre, turn = shape - 1 / 3, 1
    while True:
        u, v, w = (
            2 * unit_interval(stream, turn) - 1,
            2 * unit_interval(stream, turn + 1) - 1,
            unit_interval(stream, turn + 2),
        )
        turn += 3
        radius = u * u + v * v
        if not 0 < radius < 1:
            continue
        normal = u * math.sqrt(-2 * math.log(radius) / radius)
        root, square = 1 + normal / math.sqrt(9 * centre), normal * normal
        cube = root * root * root
        if root > 0 and (
            w < 1 - 0.0331 * square * square or math.log(w) < square / 2 + centre * (1 - cube + math.log(cube))
        ):
            return centre * cube


@composite
def dirichlet(ops: Ops, alpha: Tensor) -> Tensor:
    """Normalised gamma samples. Those of a small alpha underflow, so this works with their logarithms."""
    if alpha.dtype.is_complex:
        raise TypeError(f"alpha must be real, got {alpha.dtype}")
    wide = ops.cast(alpha.detach(), "float64")
    shapes = ops.exp(ops.log(wide))  # NaN where alpha is negative, which the sampler refuses
    logarithms = ops.log(ops.standard_gamma(shapes + 1)) + ops.log1p(-ops.uniform_inplace(wide)) / wide
    shares: Tensor = ops.softmax(logarithms, -1)
    return shares.astype(alpha.dtype)
