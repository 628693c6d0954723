"""The detection and graph ops that are trained through, with their gradients. PyTorch itself has none of them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from benchmarks.case import Case, Work
from benchmarks.libraries import normal, paddle_like, with_flags

Arguments = tuple[list[np.ndarray], list[object]]  # those with a gradient, and then the others


def _regions(channels: int) -> Arguments:
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 600, (128, 2))
    boxes = np.concatenate([corners, corners + rng.uniform(16, 250, corners.shape)], 1).astype("float32")
    return [normal(2, channels, 50, 50)], [boxes, np.array([64, 64], "int32"), 7, 1 / 16]


def _deformable() -> Arguments:
    return [normal(2, 128, 32, 32), normal(2, 18, 32, 32), normal(128, 128, 3, 3)], [None, 1, 1]


def _messages(reduce_op: str) -> Arguments:
    return [normal(20000, 64)], [*np.random.default_rng(0).integers(20000, size=(2, 200000)), reduce_op]


CALLS: dict[str, tuple[str, Callable[[], Arguments]]] = {
    "roi_align, 128 boxes of 256 channels": ("vision.ops.roi_align", partial(_regions, 256)),
    "roi_pool, 128 boxes of 256 channels": ("vision.ops.roi_pool", partial(_regions, 256)),
    "psroi_pool, 128 boxes of 490 channels": ("vision.ops.psroi_pool", partial(_regions, 490)),
    "deform_conv2d, 3x3 on [2, 128, 32, 32]": ("vision.ops.deform_conv2d", _deformable),
    "send_u_recv, sum over 200,000 edges": ("geometric.send_u_recv", partial(_messages, "sum")),
    "send_u_recv, max over 200,000 edges": ("geometric.send_u_recv", partial(_messages, "max")),
}


def _work(name: str, path: str, make: Callable[[], Arguments]) -> Work:
    library, (arrays, others) = paddle_like(name), make()
    inputs = [library.to_tensor(array, stop_gradient=False) for array in arrays]
    others = [library.to_tensor(x) if isinstance(x, np.ndarray) else x for x in others]
    forward = partial(reduce(getattr, path.split("."), library), *inputs, *others)
    grad = library.ones_like(forward())
    return with_flags(name, library, lambda: library.grad([forward()], inputs, [grad]))


def cases() -> list[Case]:
    return [
        Case(title, 1.0, {name: partial(_work, name, *call) for name in ("opsmith", "paddle")})
        for title, call in CALLS.items()
    ]
