"""Random numbers. Each is a hash of a seed and a counter, so results do not depend on how threads split the work."""

from __future__ import annotations

import hashlib
import math
import os
import secrets
import threading
from typing import Any

import numpy as np

from opsmith.kernels.meta import CreateInferMeta, Floats, Integers
from opsmith.kernels.random import distributions_cuda
from opsmith.kernels.random.counter_hash import BLOCK, stream_of, unit_interval
from opsmith.runtime import Buffer, Context, DType, Meta, Number, elementwise, infer_meta, kernel, lowering, prange
from opsmith.runtime.backend import get_backend
from opsmith.runtime.planning.copying import copy_into
from opsmith.runtime.tensor import Tensor, tensor_from_array

_on_device: dict[str, Tensor] = {}
_waiting = dict.fromkeys(("cpu", "cuda"), np.array([secrets.randbits(63), 0]))  # until a device first draws


def generator_state(backend: str = "cpu") -> Tensor:
    """The seed, and how many numbers have been drawn. It is device memory, so programs advance it too."""
    if backend not in _on_device:
        _on_device.setdefault(backend, tensor_from_array(_waiting[backend], backend))
    return _on_device[backend]


def is_generator_state(value: object) -> bool:
    return any(value is state for state in _on_device.values())


class _Forks:
    """Gives each forked child a seed of its own, made from its parent's state, which the fork leaves as it was."""

    def __init__(self) -> None:
        self.count = 0  # of children since the generator was seeded
        self._lock = threading.Lock()
        os.register_at_fork(before=self._before, after_in_parent=self._lock.release, after_in_child=self._reseed)

    def _before(self) -> None:
        self._lock.acquire()
        self.count += 1

    def _reseed(self) -> None:
        self._lock.release()
        _on_device.pop("cuda", None)  # that memory is the parent's
        # Through NumPy, since the fork may have come in the middle of a trace.
        state = get_backend("cpu").to_host(generator_state("cpu"))
        digest = hashlib.blake2b(f"{state.tolist()} {self.count}".encode(), digest_size=8).digest()
        state[:] = int.from_bytes(digest) >> 1, 0
        _waiting["cuda"], self.count = state.copy(), 0


forks = _Forks()


def _is_idle(backend: str) -> bool:
    """A GPU is not started just to hold a seed."""
    return backend != "cpu" and backend not in _on_device


def read_state(backend: str) -> np.ndarray[Any, Any]:
    return _waiting[backend].copy() if _is_idle(backend) else generator_state(backend).numpy()


def write_state(backend: str, state: np.ndarray[Any, Any]) -> None:
    if _is_idle(backend):
        _waiting[backend] = state.copy()
    else:
        copy_into(generator_state(backend), tensor_from_array(state, backend))


def draw(ctx: Context, seed: int, count: int) -> Buffer:
    """A ticket, (seed, first counter), for `count` numbers that nobody else gets, unless `seed` is set."""
    if seed:
        return ctx.constant([seed, 0], "int64")
    state, ticket = ctx.constant(generator_state(ctx.backend)), ctx.scratch([2], "int64")
    ctx.launch(_advance, count, state, out=(state, ticket))
    return ticket


@kernel(backend="any", dtypes="int64", check_bounds=False)
def _advance(count: int, state: Any, state_out: Any, ticket: Any) -> None:
    ticket[0], ticket[1] = state[0], state[1]
    state_out[1] += count


@lowering
def uniform(ctx: Context, min: Number, max: Number, seed: int, out: Buffer) -> None:
    ctx.launch(_uniform, draw(ctx, seed, out.size), min, max, out=out.reshape(out.size), work=4 * out.size)
    ctx.map(_off_the_rounded_end if ctx.backend == "cuda" else _off_the_open_end, out, min, max, out=out)


@kernel(backend="any", check_bounds=False, check_races=False)
def _uniform(ticket: Any, low: float, high: float, out: Any) -> None:
    stream = stream_of(ticket)
    for i in prange(len(out)):
        out[i] = low + (np.float64(high) - low) * unit_interval(stream, i)


@elementwise
def _off_the_open_end(x: float, low: float, high: float) -> float:
    """Rounding can reach `high`, and in half precision often does."""
    return low if low < high <= x else x


@elementwise
def _off_the_rounded_end(x: float, low: float, high: float) -> float:
    """Comparing with an int takes float64, which is slow on a GPU."""
    return float(low) if float(low) < float(high) <= x else x


@lowering
def gaussian(ctx: Context, mean: Number, std: Number, seed: int, out: Buffer) -> None:
    ticket, samples = draw(ctx, seed, out.size + 1), out.reshape(out.size)
    if ctx.backend == "cuda":
        return distributions_cuda.gaussian(ctx, ticket, mean, std, samples)
    ctx.launch(_gaussian, ticket, mean, std, out=samples, work=16 * out.size)


@kernel(check_bounds=False, check_races=False)
def _gaussian(ticket: Any, mean: float, std: float, out: Any) -> None:
    """Box and Muller (1958): each pair of uniform numbers gives two samples, one for each half of a block."""
    stream, real = stream_of(ticket), out.dtype.type
    for start in prange(0, len(out), BLOCK):
        block = out[start : start + BLOCK]
        half = (len(block) + 1) // 2
        first, second = block[:half], block[half:]
        for i in range(half):
            radius = real(std) * math.sqrt(real(-2) * math.log(real(1 - unit_interval(stream, start + 2 * i))))
            angle = real(2 * math.pi * unit_interval(stream, start + 2 * i + 1))
            first[i] = real(mean) + radius * math.cos(angle)
            if i < len(second):
                second[i] = real(mean) + radius * math.sin(angle)


@lowering
def exponential(ctx: Context, lam: float, out: Buffer) -> None:
    ctx.launch(_exponential, draw(ctx, 0, out.size), lam, out=out.reshape(out.size), work=16 * out.size)


@kernel(backend="any", check_bounds=False, check_races=False)
def _exponential(ticket: Integers, lam: float, out: Floats) -> None:
    stream = stream_of(ticket)
    for i in prange(len(out)):
        out[i] = -math.log1p(-unit_interval(stream, i)) / lam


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


@kernel(backend="any", check_bounds=False, check_races=False)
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
