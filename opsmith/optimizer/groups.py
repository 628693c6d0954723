"""Parameter groups: dicts with "params" and options of their own."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from typing import Any

from opsmith.optimizer.recording import PARAMETER_OPTIONS
from opsmith.runtime.tensor import TensorBase


def as_groups(parameters: Iterable[Any], taken: Iterable[Any]) -> list[dict[str, Any]]:
    """Checked copies of the groups, or one group for a list of tensors. None may hold a parameter in `taken`."""
    if isinstance(parameters, (TensorBase, Mapping)):
        raise TypeError(f"parameters must be a list of tensors or of groups, got one {type(parameters).__name__}")
    items = list(parameters)
    are_groups = items and all(isinstance(item, Mapping) for item in items)
    groups = [dict(item) for item in items] if are_groups else [{"params": items}]
    seen = set(taken)
    for group in groups:
        if "params" not in group:
            raise ValueError(f"a parameter group needs the key 'params', got {list(group)}")
        group["params"] = [group["params"]] if isinstance(group["params"], TensorBase) else list(group["params"])
        for parameter in group["params"]:
            if not isinstance(parameter, TensorBase):
                raise TypeError(f"parameters must be tensors, got {type(parameter).__name__}")
            if parameter in seen:
                raise ValueError(f"the parameter {parameter.name} is listed twice")
            seen.add(parameter)
            for option, default in PARAMETER_OPTIONS.items():  # a plain tensor has none
                vars(parameter).setdefault(option, copy.copy(default))
    if not seen:
        raise ValueError("parameters is empty")
    return groups
