"""Layers that hold other layers, or parameters."""

from __future__ import annotations

import operator
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Generic, Self, TypeVar

from opsmith.nn.layer.layers import Layer
from opsmith.nn.parameter import Parameter, is_parameter

__all__ = ["LayerDict", "LayerList", "ParameterDict", "ParameterList", "Sequential"]

M = TypeVar("M")


class _Row(Layer):
    """Members in order. One without a name of its own is named by its position, also after an edit."""

    def _table(self) -> dict[str, Any]:
        return self._sub_layers

    def _check(self, member: Any) -> Any:
        if not (member is None or isinstance(member, Layer)):
            raise TypeError(f"{type(self).__name__} holds Layers, got {type(member).__name__}")
        return member

    def _add(self, name: str, member: Any) -> None:
        self.add_sublayer(name, member)

    def _name(self, index: int | str) -> str:
        names = list(self._table())
        if isinstance(index, str):
            if index not in names:
                raise KeyError(f"{type(self).__name__} has nothing named {index!r}")
            return index
        if not -len(names) <= operator.index(index) < len(names):
            raise IndexError(f"index {index} is out of range for a {type(self).__name__} of {len(names)}")
        return names[index]

    def _refill(self, pairs: list[tuple[str, Any]]) -> None:
        for name in list(self._table()):
            delattr(self, name)
        for index, (name, member) in enumerate(pairs):
            self._add(str(index) if name.isdecimal() else name, member)

    def _slice(self, pairs: list[tuple[str, Any]]) -> Any:
        raise NotImplementedError

    def __getitem__(self, index: int | str | slice) -> Any:
        if isinstance(index, slice):
            return self._slice(list(self._table().items())[index])
        return self._table()[self._name(index)]

    def __setitem__(self, index: int | str, member: Any) -> None:
        self._add(index if isinstance(index, str) else self._name(index), self._check(member))

    def __delitem__(self, index: int | str | slice) -> None:
        gone = list(self._table())[index] if isinstance(index, slice) else [self._name(index)]
        self._refill([pair for pair in self._table().items() if pair[0] not in gone])

    def __iter__(self) -> Iterator[Any]:
        return iter(self._table().values())

    def __len__(self) -> int:
        return len(self._table())

    def append(self, member: Any) -> Self:
        if str(len(self)) in self._table():  # a slice of a Sequential keeps its numbers
            return self.insert(len(self), member)
        self._add(str(len(self)), self._check(member))
        return self

    def extend(self, members: Iterable[Any]) -> Self:
        for member in [self._check(member) for member in members]:
            self.append(member)
        return self

    __iadd__ = extend

    def insert(self, index: int, member: Any) -> Self:
        if not -len(self) <= operator.index(index) <= len(self):
            raise IndexError(f"cannot insert at {index} into a {type(self).__name__} of {len(self)}")
        pairs = list(self._table().items())
        pairs.insert(index, ("0", self._check(member)))
        self._refill(pairs)
        return self

    def pop(self, key: int | str | slice = -1) -> Any:
        member = self[key]
        del self[key]
        return member


class Sequential(_Row):
    """Runs layers in turn. Give it layers, (name, layer) pairs, or one dict of them."""

    def __init__(self, *layers: Layer | tuple[str, Layer] | Mapping[str, Layer]) -> None:
        super().__init__()
        items: Iterable[Any] = layers
        if len(layers) == 1 and isinstance(layers[0], Mapping):
            items = layers[0].items()
        for index, item in enumerate(items):
            is_pair = isinstance(item, (tuple, list)) and len(item) == 2 and isinstance(item[0], str)
            name, layer = item if is_pair else (str(index), item)
            if name in self._sub_layers:
                raise ValueError(f"Sequential: two layers are named {name!r}")
            self._add(name, self._check(layer))

    def forward(self, input: Any) -> Any:
        for layer in self._sub_layers.values():
            input = layer(input)
        return input

    def _slice(self, pairs: list[tuple[str, Any]]) -> Sequential:
        return Sequential(*pairs)


