"""Fourier transforms by a library: pocketfft through SciPy, and cuFFT through CuPy."""

from __future__ import annotations

import functools
import importlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import ModuleType

from opsmith.kernels.meta import Array
from opsmith.runtime import Buffer, Context

# Each normalization, as the transform in the other direction calls the same factor.
OPPOSITE = {"backward": "forward", "forward": "backward", "ortho": "ortho"}
_LEAST_FOR_WORKERS = 1 << 16  # elements


@dataclass(frozen=True)
class Transform:
    axes: tuple[int, ...]  # counted from the end; the last one is halved in a one-sided spectrum
    norm: str
    forward: bool

    def adjoint(self) -> Transform:
        if self.norm not in OPPOSITE:
            raise ValueError(f"normalization must be one of {list(OPPOSITE)}, got {self.norm!r}")
        return Transform(self.axes, OPPOSITE[self.norm], not self.forward)


def two_sided(fft: ModuleType, how: Transform, x: Array, out: Array, **options: int) -> None:
    out[...] = (fft.fftn if how.forward else fft.ifftn)(x, axes=how.axes, norm=how.norm, **options)


def from_real(fft: ModuleType, how: Transform, x: Array, out: Array, **options: int) -> None:
    if how.forward:
        out[...] = fft.rfftn(x, axes=how.axes, norm=how.norm, **options)
    else:
        out[...] = fft.rfftn(x, axes=how.axes, norm=OPPOSITE[how.norm], **options).conj()


def to_real(fft: ModuleType, how: Transform, x: Array, out: Array, **options: int) -> None:
    x, norm = (x.conj(), OPPOSITE[how.norm]) if how.forward else (x, how.norm)
    out[...] = fft.irfftn(x, [out.shape[axis] for axis in how.axes], how.axes, norm, **options)


def to_real_strictly(fft: ModuleType, how: Transform, x: Array, out: Array) -> None:
    """For cuFFT, whose result is undefined unless the spectrum is that of a real signal. pocketfft drops the rest."""
    *others, last = how.axes
    x = (fft.fftn if how.forward else fft.ifftn)(x, axes=others, norm=how.norm) if others else x.copy()
    bins, length = x.swapaxes(last, 0), out.shape[last]
    bins.imag[:1] = 0
    if length % 2 == 0:
        bins.imag[length // 2 : length // 2 + 1] = 0
    to_real(fft, replace(how, axes=(last,)), x, out)


def plan(ctx: Context, function: Callable[..., None], how: Transform, x: Buffer, out: Buffer) -> None:
    """Our threads share the signals of a batch. Only where there are too few does pocketfft start its own."""
    if not out.size:
        return
    first = x.ndim + min(how.axes)
    count = math.prod(x.shape[:first])
    x, out = (ctx.reshape(buffer, (count, *buffer.shape[first:])) for buffer in (x, out))
    is_batched = count >= 4 * ctx.threads or out.size < _LEAST_FOR_WORKERS
    workers = 1 if is_batched else ctx.threads
    on_host = functools.partial(function, importlib.import_module("scipy.fft"), workers=workers)
    on_gpu = functools.partial(_by_cupy, to_real_strictly if function is to_real else function)
    work = int(out.size * math.log2(1 + out.size // count))
    ctx.call_library(on_host, how, x, out=out, on_gpu=on_gpu, batched=is_batched, work=work)


def _by_cupy(function: Callable[..., None], how: Transform, x: Array, out: Array) -> None:
    function(importlib.import_module("cupy.fft"), how, x, out)
