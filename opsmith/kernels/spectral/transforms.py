"""Fourier transforms by a library: pocketfft through SciPy, and cuFFT through CuPy."""

from __future__ import annotations

import functools
import importlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import ModuleType

import numpy as np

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
    mirrored: float = 1  # a factor for the bins of a one-sided spectrum that stand for two

    def adjoint(self, mirrored: float = 1) -> Transform:
        if self.norm not in OPPOSITE:
            raise ValueError(f"normalization must be one of {list(OPPOSITE)}, got {self.norm!r}")
        return Transform(self.axes, OPPOSITE[self.norm], not self.forward, mirrored)


def two_sided(fft: ModuleType, how: Transform, x: Array, out: Array, **options: int) -> None:
    transform = functools.partial(fft.fftn if how.forward else fft.ifftn, axes=how.axes, norm=how.norm, **options)
    if isinstance(out, np.ndarray) and x.dtype == out.dtype:  # SciPy can work in place, with no memory of its own
        out[...] = x
        if not np.may_share_memory(result := transform(out, overwrite_x=True), out):
            out[...] = result
    else:
        out[...] = transform(x)


def from_real(fft: ModuleType, how: Transform, x: Array, out: Array, **options: int) -> None:
    spectrum = fft.rfftn(x, axes=how.axes, norm=how.norm if how.forward else OPPOSITE[how.norm], **options)
    out[...] = spectrum if how.forward else spectrum.conj()
    _scale_mirrored(out, how, x.shape[how.axes[-1]])


def to_real(fft: ModuleType, how: Transform, x: Array, out: Array, **options: int) -> None:
    x = x.conj() if how.forward else x if how.mirrored == 1 else x.copy()
    _scale_mirrored(x, how, out.shape[how.axes[-1]])
    norm = OPPOSITE[how.norm] if how.forward else how.norm
    out[...] = fft.irfftn(x, [out.shape[axis] for axis in how.axes], how.axes, norm, **options)


def _scale_mirrored(spectrum: Array, how: Transform, length: int) -> None:
    """All of it is scaled, as that is contiguous, and then the one or two bins with no mirror image are put back."""
    if how.mirrored != 1:
        ends = spectrum.swapaxes(how.axes[-1], 0)[:: length // 2 if length % 2 == 0 else length]
        kept = ends.copy()
        spectrum *= how.mirrored
        ends[...] = kept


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
