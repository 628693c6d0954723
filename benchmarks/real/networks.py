"""Real architectures, written once for opsmith and PyTorch. Each function takes the library, and returns a layer."""

from __future__ import annotations

from typing import Any

CLASSES = 1000


class _Parts:
    """The layers that the two libraries spell differently."""

    def __init__(self, library: Any) -> None:
        nn = self.nn = library.nn
        self.is_torch = library.__name__ == "torch"
        self.base = nn.Module if self.is_torch else nn.Layer
        self.in_place = {"inplace": True} if self.is_torch else {}

    def normalised(self, channels: int, filters: int, window: int, stride: int = 1, groups: int = 1) -> list[Any]:
        nn, sizes = self.nn, (channels, filters, window, stride, window // 2)
        if self.is_torch:
            return [nn.Conv2d(*sizes, groups=groups, bias=False), nn.BatchNorm2d(filters)]
        return [nn.Conv2D(*sizes, groups=groups, bias_attr=False), nn.BatchNorm2D(filters)]

    def relu(self) -> Any:
        return self.nn.ReLU(**self.in_place)

    def relu6(self) -> Any:
        return self.nn.ReLU6(**self.in_place)

    def residual(self, path: list[Any], shortcut: list[Any]) -> Any:
        nn = self.nn

        class Residual(self.base):  # type: ignore[misc, name-defined]
            def __init__(self) -> None:
                super().__init__()
                self.path = nn.Sequential(*path)
                self.shortcut = nn.Sequential(*shortcut) if shortcut else nn.Identity()

            def forward(self, x: Any) -> Any:
                return self.path(x) + self.shortcut(x)

        return Residual()

    def classifier(self, channels: int) -> list[Any]:
        nn = self.nn
        pool = nn.AdaptiveAvgPool2d if self.is_torch else nn.AdaptiveAvgPool2D
        return [pool(1), nn.Flatten(), nn.Linear(channels, CLASSES)]

    def attend(self, q: Any, k: Any, v: Any, causal: bool) -> Any:
        """Each is [batch, tokens, heads, width]."""
        attention = self.nn.functional.scaled_dot_product_attention
        if self.is_torch:
            return attention(*(part.transpose(1, 2) for part in (q, k, v)), is_causal=causal).transpose(1, 2)
        return attention(q, k, v, is_causal=causal)


def resnet50(library: Any) -> Any:
    """From NCHW images to logits."""
    parts, nn, channels = _Parts(library), library.nn, 64
    pool = nn.MaxPool2d if parts.is_torch else nn.MaxPool2D
    layers = [*parts.normalised(3, channels, 7, 2), parts.relu(), pool(3, 2, 1)]
    for width, count, first_stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        for stride in (first_stride, *[1] * (count - 1)):
            path = [*parts.normalised(channels, width, 1), parts.relu()]
            path += [*parts.normalised(width, width, 3, stride), parts.relu(), *parts.normalised(width, 4 * width, 1)]
            shortcut = parts.normalised(channels, 4 * width, 1, stride) if channels != 4 * width else []
            layers += [parts.residual(path, shortcut), parts.relu()]
            channels = 4 * width
    return nn.Sequential(*layers, *parts.classifier(channels))


def mobilenet_v2(library: Any) -> Any:
    """From NCHW images to logits."""
    parts, channels = _Parts(library), 32
    layers = [*parts.normalised(3, channels, 3, 2), parts.relu6()]
    stages = (1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)
    for expansion, filters, count, first_stride in stages:
        for stride in (first_stride, *[1] * (count - 1)):
            wide = channels * expansion
            path = [*parts.normalised(channels, wide, 1), parts.relu6()] if expansion > 1 else []
            path += [*parts.normalised(wide, wide, 3, stride, wide), parts.relu6(), *parts.normalised(wide, filters, 1)]
            layers += [parts.residual(path, [])] if stride == 1 and channels == filters else path
            channels = filters
    return library.nn.Sequential(*layers, *parts.normalised(channels, 1280, 1), parts.relu6(), *parts.classifier(1280))


def bert_layers(library: Any, count: int = 12, width: int = 768, heads: int = 12) -> Any:
    """BERT's encoder without dropout, from [batch, tokens, width] to the same. The defaults are BERT-base's."""
    parts, nn = _Parts(library), library.nn

    class Encoder(parts.base):  # type: ignore[misc, name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.query, self.key, self.value, self.mix = (nn.Linear(width, width) for _ in range(4))
            self.feed = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
            self.first, self.second = nn.LayerNorm(width), nn.LayerNorm(width)

        def forward(self, x: Any) -> Any:
            shape = [x.shape[0], x.shape[1], heads, width // heads]
            q, k, v = self.query(x).reshape(shape), self.key(x).reshape(shape), self.value(x).reshape(shape)
            x = self.first(x + self.mix(parts.attend(q, k, v, causal=False).reshape(x.shape)))
            return self.second(x + self.feed(x))

    return nn.Sequential(*(Encoder() for _ in range(count)))


def causal_transformer(library: Any, count: int = 4, width: int = 256, heads: int = 4, words: int = 256) -> Any:
    """From ids of shape [batch, tokens] to logits of shape [batch * tokens, words]."""
    parts, nn = _Parts(library), library.nn

    class Decoder(parts.base):  # type: ignore[misc, name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.norm, self.qkv, self.mix = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)
            wide = nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
            self.feed = nn.Sequential(nn.LayerNorm(width), *wide)

        def forward(self, x: Any) -> Any:
            q, k, v = self.qkv(self.norm(x)).reshape([x.shape[0], x.shape[1], 3, heads, width // heads]).unbind(2)
            x = x + self.mix(parts.attend(q, k, v, causal=True).reshape(x.shape))
            return x + self.feed(x)

    blocks = (Decoder() for _ in range(count))
    head = nn.LayerNorm(width), nn.Linear(width, words), nn.Flatten(0, 1)
    return nn.Sequential(nn.Embedding(words, width), *blocks, *head)
