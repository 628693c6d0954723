"""A layer's tables of members, and copying a state dict's values into the tensors that they are for."""

from __future__ import annotations

import bisect
import itertools
import weakref
from collections.abc import Mapping, MutableMapping
from typing import TYPE_CHECKING

import numpy as np

from opsmith.runtime.eager.inplace import byte_span
from opsmith.runtime.planning.copying import copy_of, require_writable
from opsmith.runtime.tensor import Tensor, tensor_from_array
from opsmith.tensor.creation import load_into

if TYPE_CHECKING:
    from opsmith.nn.layer.layers import Layer


class Members(dict[str, object]):
    """A layer's parameters, buffers or sublayers. Model code edits these directly, so its attributes follow them."""

    __slots__ = ("_layer",)

    def __init__(self, layer: Layer | None = None, members: Mapping[str, object] | None = None) -> None:
        super().__init__(members or {})
        self.belong_to(layer)

    def belong_to(self, layer: Layer | None) -> None:
        self._layer = None if layer is None else weakref.ref(layer)  # a cycle would keep a dropped model's memory

    def _attributes(self, name: str) -> dict[str, object]:
        layer = None if self._layer is None else self._layer()
        return {} if layer is None or layer._is_reserved(name) else vars(layer)

    def __setitem__(self, name: str, member: object) -> None:
        super().__setitem__(name, member)
        self._attributes(name)[name] = member

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        self._attributes(name).pop(name, None)

    def __reduce__(self) -> tuple[object, ...]:
        return Members, (), None, None, iter(self.items())

    if not TYPE_CHECKING:  # those of dict would go round the two above

        def pop(self, name, *default):
            member = self[name] if name in self or not default else default[0]
            if name in self:
                del self[name]
            return member

        update, setdefault = MutableMapping.update, MutableMapping.setdefault
        popitem, clear = MutableMapping.popitem, MutableMapping.clear


def load_state(
    layer: Layer, state_dict: Mapping[str, object], use_structured_name: bool
) -> tuple[list[str], list[str]]:
    """Returns the missing and the unexpected keys."""
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"set_state_dict: expected a dict, got {type(state_dict).__name__}")
    own = {name if use_structured_name else t.name: t for name, t in layer.state_dict(use_hook=False).items()}
    values = {name: fitting_value(name, state_dict[name], tensor) for name, tensor in own.items() if name in state_dict}
    if not values and (own or state_dict):
        wanted, given = list(own)[:3], list(state_dict)[:3]
        raise ValueError(f"set_state_dict: no key fits; the layer's first are {wanted}, and the dict's {given}")
    load_all({name: (own[name], value) for name, value in values.items()})
    missing = [name for name in own if name not in values]
    unexpected = [name for name in state_dict if name not in own]
    return missing, unexpected


def fitting_value(key: str, value: object, target: object) -> Tensor:
    """A state dict's value as a tensor that can be copied into `target`. Floats may differ in width."""
    if not isinstance(target, Tensor):
        raise TypeError(f"set_state_dict: {key!r} is a variable of a program; set it in the program's scope")
    if not isinstance(value, (Tensor, np.ndarray)):
        raise TypeError(f"set_state_dict: {key!r} must be a Tensor or an array, got {type(value).__name__}")
    tensor = value if isinstance(value, Tensor) else tensor_from_array(value)
    if tensor.shape != target.shape or tensor.dtype.kind != target.dtype.kind:
        raise ValueError(f"set_state_dict: {key!r} must be {target.meta}, got {tensor.meta}")
    return tensor


def load_all(pairs: Mapping[str, tuple[Tensor, Tensor]]) -> None:
    """Copy each key's source into its target as if at once, so that a source may be another key's target."""
    first_key: dict[Tensor, str] = {}
    for key, (target, source) in pairs.items():
        require_writable(target._layout, f"set_state_dict: {key!r}")
        other = first_key.setdefault(target, key)
        if not _have_equal_values(pairs[other][1], source):
            raise ValueError(f"set_state_dict: {other!r} and {key!r} are one tensor, but are given different values")
    spans = sorted(byte_span(target) for target in first_key if target.size)
    starts = [start for start, _ in spans]
    reach = list(itertools.accumulate((end for _, end in spans), max))

    def overlaps_a_target(source: Tensor) -> bool:
        start, end = byte_span(source)
        before = bisect.bisect_left(starts, end)
        return before > 0 and reach[before - 1] > start

    sources = {target: pairs[key][1] for target, key in first_key.items()}
    for target, source in sources.items():
        if source is not target and overlaps_a_target(source):
            sources[target] = copy_of(source)
    for target, source in sources.items():
        load_into(target, source)


def _have_equal_values(a: Tensor, b: Tensor) -> bool:
    return a is b or np.array_equal(np.asarray(a), np.asarray(b), equal_nan=True)
