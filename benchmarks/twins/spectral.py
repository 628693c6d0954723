"""Complex numbers, Fourier transforms and frames."""

from benchmarks.twins import Input, floats, twin


def complexes(shape: tuple[int, ...] = (1024, 1024)) -> Input:
    return Input(lambda rng: (rng.uniform(-2, 2, shape) + 1j * rng.uniform(-2, 2, shape)).astype("complex64"))


TWINS = [
    twin("complex", floats(), floats()),
    twin("polar", floats(low=0), floats()),
    twin("angle", complexes()),
    twin("conj", complexes(), torch="conj_physical"),
    twin("abs", complexes(), name="abs, complex"),
    twin("exp", complexes(), name="exp, complex"),
    twin("multiply", complexes(), complexes(), name="multiply, complex"),
    twin("matmul", complexes((512, 512)), complexes((512, 512)), name="matmul, complex"),
    twin("fft.fft", complexes()),
    twin("fft.fft2", complexes()),
    twin("fft.rfft", floats()),
    twin("fft.irfft", complexes((1024, 513))),
    twin(
        "signal.stft",
        floats((8, 32768)),
        512,
        128,
        512,
        floats((512,), tracked=False),
        torch=lambda torch, *arguments: torch.stft(*arguments, return_complex=True),
    ),
    twin("signal.istft", complexes((8, 257, 257)), 512, 128, 512, floats((512,), 0.5, tracked=False), torch="istft"),
]
