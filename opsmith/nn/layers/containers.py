"""Layers that hold other layers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from opsmith.nn.layer import Layer

__all__ = ["Sequential"]


class Sequential(Layer):
    """Runs layers in turn. Give it layers, or (name, layer) pairs."""

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        if len(layers) == 1 and isinstance(layers[0], Mapping):
            layers = tuple(layers[0].items())
        for index, item in enumerate(layers):
            self.add_sublayer(*(item if isinstance(item, (tuple, list)) else (str(index), item)))

    def forward(self, input: Any) -> Any:
        for layer in self._sub_layers.values():
            input = layer(input)
        return input

    def __getitem__(self, index: int | str | slice) -> Any:
        if isinstance(index, slice):
            return Sequential(*list(self._sub_layers.items())[index])
        return self._sub_layers[index] if isinstance(index, str) else list(self._sub_layers.values())[index]

    def __iter__(self) -> Iterator[Layer]:
        return iter(self._sub_layers.values())

    def __len__(self) -> int:
        return len(self._sub_layers)
