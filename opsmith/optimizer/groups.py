"""Parameter groups: dicts with "params" and options of their own."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from opsmith.runtime.tensor import TensorBase


def as_groups(parameters: Iterable[Any]) -> list[dict[str, Any]]:
    """Copies of the groups, or one group for a list of tensors."""
    if isinstance(parameters, (TensorBase, Mapping)):
        raise TypeError(f"parameters must be a list of tensors or of groups, got one {type(parameters).__name__}")
    items = list(parameters)
    are_groups = items and all(isinstance(item, Mapping) for item in items)
    groups = [dict(item) for item in items] if are_groups else [{"params": items}]
    for group in groups:
        if "params" not in group:
            raise ValueError(f"a parameter group needs the key 'params', got {list(group)}")
        group["params"] = [group["params"]] if isinstance(group["params"], TensorBase) else list(group["params"])
    if not any(group["params"] for group in groups):
        raise ValueError("parameters is empty")
    return groups


def parameters_of(groups: Iterable[Mapping[str, Any]]) -> list[Any]:
    """The groups' parameters, checked."""
    found: dict[Any, None] = {}
    for parameter in (parameter for group in groups for parameter in group["params"]):
        if not isinstance(parameter, TensorBase):
            raise TypeError(f"parameters must be tensors, got {type(parameter).__name__}")
        if parameter in found:
            raise ValueError(f"the parameter {parameter.name} is listed twice")
        found[parameter] = None
    return list(found)


def multiples_of(groups: Iterable[Mapping[str, float]]) -> list[float]:
    """What each group multiplies the optimizer's learning rate by."""
    return [group.get("learning_rate", 1.0) for group in groups]
