"""Group norm with its three gradients. PyTorch takes NHWC images in its channels-last memory format."""

from __future__ import annotations

from functools import partial

from benchmarks.case import Case, Work
from benchmarks.libraries import normal, paddle_like, with_flags

GROUPS = 32
SHAPES = (8, 256, 56, 56), (2, 320, 32, 32), (32, 512, 7, 7)


def _work(name: str, shape: tuple[int, ...], data_format: str) -> Work:
    arrays = [normal(*sizes, seed=seed) for seed, sizes in enumerate([shape, shape, shape[1:2], shape[1:2]])]
    if name == "torch":
        import torch

        layout = torch.channels_last if data_format == "NHWC" else torch.contiguous_format
        grad, x = (torch.tensor(array).contiguous(memory_format=layout) for array in arrays[:2])
        tracked = [tensor.requires_grad_() for tensor in (x, *map(torch.tensor, arrays[2:]))]
        return lambda: torch.autograd.grad(torch.nn.functional.group_norm(x, GROUPS, *tracked[1:]), tracked, grad)
    library = paddle_like(name)
    if data_format == "NHWC":
        arrays[:2] = (array.transpose(0, 2, 3, 1).copy() for array in arrays[:2])
    grad, inputs = library.to_tensor(arrays[0]), [library.to_tensor(a, stop_gradient=False) for a in arrays[1:]]
    forward = partial(library.nn.functional.group_norm, inputs[0], GROUPS, 1e-5, *inputs[1:], data_format)
    return with_flags(name, library, lambda: library.grad([forward()], inputs, [grad]))


def cases() -> list[Case]:
    return [
        Case(
            f"group_norm, {list(shape)} as {data_format}",
            1.0,
            {name: partial(_work, name, shape, data_format) for name in ("opsmith", "torch", "paddle")},
        )
        for shape in SHAPES
        for data_format in ("NCHW", "NHWC")
    ]
