"""Reads the state that Paddle's optimizers save, whose keys are the names of parameters and accumulators."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import numpy as np

from opsmith.runtime.tensor import Tensor, tensor_from_array

_SUFFIX = re.compile(r"(?:fp32_master_\d+_)?_?(.+)_\d+")  # of a key, after its parameter's name
_SPARE = ("mean_grad", "momentum")  # Paddle's RMSProp keeps these even if its options leave them unused


def comparable(name: object) -> str:
    """Paddle splits a layer's class name at more places, as in `lstm_cell_0.w_0` for our `lstmcell_0.w_0`."""
    return re.sub(r"_(?=[a-z][^.]*\.[wb]_\d)", "", str(name))


def by_position(
    state: Mapping[str, object], names: Sequence[str], optimizer_name: str
) -> dict[tuple[int, str], object]:
    """Each value by its parameter's position and its accumulator's name. A key of no parameter raises KeyError."""
    positions = {comparable(name): at for at, name in enumerate(names)}
    masters = state.get("master_weights", {})
    if not isinstance(masters, Mapping):
        raise KeyError("master_weights")
    found = {(positions[comparable(name)], "master"): value for name, value in masters.items()}
    for key in (key for key in state if key != "master_weights"):
        name, rest = comparable(key), ""
        while name and name not in positions:  # the longest name that the key starts with
            name = name.rpartition("_")[0]
            rest = comparable(key)[len(name) + 1 :]
        if not name or not (match := _SUFFIX.fullmatch(rest)):
            raise KeyError(key)
        found[positions[name], match[1].removeprefix(f"{optimizer_name}_")] = state[key]
    return found


def fitted(found: Mapping[tuple[int, str], object], targets: Mapping[str, Tensor]) -> dict[str, object]:
    """The values under our keys, and in the form of the tensors that they are for."""
    state = {}
    for (position, name), value in found.items():
        key = f"param_{position}.{name}"
        if key in targets or name not in _SPARE:
            state[key] = _as_number(value, targets[key]) if key in targets and targets[key].shape == [1] else value
    return state


def _as_number(value: object, target: Tensor) -> object:
    """Paddle repeats some powers for each element of the parameter, and counts steps in a float."""
    if not isinstance(value, (Tensor, np.ndarray)) or not value.size:
        return value
    array = np.asarray(value).reshape(-1)
    number = array[:1].astype(target.dtype.numpy)
    return tensor_from_array(number) if (array == number).all() else value