class LayerList(_Row):
    """A list of layers, whose parameters belong to the layer that holds the list."""

    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__()
        self.extend(() if sublayers is None else sublayers)

    def _name(self, index: int | str) -> str:
        """Layers that `add_sublayer` has numbered are found by those numbers, in whatever order they came."""
        name = super()._name(index)
        number = name if isinstance(index, str) else str(operator.index(index) % len(self))
        return number if name.isdecimal() and number in self._sub_layers else name

    def _slice(self, pairs: list[tuple[str, Any]]) -> LayerList:
        return LayerList(layer for _, layer in pairs)

    def __add__(self, other: Iterable[Layer]) -> LayerList:
        return LayerList([*self, *other])


class ParameterList(_Row):
    """A list of parameters, which belong to the layer that holds the list."""

    def __init__(self, parameters: Iterable[Parameter] | None = None) -> None:
        super().__init__()
        self.extend(() if parameters is None else parameters)

    def _table(self) -> dict[str, Any]:
        return self._parameters

    def _check(self, member: Any) -> Any:
        if not is_parameter(member):
            raise TypeError(f"ParameterList holds parameters, got {type(member).__name__}")
        return member

    def _add(self, name: str, member: Any) -> None:
        self.add_parameter(name, member)

    def _slice(self, pairs: list[tuple[str, Any]]) -> ParameterList:
        return ParameterList(parameter for _, parameter in pairs)


class _Keyed(Layer, Generic[M]):
    """Members by key, in the order they were added."""

    def _table(self) -> dict[str, M]:
        raise NotImplementedError

    def __setitem__(self, key: str, member: M) -> None:
        raise NotImplementedError

    def __getitem__(self, key: str) -> M:
        return self._table()[key]

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __contains__(self, key: object) -> bool:
        return key in self._table()

    def __iter__(self) -> Iterator[str]:
        return iter(self._table())

    def __len__(self) -> int:
        return len(self._table())

    def keys(self) -> KeysView[str]:
        return self._table().keys()

    def values(self) -> ValuesView[M]:
        return self._table().values()

    def items(self) -> ItemsView[str, M]:
        return self._table().items()

    def pop(self, key: str) -> M:
        member = self[key]
        delattr(self, key)
        return member

    def clear(self) -> None:
        for key in list(self):
            self.pop(key)


class LayerDict(_Keyed[Layer]):
    """A dict of layers, whose parameters belong to the layer that holds the dict."""

    def __init__(self, sublayers: Mapping[str, Layer] | Iterable[tuple[str, Layer]] | None = None) -> None:
        super().__init__()
        self.update(() if sublayers is None else sublayers)

    def _table(self) -> dict[str, Layer]:
        return self._sub_layers

    def __setitem__(self, key: str, sublayer: Layer) -> None:
        self.add_sublayer(key, sublayer)

    def update(self, sublayers: Mapping[str, Layer] | Iterable[tuple[str, Layer]]) -> None:
        """Add or replace layers, from a mapping or from pairs."""
        for key, sublayer in dict(sublayers).items():
            self[key] = sublayer


class ParameterDict(_Keyed[Parameter]):
    """A dict of parameters, which belong to the layer that holds the dict."""

    def __init__(self, parameters: Mapping[str, Parameter] | Iterable[tuple[str, Parameter]] | None = None) -> None:
        super().__init__()
        self.update(() if parameters is None else parameters)

    def _table(self) -> dict[str, Parameter]:
        return self._parameters

    def __setitem__(self, key: str, parameter: Parameter) -> None:
        self.add_parameter(key, parameter)

    def update(self, parameters: Mapping[str, Parameter] | Iterable[tuple[str, Parameter]]) -> None:
        """Add or replace parameters, from a mapping or from pairs."""
        for key, parameter in dict(parameters).items():
            self[key] = parameter
