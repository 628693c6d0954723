"""The short-time Fourier transform and its inverse."""

from __future__ import annotations

from typing import Literal

from opsmith.generated import _C_ops
from opsmith.runtime.core.mode import in_dynamic_mode
from opsmith.runtime.eager.methods import named
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.tensor import Tensor, TensorBase

__all__ = ["istft", "stft"]

_LEAST_ENVELOPE = 1e-11  # under which the windows count as not covering a sample


class SignalError(ValueError, AssertionError):
    """An argument does not fit. Paddle asserts these conditions, so its users catch AssertionError."""


def frame(x: Tensor, frame_length: int, hop_length: int, axis: int = -1, name: str | None = None) -> Tensor:
    """[..., time] as [..., frame_length, frames], or for axis 0 [time, ...] as [frames, frame_length, ...]."""
    _check_framing("frame", axis, frame_length=frame_length, hop_length=hop_length)
    return named(_C_ops.frame(x, frame_length, hop_length, axis), name)


def overlap_add(x: Tensor, hop_length: int, axis: int = -1, name: str | None = None) -> Tensor:
    """The sum of frames that lie as `frame` gives them, each `hop_length` after the one before."""
    _check_framing("overlap_add", axis, hop_length=hop_length)
    return named(_C_ops.overlap_add(x, hop_length, axis), name)


def _check_framing(caller: str, axis: int, **lengths: int) -> None:
    if axis not in (0, -1):
        raise ValueError(f"{caller}: axis must be 0 or -1, got {axis!r}")
    for name, length in lengths.items():
        if isinstance(length, float):
            raise ValueError(f"{caller}: {name} must be an integer, got {length}")


def stft(
    x: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: Literal["reflect", "constant"] = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """The spectra of the frames of x, which is [time] or [batch, time], as [..., bins, frames].

    Frames have `n_fft` samples and start every `hop_length`, by default `n_fft // 4`. Each is multiplied by `window`,
    of `win_length` in its middle. With `center`, x is padded so that frame t is centred on the sample `t * hop_length`.
    `onesided`, the default for real input, keeps `n_fft // 2 + 1` bins.
    """
    _require_rank("stft", x, 1)
    hop_length = n_fft // 4 if hop_length is None else hop_length
    _require(hop_length > 0, f"stft: hop_length must be positive, got {hop_length}")
    length = x.shape[-1]
    _require(n_fft > 0 and not 0 <= length < n_fft, f"stft: n_fft must be from 1 to x's length {length}, got {n_fft}")
    window = _full_window("stft", window, win_length, n_fft, x)
    is_complex = x.dtype.is_complex or window.dtype.is_complex
    _require(not (is_complex and onesided), "stft: the spectrum of a complex signal or window is not one-sided")
    signals = _C_ops.unsqueeze(x, 0) if x.ndim == 1 else x
    if center:
        _require(pad_mode in ("reflect", "constant"), f"stft: pad_mode must be 'reflect' or 'constant': {pad_mode!r}")
        signals = _C_ops.pad(signals, [0, 0, n_fft // 2, n_fft // 2], 0.0, pad_mode)
    out = _C_ops.stft(signals, window, n_fft, hop_length, normalized, not is_complex if onesided is None else onesided)
    return named(_C_ops.squeeze(out, 0) if x.ndim == 1 else out, name)


def istft(
    x: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool = True,
    length: int | None = None,
    return_complex: bool = False,
    name: str | None = None,
) -> Tensor:
    """The signal whose `stft` with these options is nearest to x, by least squares. `length` cuts it short.

    The windows must cover every sample, which eager mode checks.
    """
    _require_rank("istft", x, 2)
    if not x.dtype.is_complex:
        raise TypeError(f"istft: x must be complex, got {x.dtype}")
    hop_length, width = n_fft // 4 if hop_length is None else hop_length, n_fft if win_length is None else win_length
    _require(0 < hop_length <= width, f"istft: hop_length must be from 1 to win_length {width}, got {hop_length}")
    bins = n_fft // 2 + 1 if onesided else n_fft
    _require(x.size != 0 and x.shape[-2] in (bins, -1), f"istft: x must be [..., {bins}, frames], got {x.shape}")
    _require(length is None or length >= 0, f"istft: length cannot be negative, got {length}")
    window = _full_window("istft", window, win_length, n_fft, x)
    spectra = _C_ops.transpose(_C_ops.unsqueeze(x, 0) if x.ndim == 2 else x, [0, 2, 1])
    norm = "ortho" if normalized else "backward"
    if return_complex:
        _require(not onesided, "istft: a complex signal needs both sides of its spectrum; pass onesided=False")
        frames = _C_ops.fft_c2c(spectra, [-1], norm, False)
    else:
        _require(not window.dtype.is_complex, "istft: a complex window needs return_complex=True")
        frames = _C_ops.fft_c2r(spectra, [-1], norm, False, n_fft)
    start = n_fft // 2 if center else 0
    kept = slice(start, -start or None) if length is None else slice(start, start + length)
    total = _C_ops.overlap_add(_C_ops.multiply(frames, window), hop_length, -2)[:, kept]
    envelope = _C_ops.overlap_add(_C_ops.expand_as(_C_ops.square(window), frames[0]), hop_length, -2)[kept]
    if in_dynamic_mode() and (_C_ops.abs(envelope.detach()) < _LEAST_ENVELOPE).any():
        raise ValueError("istft: the windows do not cover every sample (the nonzero overlap-add condition, NOLA)")
    out = _C_ops.divide(total, envelope)
    return named(_C_ops.squeeze(out, 0) if x.ndim == 2 else out, name)


def _require(holds: bool, message: str) -> None:
    if not holds:
        raise SignalError(message)


def _require_rank(caller: str, x: Tensor, rank: int) -> None:
    if not isinstance(x, TensorBase):
        raise TypeError(f"{caller}: x must be a Tensor, got {type(x).__name__}")
    _require(x.ndim in (rank, rank + 1), f"{caller}: x must have {rank} axes, or one more for a batch, got {x.shape}")


def _full_window(caller: str, window: Tensor | None, win_length: int | None, n_fft: int, x: Tensor) -> Tensor:
    """The window, or ones, with zeros round it up to `n_fft`."""
    width = n_fft if win_length is None else win_length
    _require(0 < width <= n_fft, f"{caller}: win_length must be from 1 to n_fft {n_fft}, got {width}")
    if window is None:
        window = _C_ops.full([width], 1.0, x.dtype.real, place_of(x))
    _require(window.shape in ([width], [-1]), f"{caller}: window must have the shape [{width}], got {window.shape}")
    before = (n_fft - width) // 2
    return window if width == n_fft else _C_ops.pad(window, [before, n_fft - width - before])
