"""Upsampling, 1-D and 3-D convolution, and grid_sample. Our channels come first; PyTorch takes its faster layout."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType

import numpy as np

from benchmarks.case import Case, Work
from benchmarks.libraries import Array, normal, paddle_like, with_flags

Shape = tuple[int, ...]
Forward = Callable[..., object]  # of a library's `nn.functional` and the tensors
NAMES = "opsmith", "torch", "torch:channels_last", "paddle", "paddle:onednn"


def _work(name: str, forward: Forward, make: Callable[[], Sequence[Array]]) -> Work:
    if name.startswith("torch"):
        import torch as library

        def laid_out(tensor: library.Tensor) -> library.Tensor:
            forms = {4: library.channels_last, 5: library.channels_last_3d} if name.endswith("last") else {}
            return tensor.contiguous(memory_format=forms.get(tensor.ndim, library.contiguous_format))

        inputs = [laid_out(library.from_numpy(array)).requires_grad_() for array in make()]
        upstream = laid_out(library.from_numpy(normal(*forward(library.nn.functional, *inputs).shape)))
        grad = library.autograd.grad
    else:
        library = paddle_like(name)
        inputs, grad = [library.to_tensor(array, stop_gradient=False) for array in make()], library.grad
        upstream = library.to_tensor(normal(*forward(library.nn.functional, *inputs).shape))
    return with_flags(name, library, lambda: grad(forward(library.nn.functional, *inputs), inputs, upstream))


def _case(label: str, forward: Forward, make: Callable[[], Sequence[Array]], names: Sequence[str] = NAMES) -> Case:
    return Case(label, 1.0, {name: partial(_work, name, forward, make) for name in names})


def _upsampling(mode: str, shape: Shape) -> Case:
    def forward(functional: ModuleType, x: object) -> object:
        return functional.interpolate(x, scale_factor=2, mode=mode)

    return _case(f"{mode} 2x upsampling, {list(shape)}", forward, lambda: [normal(*shape)], NAMES[:4])


def _convolution(shape: Shape, filters: int, window: int, stride: int = 1) -> Case:
    axes = len(shape) - 2

    def forward(functional: ModuleType, *tensors: object) -> object:
        return getattr(functional, f"conv{axes}d")(*tensors, stride=stride, padding=window // 2)

    def make() -> list[Array]:
        return [normal(*shape), normal(filters, shape[1], *[window] * axes, seed=1), normal(filters, seed=2)]

    label = f"conv{axes}d of {window}{f', stride {stride}' * (stride > 1)}, {list(shape)} to {filters} channels"
    return _case(label, forward, make, [name for name in NAMES if axes > 1 or not name.endswith("last")])


def _warp(shape: Shape) -> Case:
    """Each pixel moves by a few pixels, as under an optical flow."""

    def make() -> list[Array]:
        batch, _, *sizes = shape
        still = np.stack(np.meshgrid(*(np.linspace(-1, 1, size) for size in sizes), indexing="ij")[::-1], -1)
        return [normal(*shape), (still + 4 / sizes[-1] * normal(batch, *still.shape, seed=1)).astype("float32")]

    def forward(functional: ModuleType, x: object, grid: object) -> object:
        return functional.grid_sample(x, grid, align_corners=False)

    return _case(f"grid_sample, {list(shape)}", forward, make, NAMES[:4])


def cases() -> list[Case]:
    return [
        *(
            _upsampling(mode, shape)
            for mode in ("bilinear", "nearest")
            for shape in [(8, 64, 56, 56), (4, 256, 16, 16)]
        ),
        _convolution((16, 128, 512), 128, 3),
        _convolution((8, 32, 4096), 64, 9, 2),
        _convolution((2, 32, 16, 32, 32), 32, 3),
        _convolution((8, 64, 8, 14, 14), 128, 3, 2),
        _convolution((2, 3, 16, 56, 56), 32, 3),
        _warp((8, 32, 64, 64)),
        _warp((8, 3, 128, 128)),
        _warp((2, 4, 32, 32, 32)),
    ]
