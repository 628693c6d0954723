"""The ways in which Paddle's `Tensor` can be called."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

import opsmith
from opsmith.runtime.core.mode import in_dynamic_mode
from opsmith.runtime.ops.argument_types import Array, PlaceLike, TensorData
from opsmith.runtime.tensor import Tensor


def construct(self: Tensor, *arguments: object, **options: object) -> None:
    """A copy of an array, a tensor on another's memory, float32 values from a list, or float32 zeros of these sizes."""
    if not in_dynamic_mode():
        raise TypeError("Tensor(...) works only in eager mode; use to_tensor")
    make: Callable[..., Tensor] = _from_value
    if "data" in options or (arguments and isinstance(arguments[0], (list, tuple))):
        make = _from_list
    elif "value" not in options and all(type(size) is int for size in arguments):
        make, arguments = _from_list, (np.zeros(arguments or 0, "float32"),)  # type: ignore[arg-type]
    made = make(*arguments, **options)
    self._layout, self._storage, self._address, self._tracked = (
        made._layout,
        made._storage,
        made._address,
        made._tracked,
    )
    self._edge = self._grad = self._base = None
    vars(self).update(vars(made))


def _from_list(data: TensorData, *, device: PlaceLike | None = None) -> Tensor:
    return opsmith.to_tensor(data, "float32", device)


def _from_value(
    value: Array | Tensor,
    place: PlaceLike | None = None,
    persistable: bool = False,
    zero_copy: bool = False,
    name: str | None = None,
    stop_gradient: bool = True,
) -> Tensor:
    if isinstance(value, np.ndarray):
        tensor = opsmith.from_numpy(value).to(place) if zero_copy else opsmith.to_tensor(value, place=place)
    elif isinstance(value, Tensor):
        tensor = value.detach().to(place)
    else:
        raise TypeError(f"Tensor takes an array, a tensor, a list or sizes, got {type(value).__name__}; see to_tensor")
    tensor._name, tensor.persistable, tensor.stop_gradient = name, persistable, stop_gradient
    return tensor
