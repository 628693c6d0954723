"""Convolutions and pooling with their gradients. Our images are NCHW, and each peer takes its faster layout."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

from benchmarks.case import Case, Work
from benchmarks.libraries import jitted, normal, paddle_like, with_flags
from benchmarks.suites.shapes import FLOOR

NAMES = "opsmith", "torch", "torch:channels_last", "jax", "jax:channels_last", "paddle", "paddle:onednn"


class Layer(NamedTuple):
    """`kind` is "conv", "depthwise", "max_pool" or "avg_pool". Odd windows are padded by half."""

    kind: str
    window: int
    stride: int
    image: tuple[int, int, int, int]
    filters: int = 0

    @property
    def label(self) -> str:
        stride = f", stride {self.stride}" * (self.stride > 1)
        filters = f" to {self.filters} channels" * (self.kind == "conv")
        return f"{self.kind} {self.window}x{self.window}{stride}, {list(self.image)}{filters}"

    @property
    def padding(self) -> int:
        return (self.window - 1) // 2

    @property
    def groups(self) -> int:
        return self.image[1] if self.kind == "depthwise" else 1

    def arrays(self) -> list[Any]:
        """The result's gradient, the image, and any filter."""
        batch, channels, *sizes = self.image
        sizes = [(size + 2 * self.padding - self.window) // self.stride + 1 for size in sizes]
        filters = self.filters or channels
        shapes = [(batch, filters, *sizes), self.image, (filters, channels // self.groups, self.window, self.window)]
        return [normal(*shape, seed=seed) for seed, shape in enumerate(shapes[: 2 if "pool" in self.kind else 3])]

    def eager(self, functional: Any, x: Any, *weight: Any) -> Any:
        if weight:
            return functional.conv2d(x, *weight, stride=self.stride, padding=self.padding, groups=self.groups)
        return getattr(functional, f"{self.kind}2d")(x, self.window, self.stride, self.padding)

    def traced(self, lax: Any, is_last: bool, x: Any, *weight: Any) -> Any:
        def spread(each: Any, other: Any) -> tuple[Any, ...]:
            return (other, each, each, other) if is_last else (other, other, each, each)

        pads = self.padding, self.padding
        if weight:
            layout = ("NHWC", "HWIO", "NHWC") if is_last else ("NCHW", "OIHW", "NCHW")
            options = {"dimension_numbers": layout, "feature_group_count": self.groups}
            return lax.conv_general_dilated(x, *weight, (self.stride,) * 2, (pads, pads), **options)
        windows = spread(self.window, 1), spread(self.stride, 1), spread(pads, (0, 0))
        if self.kind == "max_pool":
            return lax.reduce_window(x, -float("inf"), lax.max, *windows)
        return lax.reduce_window(x, 0.0, lax.add, *windows) / self.window**2


AWKWARD = [
    Layer("conv", 1, 1, (16, 64, 56, 56), 64),
    Layer("conv", 1, 1, (16, 16, 56, 56), 96),
    Layer("conv", 1, 1, (32, 512, 7, 7), 128),
    Layer("conv", 1, 2, (32, 128, 16, 16), 256),
    Layer("conv", 3, 2, (32, 64, 32, 32), 128),
    Layer("conv", 7, 2, (8, 3, 128, 128), 64),
    Layer("conv", 3, 1, (32, 512, 4, 4), 512),
    Layer("conv", 3, 1, (8, 32, 64, 64), 3),
    Layer("depthwise", 3, 1, (16, 32, 56, 56)),
    Layer("depthwise", 3, 2, (16, 96, 56, 56)),
    Layer("depthwise", 3, 1, (32, 512, 7, 7)),
    Layer("depthwise", 7, 1, (16, 96, 28, 28)),
    Layer("max_pool", 2, 2, (32, 64, 28, 28)),
    Layer("max_pool", 3, 2, (16, 64, 56, 56)),
    Layer("avg_pool", 2, 2, (32, 64, 28, 28)),
]


def _jax(is_last: bool, layer: Layer) -> Work:
    import jax

    def both(upstream: Any, *inputs: Any) -> Any:
        out, pull = jax.vjp(partial(layer.traced, jax.lax, is_last), *inputs)
        return out, pull(upstream)

    orders = [(0, 2, 3, 1), (0, 2, 3, 1), (2, 3, 1, 0)] if is_last else [(0, 1, 2, 3)] * 3
    return jitted(both, *(array.transpose(order) for array, order in zip(layer.arrays(), orders, strict=False)))


def _work(name: str, layer: Layer) -> Work:
    if name.startswith("jax"):
        return _jax(name.endswith("last"), layer)
    if name.startswith("torch"):
        import torch as library

        form = library.channels_last if name.endswith("last") else library.contiguous_format
        upstream, *inputs = (library.from_numpy(array).contiguous(memory_format=form) for array in layer.arrays())
        inputs, grad = [x.requires_grad_() for x in inputs], library.autograd.grad
    else:
        library = paddle_like(name)
        upstream, *inputs = (library.to_tensor(x, stop_gradient=i == 0) for i, x in enumerate(layer.arrays()))
        grad = library.grad
    return with_flags(name, library, lambda: grad(layer.eager(library.nn.functional, *inputs), inputs, upstream))


def cases() -> list[Case]:
    layers = [(Layer("conv", 3, 1, (32, 32, 28, 28), 64), 1.1), *((layer, FLOOR) for layer in AWKWARD)]
    return [Case(x.label, target, {name: partial(_work, name, x) for name in NAMES}) for x, target in layers]
