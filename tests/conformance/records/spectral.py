"""Fourier transforms, against the sums that define them, and frames."""

import numpy as np

from tests.conformance.kit import N, T, case, record

_REAL = ("float32", "float64")


def transform(x, axes, normalization, forward):
    for axis in axes:
        n = x.shape[axis]
        if not n:
            raise ValueError
        matrix = np.exp((-2j if forward else 2j) * np.pi * np.outer(range(n), range(n)) / n)
        divisor = n**0.5 if normalization == "ortho" else n if forward == (normalization == "forward") else 1
        x = np.moveaxis(np.moveaxis(x, axis, -1) @ matrix / divisor, -1, axis)
    return x


def from_real(x, axes, normalization, forward, onesided):
    out = transform(x, axes, normalization, forward)
    return out.take(range(x.shape[axes[-1]] // 2 + 1), axes[-1]) if onesided else out


def to_real(x, axes, normalization, forward, last_dim_size):
    bins = np.moveaxis(transform(x, axes[:-1], normalization, forward), axes[-1], 0)
    n = last_dim_size or 2 * (len(bins) - 1)
    whole = np.zeros((n, *bins.shape[1:]), complex)
    for k, values in enumerate(bins[: n // 2 + 1]):
        whole[-k], whole[k] = values.conj(), values
    return np.moveaxis(transform(whole, [0], normalization, forward).real, 0, axes[-1])


def frame(x, frame_length, hop_length, axis):
    signal = x if axis == 0 else np.moveaxis(x, -1, 0)
    frames = np.stack([signal[at : at + frame_length] for at in range(0, len(signal) - frame_length + 1, hop_length)])
    return frames if axis == 0 else np.moveaxis(frames, (0, 1), (-1, -2) if axis == -1 else (-2, -1))


def overlap_add(x, hop_length, axis):
    frames = x if axis == 0 else np.moveaxis(x, (-1, -2) if axis == -1 else (-2, -1), (0, 1))
    out = np.zeros(((len(frames) - 1) * hop_length + frames.shape[1], *frames.shape[2:]), x.dtype)
    for index, values in enumerate(frames):
        out[index * hop_length :][: len(values)] += values
    return out if axis == 0 else np.moveaxis(out, 0, -1)


def stft(x, window, n_fft, hop_length, normalized, onesided):
    frames = frame(x, n_fft, hop_length, -1) * window[:, None]
    return from_real(frames, [1], "ortho" if normalized else "backward", True, onesided)


_SIZES = (0, 1, 1031)
record(
    "fft_c2c",
    transform,
    case(T(N, 6), [-1], "backward", True),
    case(T(5, 2, 4), [2, 0], "forward", False),
    case(T(3, 4), [0], "ortho", False),
    sizes=_SIZES,
)
record(
    "fft_r2c",
    from_real,
    case(T(N, 6), [-1], "backward", True, True),
    case(T(5, 2, 4), [2, 0], "backward", False, True),
    case(T(3, 4), [0, 1], "ortho", False, False),
    sizes=_SIZES,
)
record(
    "fft_c2r",
    to_real,
    case(T(N, 4), [-1], "backward", False),
    case(T(4, 2, 3), [2, 0], "forward", True, 7),
    case(T(2, 5), [0, 1], "ortho", False, 4),
    case(T(2), [0], "backward", True, 7),
    sizes=_SIZES,
)
_FRAMED = {"dtypes": (*_REAL, "int64", "complex128"), "sizes": _SIZES}
record("frame", frame, case(T(N, 9), 4, 2), case(T(8, 2), 2, 3, 0), case(T(2, 7), 3, 1, -2), **_FRAMED)
record("overlap_add", overlap_add, case(T(N, 5, 3), 2), case(T(3, 2, 2), 3, 0), case(T(4, 3), 1, -2), **_FRAMED)
record(
    "stft",
    stft,
    case(T(N, 11), T(4), 4, 2, False, True).only(*_REAL),
    case(T(2, 9), T(5), 5, 3, True, False),
    dtypes=(*_REAL, "complex128"),
    sizes=_SIZES,
)
