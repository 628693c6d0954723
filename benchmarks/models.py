"""The models of the training benchmarks, written once for opsmith, Paddle and PyTorch, and once for JAX."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from benchmarks.libraries import Array, normal

RATE = 1e-5  # small, so that the loss does not fall to where gradients are denormal
WORDS, WIDTH, HEADS, TOKENS = 256, 128, 4, 64


@dataclass(frozen=True)
class Model:
    label: str
    input_shape: tuple[int, ...]
    widths: tuple[int, ...] = ()  # of an MLP
    network: Callable[[Any], Any] | None = None  # makes the layers, given the library
    takes_words: bool = False

    @property
    def is_image(self) -> bool:
        return len(self.input_shape) == 4

    def batches(self) -> list[tuple[Array, Array]]:
        randoms = [np.random.default_rng(seed) for seed in range(4)]
        shape = self.input_shape
        if self.takes_words:
            return [(random.integers(0, WORDS, shape), random.integers(0, WORDS, shape).ravel()) for random in randoms]
        labels = shape[0] if self.is_image else math.prod(shape[:-1])
        return [(normal(*shape, seed=seed), random.integers(0, 10, labels)) for seed, random in enumerate(randoms)]


SMALL_MLP = Model("MLP 64-128-128-10, batch 64", (64, 64), (64, 128, 128, 10))
LARGE_MLP = Model("MLP 784-512-512-10, batch 128", (128, 784), (784, 512, 512, 10))
CNN = Model("CNN 1-32-64 on 28x28, batch 64", (64, 1, 28, 28))
RESNET = Model("ResNet-18 on 32x32, batch 32", (32, 3, 32, 32))
TRANSFORMER = Model("Transformer, 2 layers, width 128, 64 tokens, batch 16", (16, TOKENS), takes_words=True)


def build(model: Model, library: Any) -> Any:
    nn, is_torch = library.nn, library.__name__ == "torch"
    if model.network:
        return model.network(library)
    if model.widths:
        layers = [layer for sizes in itertools.pairwise(model.widths) for layer in (nn.Linear(*sizes), nn.ReLU())]
        return nn.Sequential(*layers[:-1])
    if model is RESNET:
        return _resnet(nn, is_torch)
    if model.is_image:
        conv, pool = (nn.Conv2d, nn.MaxPool2d) if is_torch else (nn.Conv2D, nn.MaxPool2D)
        blocks = [layer for c in ((1, 32), (32, 64)) for layer in (conv(*c, 3, padding=1), nn.ReLU(), pool(2))]
        return nn.Sequential(*blocks, nn.Flatten(), nn.Linear(64 * 7 * 7, 10))

    class Block(nn.Module if is_torch else nn.Layer):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.norm, self.qkv, self.mix = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
            wide = nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
            self.feed = nn.Sequential(nn.LayerNorm(WIDTH), *wide)

        def forward(self, x: Any) -> Any:
            q, k, v = self.qkv(self.norm(x)).reshape([-1, TOKENS, 3, HEADS, WIDTH // HEADS]).unbind(2)
            if is_torch:
                heads = (part.transpose(1, 2) for part in (q, k, v))
                mixed = nn.functional.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2)
            else:
                mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + self.mix(mixed.reshape([-1, TOKENS, WIDTH]))
            return x + self.feed(x)

    return nn.Sequential(nn.Embedding(WORDS, WIDTH), Block(), Block(), nn.Linear(WIDTH, WORDS), nn.Flatten(0, 1))


def _resnet(nn: Any, is_torch: bool) -> Any:
    """The form for small images: a 3x3 stem, and no pooling after it."""

    def normalised(channels: int, filters: int, window: int, stride: int) -> Any:
        sizes = channels, filters, window, stride, window // 2
        if is_torch:
            return nn.Sequential(nn.Conv2d(*sizes, bias=False), nn.BatchNorm2d(filters))
        return nn.Sequential(nn.Conv2D(*sizes, bias_attr=False), nn.BatchNorm2D(filters))

    relu = partial(nn.ReLU, inplace=True) if is_torch else nn.ReLU

    class Residual(nn.Module if is_torch else nn.Layer):  # type: ignore[misc]
        def __init__(self, channels: int, filters: int) -> None:
            super().__init__()
            stride = filters // channels
            self.path = nn.Sequential(
                normalised(channels, filters, 3, stride), relu(), normalised(filters, filters, 3, 1)
            )
            self.shortcut = normalised(channels, filters, 1, stride) if stride > 1 else nn.Identity()
            self.relu = relu()

        def forward(self, x: Any) -> Any:
            return self.relu(self.path(x) + self.shortcut(x))

    blocks = [Residual(*sizes) for sizes in itertools.pairwise((64, 64, 64, 128, 128, 256, 256, 512, 512))]
    pool = nn.AdaptiveAvgPool2d(1) if is_torch else nn.AdaptiveAvgPool2D(1)
    return nn.Sequential(normalised(3, 64, 3, 1), relu(), *blocks, pool, nn.Flatten(), nn.Linear(512, 10))


def build_for_jax(model: Model) -> tuple[Any, Callable[[Any, Any], Any]]:
    """The parameters, and the function from them and a batch to the logits. Images are NHWC, which XLA prefers."""
    import jax

    seeds = itertools.count()

    def dense(*shape: int) -> tuple[Array, Array]:
        return normal(*shape, seed=next(seeds)) / np.prod(shape[:-1], dtype="float32") ** 0.5, np.zeros(shape[-1], "f4")

    def linear(layer: Any, x: Any) -> Any:
        return x @ layer[0] + layer[1]

    def mlp(layers: Any, x: Any) -> Any:
        for layer in layers[:-1]:
            x = jax.nn.relu(linear(layer, x))
        return linear(layers[-1], x)

    def cnn(layers: Any, x: Any) -> Any:
        x = x.transpose(0, 2, 3, 1)
        for weight, bias in layers[:-1]:
            x = jax.lax.conv_general_dilated(x, weight, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
            n, h, w, c = x.shape
            x = jax.nn.relu(x + bias).reshape(n, h // 2, 2, w // 2, 2, c).max((2, 4))
        return linear(layers[-1], x.reshape(len(x), -1))

    def transformer(layers: Any, ids: Any) -> Any:
        x = layers[0][ids]
        for first, qkv, mix, second, up, down in layers[1:-1]:
            heads = linear(qkv, jax.nn.standardize(x) * first[0] + first[1]).reshape(
                -1, TOKENS, 3, HEADS, WIDTH // HEADS
            )
            mixed = jax.nn.dot_product_attention(*(heads[:, :, i] for i in range(3)), is_causal=True)
            x = x + linear(mix, mixed.reshape(x.shape))
            wide = linear(up, jax.nn.standardize(x) * second[0] + second[1])
            x = x + linear(down, jax.nn.gelu(wide, approximate=False))
        return linear(layers[-1], x).reshape(-1, WORDS)

    if model.widths:
        return [dense(*sizes) for sizes in itertools.pairwise(model.widths)], mlp
    if model.is_image:
        return [dense(3, 3, 1, 32), dense(3, 3, 32, 64), dense(64 * 7 * 7, 10)], cnn
    norm = np.ones(WIDTH, "f4"), np.zeros(WIDTH, "f4")
    sizes = (WIDTH, 3 * WIDTH), (WIDTH, WIDTH), None, (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)
    blocks = [[norm, *(dense(*size) if size else norm for size in sizes)] for _ in range(2)]
    return [normal(WORDS, WIDTH), *blocks, dense(WIDTH, WORDS)], transformer
