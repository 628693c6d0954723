"""Cutting signals into frames that overlap, and adding those up again.

`axis` is where the frames are counted: 0 for [count, length, ...], -1 for [..., length, count], and -2 for
[..., count, length]. The signal runs along its first axis for 0, and else along its last.
"""

from __future__ import annotations

import math
from types import ModuleType
from typing import TYPE_CHECKING

from opsmith.kernels.meta import Array
from opsmith.kernels.shape.slicing import gradient_of
from opsmith.runtime import (
    COMPLEX,
    NUMBERS,
    Buffer,
    Context,
    Meta,
    composite,
    infer_meta,
    kernel,
    lowering,
    prange,
)

if TYPE_CHECKING:
    from opsmith.runtime.tensor import Tensor


def _check(axis: int, **lengths: int) -> None:
    """Here and not under `require`, as the gradients' kernels rely on it too."""
    if axis not in (0, -1, -2):
        raise ValueError(f"axis must be 0, -1 or -2, got {axis}")
    for name, length in lengths.items():
        if length <= 0:
            raise ValueError(f"{name} must be positive, got {length}")


@infer_meta
def FrameInferMeta(x: Meta, frame_length: int, hop_length: int, axis: int) -> Meta:
    _check(axis, frame_length=frame_length, hop_length=hop_length)
    if not x.ndim:
        raise ValueError("x needs an axis to cut into frames")
    size = x.shape[0 if axis == 0 else -1]
    if size != -1 and frame_length > size:
        raise ValueError(f"frame_length, which is {frame_length}, must not exceed the signal's length, {size}")
    count = -1 if size == -1 else 1 + (size - frame_length) // hop_length
    if axis == 0:
        return Meta((count, frame_length, *x.shape[1:]), x.dtype)
    return Meta((*x.shape[:-1], *((frame_length, count) if axis == -1 else (count, frame_length))), x.dtype)


@lowering(dtypes=(*NUMBERS, *COMPLEX))
def frame(ctx: Context, x: Buffer, hop_length: int, axis: int, out: Buffer) -> None:
    out = out.swapaxes(-1, -2) if axis == -1 else out
    at = 0 if axis == 0 else x.ndim - 1
    hop = min(hop_length, x.shape[at]) * x.strides[at]
    ctx.copy(x.as_strided(out.shape, (*x.strides[:at], hop, *x.strides[at:])), out)


@infer_meta
def FrameGradInferMeta(x: Meta, out_grad: Meta, frame_length: int, hop_length: int, axis: int) -> Meta:
    return gradient_of(x, FrameInferMeta(x, frame_length, hop_length, axis), out_grad)


@infer_meta
def OverlapAddInferMeta(x: Meta, hop_length: int, axis: int) -> Meta:
    _check(axis, hop_length=hop_length)
    if x.ndim < 2:
        raise ValueError("x needs an axis for the frames, and one within them")
    count, length = x.shape[:2] if axis == 0 else x.shape[-2:][::-1] if axis == -1 else x.shape[-2:]
    if count == 0 or length == 0:
        raise ValueError("x must hold at least one frame that is not empty")
    size = -1 if count == -1 or length == -1 else (count - 1) * hop_length + length
    return Meta((size, *x.shape[2:]) if axis == 0 else (*x.shape[:-2], size), x.dtype)


@lowering(dtypes=(*NUMBERS, *COMPLEX))
def overlap_add(ctx: Context, x: Buffer, hop_length: int, axis: int, out: Buffer) -> None:
    """`out` may go on beyond the last frame, as the gradient of `frame` does."""
    if not out.size:
        return
    at, size = (0, out.shape[0]) if axis == 0 else (x.ndim - 2, out.shape[-1])
    x = ctx.contiguous(x.swapaxes(-1, -2) if axis == -1 else x)
    if x.dtype.is_complex:
        x, out = x.pairs(), out.pairs()
    signals, inner = math.prod(x.shape[:at]), math.prod(x.shape[at + 2 :])
    frames = x.reshape(signals, x.shape[at], x.shape[at + 1] * inner)
    ctx.launch(_overlap, frames, min(hop_length, size) * inner, out=out.reshape(signals, size * inner))


@kernel(backend="any", dtypes=NUMBERS, check_bounds=False, check_races=False)
def _overlap(frames: Array, hop: int, out: Array) -> None:
    """A task is one hop of a signal, to which it adds its part of each frame that covers it."""
    count, length = frames.shape[1], frames.shape[2]
    hops = (out.shape[1] + hop - 1) // hop
    for task in prange(out.shape[0] * hops):
        signal, step = task // hops, task % hops
        target = out[signal, step * hop : (step + 1) * hop]
        for i in range(len(target)):
            target[i] = 0
        for index in range(max(step - (length - 1) // hop, 0), min(step + 1, count)):
            source = frames[signal, index, (step - index) * hop :]
            for i in range(min(len(target), len(source))):
                target[i] += source[i]


@infer_meta
def OverlapAddGradInferMeta(x: Meta, out_grad: Meta, hop_length: int, axis: int) -> Meta:
    return gradient_of(x, OverlapAddInferMeta(x, hop_length, axis), out_grad)


@composite
def stft(
    ops: ModuleType, x: Tensor, window: Tensor, n_fft: int, hop_length: int, normalized: bool, onesided: bool
) -> object:
    if x.ndim != 2 or window.shape not in ([n_fft], [-1]):
        raise ValueError(f"stft: x must be [batch, time] and window [{n_fft}], got {x.shape} and {window.shape}")
    frames, norm = ops.multiply(ops.frame(x, n_fft, hop_length, -2), window), "ortho" if normalized else "backward"
    if not frames.dtype.is_complex:
        return ops.transpose(ops.fft_r2c(frames, [-1], norm, True, onesided), [0, 2, 1])
    if onesided:
        raise ValueError("stft: the spectrum of a complex signal or window is not one-sided; pass onesided=False")
    return ops.transpose(ops.fft_c2c(frames, [-1], norm, True), [0, 2, 1])
