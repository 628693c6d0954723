"""How a checkpoint's tensors nest: an object as JSON and named arrays, and back."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from opsmith.runtime.backend import default_place, get_backend
from opsmith.runtime.tensor import Tensor
from opsmith.serialization.container import DTYPE_CODES, Array, Stored

_MAX_DEPTH = 100
Place = tuple[object, ...]


class Flattener:
    """Splits an object into JSON and named arrays. A place is the keys and indices that lead to a value."""

    def __init__(self) -> None:
        self.stored: dict[str, Stored] = {}
        self.names: dict[int, tuple[str, object]] = {}  # the object is kept so that its id stays its own

    def describe(self, value: object, place: Place) -> object:
        if len(place) > _MAX_DEPTH:
            raise ValueError(f"save: {_spell(place[:4])}... contains itself, or nests over {_MAX_DEPTH} deep")
        if isinstance(value, Tensor):
            return {"tensor": self.store(value, place)} | ({"name": value._name} if value._name else {})
        if isinstance(value, (np.ndarray, np.generic)) and not isinstance(value, (str, np.ma.MaskedArray)):
            return {"array" if isinstance(value, np.ndarray) else "scalar": self.store(value, place)}
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, (int, float, str)):
            return value
        if isinstance(value, Mapping):
            return {"dict": [[self.describe(part, (*place, pair[0])) for part in pair] for pair in value.items()]}
        if isinstance(value, (list, tuple)):
            items = [self.describe(item, (*place, index)) for index, item in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        hint = "; save its state_dict()" if hasattr(value, "state_dict") else ""
        raise TypeError(f"save: cannot store the {type(value).__name__} at {_spell(place)}{hint}")

    def store(self, value: Stored, place: Place) -> str:
        if id(value) not in self.names:
            if value.dtype.name not in DTYPE_CODES:
                raise TypeError(f"save: cannot store the array of {value.dtype} at {_spell(place)}")
            name = "/".join(map(str, place)).encode(errors="replace").decode() or "value"
            while name in self.stored or name == "__metadata__":
                name += "'"
            self.stored[name] = value
            self.names[id(value)] = name, value
        return self.names[id(value)][0]


def _spell(place: Place) -> str:
    return "obj" + "".join(f"[{key!r}]" for key in place)


class Builder:
    def __init__(self, arrays: dict[str, Array], return_numpy: bool) -> None:
        self.arrays, self.return_numpy = arrays, return_numpy
        self.tensors: dict[str, Tensor] = {}

    def build(self, node: object) -> object:
        match node:
            case list():
                return [self.build(item) for item in node]
            case {"dict": pairs}:
                return {self.build(key): self.build(value) for key, value in pairs}
            case {"tuple": items}:
                return tuple(map(self.build, items))
            case {"float": text}:
                return float(text)
            case {"scalar": name}:
                return self.arrays[name][()]
            case {"tensor": name, **rest} if not self.return_numpy:
                if name not in self.tensors:
                    self.tensors[name] = on_default_device(self.arrays.pop(name))
                    self.tensors[name]._name = str(rest["name"]) if "name" in rest else None
                return self.tensors[name]
            case {"tensor": name} | {"array": name}:
                return self.arrays[name]
            case dict():
                raise ValueError(f"unknown entry {list(node)}")
        return node


def on_default_device(array: Array) -> Tensor:
    place = default_place[0]
    return get_backend(str(place)).from_host(array, share=place.is_cpu_place())
