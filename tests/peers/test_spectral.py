"""Complex numbers, Fourier transforms and frames, over their documented options."""

import pytest

from tests.peers.harness import Fixed, call, compare_function


def norm(d):
    return d.some(norm=d.pick("backward", "forward", "ortho"))


def signal(d, name, least):
    shape = [d.between(2, 7) for _ in range(d.between(least, 3))]
    return d.floats(shape) if name.startswith(("r", "ih")) or not d.between(0, 3) else d.complexes(shape)


def transform(name):
    def draw(d):
        x = signal(d, name, 2 if name.endswith("2") else 1)
        if name.endswith("fft"):
            return call(x, **norm(d), **d.some(n=d.between(2, 9), axis=d.axis(x.ndim)))
        axes = d.axes(x.ndim)
        while name.endswith("2") and len(axes) != 2:
            axes = d.axes(x.ndim)
        return call(x, **norm(d), **d.some(s=[d.between(2, 8) for _ in axes], axes=axes))

    return draw


def framing(d, n_fft):
    width = d.between(n_fft // 2 + 1, n_fft)
    window = d.some(window=d.floats([width], 0.5, 1.5))
    options = d.some(center=d.flag(), normalized=d.flag())
    return {"hop_length": d.between(1, width // 2), "win_length": width, **window, **options}


def stft(d):
    n_fft, shape = d.between(4, 9), [*d.pick([], [2]), d.between(12, 20)]
    x, options = (d.floats(shape), d.some(onesided=d.flag())) if d.between(0, 3) else (d.complexes(shape), {})
    return call(x, n_fft, **framing(d, n_fft), **options, **d.some(pad_mode="constant"))


def istft(d):
    n_fft, onesided = d.pick(4, 6, 8), d.flag()  # Paddle's fails for an odd one
    x = d.complexes([*d.pick([], [2]), n_fft // 2 + 1 if onesided else n_fft, d.between(3, 6)])
    options = framing(d, n_fft) | d.some(length=2) | ({} if onesided else d.some(return_complex=True))
    if options["win_length"] < n_fft:  # the ends would be under no window
        options["center"] = True
    return call(x, n_fft, onesided=onesided, **options)


def pair(d):
    x = d.complexes()
    return call(x, d.pick(d.complexes, d.floats)(d.narrowed(x.shape)))


KINDS = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
UNARY = "real imag conj angle abs sgn as_real exp log sin tanh square reciprocal sum mean isreal"
FUNCTIONS = {
    **{f"fft.{kind}{suffix}": transform(kind + suffix) for kind in KINDS for suffix in ("", "2", "n")},
    **dict.fromkeys(
        ("fft.fftfreq", "fft.rfftfreq"), lambda d: call(d.between(1, 9), **d.some(d=d.real(0.1, 2), dtype=d.dtype))
    ),
    **dict.fromkeys(
        ("fft.fftshift", "fft.ifftshift"),
        lambda d: call(d.pick(d.floats, d.complexes)(d.shape(2, 3)), **d.some(axes=d.pick([0, 1], [1, 0]))),
    ),
    "signal.frame": lambda d: call(d.floats([8, 2, 9]), d.between(1, 8), d.between(1, 4), **d.some(axis=0)),
    "signal.overlap_add": lambda d: call(d.floats([4, 5, 6]), d.between(1, 4), **d.some(axis=0)),
    "signal.stft": stft,
    "signal.istft": istft,
    **dict.fromkeys(UNARY.split(), lambda d: call(d.complexes(d.shape(1)))),
    **dict.fromkeys(("add", "subtract", "multiply", "divide"), pair),
    "complex": lambda d: call(d.floats([3, 1]), d.floats([2])),
    "polar": lambda d: call(d.floats([3, 2], 0), d.floats([3, 2])),
    "as_complex": lambda d: call(d.floats([*d.shape(1), 2])),
    "matmul": lambda d: call(d.complexes([*d.pick([], [2]), 4, 4]), d.complexes([4, *d.pick([], [3], [9])]), d.flag()),
    "cast": lambda d: call(
        Fixed(d.pick(d.complexes, d.floats)()), d.pick("complex64", "complex128", "float32", "bool")
    ),
}


@pytest.mark.parametrize("path", FUNCTIONS)
def test_function(path):
    compare_function(path, FUNCTIONS[path])
