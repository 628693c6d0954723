"""Interpolation, and convolution, pooling and padding of sequences and volumes."""

from benchmarks.twins import IMAGES, Twin, floats, integers, twin

F = "nn.functional."
SEQUENCES, VOLUMES = (16, 64, 1024), (4, 16, 16, 32, 32)


def _resized(mode: str, shape: tuple[int, ...], scale: float) -> Twin:
    return twin(F + "interpolate", floats(shape), None, scale, mode, name=f"{mode}_interp")


def _fractional(axes: int, shape: tuple[int, ...], size: int) -> Twin:
    name = f"fractional_max_pool{axes}d"
    return twin(
        F + name,
        floats(shape),
        size,
        2,
        torch=lambda torch, x, size, taps: getattr(torch.nn.functional, name)(x, taps, size),
    )


TWINS = [
    _resized("nearest", IMAGES, 1.5),
    _resized("linear", SEQUENCES, 1.5),
    _resized("bilinear", IMAGES, 0.75),
    _resized("bicubic", IMAGES, 1.5),
    _resized("trilinear", VOLUMES, 1.5),
    twin(F + "grid_sample", floats(IMAGES), floats((16, 32, 32, 2), -1, 1), "bilinear", "zeros", True),
    twin(F + "conv3d", floats(VOLUMES), floats((16, 16, 3, 3, 3))),
    twin(F + "conv1d_transpose", floats(SEQUENCES), floats((64, 32, 4)), None, 2, torch=F + "conv_transpose1d"),
    twin(F + "conv3d_transpose", floats(VOLUMES), floats((16, 8, 2, 2, 2)), None, 2, torch=F + "conv_transpose3d"),
    *(twin(F + f"{kind}_pool1d", floats(SEQUENCES), 2) for kind in ("max", "avg")),
    *(twin(F + f"{kind}_pool3d", floats(VOLUMES), 2) for kind in ("max", "avg")),
    twin(F + "adaptive_avg_pool3d", floats(VOLUMES), 7),
    twin(F + "lp_pool2d", floats(IMAGES), 2, 2),
    _fractional(2, IMAGES, 22),
    _fractional(3, VOLUMES, 12),
    twin(F + "max_unpool2d", floats((16, 64, 16, 16)), integers((16, 64, 16, 16), 1024), 2),
    twin(F + "max_unpool3d", floats((4, 16, 8, 16, 16)), integers((4, 16, 8, 16, 16), 16384), 2),
    twin(F + "pad", floats(VOLUMES), [1] * 6, "reflect", name="pad3d"),
]
