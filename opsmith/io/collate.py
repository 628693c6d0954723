"""From samples to batches of tensors."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opsmith.runtime.backend import default_place
from opsmith.runtime.eager.placement import differentiable_copy_to_device
from opsmith.runtime.tensor import Tensor, tensor_from_array


def default_collate_fn(batch: Sequence[Any]) -> Any:
    """Stack samples field by field into arrays. Strings stay a list, dicts a dict, and tuples become lists."""
    if not len(batch):
        raise ValueError("DataLoader: a batch holds no samples")
    first = batch[0]
    if isinstance(first, (str, bytes)):
        return list(batch)
    if isinstance(first, (Tensor, np.ndarray, np.generic, numbers.Complex)):
        arrays = [as_array(sample) for sample in batch]
        if len(shapes := {array.shape for array in arrays}) > 1:
            raise ValueError(
                f"DataLoader: cannot stack samples of shapes {sorted(map(list, shapes))}; pad them in a collate_fn"
            )
        return np.array(arrays)
    if isinstance(first, Mapping):
        if not all(isinstance(sample, Mapping) and sample.keys() == first.keys() for sample in batch):
            raise ValueError(f"DataLoader: every sample of a batch must have the keys {list(first)}")
        return {key: default_collate_fn([sample[key] for sample in batch]) for key in first}
    if isinstance(first, Sequence):
        if not all(isinstance(sample, Sequence) and len(sample) == len(first) for sample in batch):
            raise ValueError(f"DataLoader: every sample of a batch must have {len(first)} fields")
        return [default_collate_fn(field) for field in zip(*batch, strict=True)]
    raise TypeError(f"DataLoader: cannot make a batch of {type(first).__name__}; give a collate_fn")


def as_array(value: object) -> np.ndarray[tuple[int, ...], np.dtype[np.generic]]:
    """Only to be read, so autograd need not watch it as it does `numpy.asarray` of a tensor."""
    return value._host() if isinstance(value, Tensor) else np.asarray(value)


def as_tensors(batch: Any, place: str | None) -> Any:
    """The batch as tensors at `place`. Without one, what is on the host goes to the default device."""
    if isinstance(batch, Tensor):
        return (
            differentiable_copy_to_device(batch, place or default_place[0])
            if place or batch._layout.backend == "cpu"
            else batch
        )
    if isinstance(batch, np.ndarray):
        return batch if batch.dtype.kind in "US" else tensor_from_array(batch, str(place or default_place[0]))
    if isinstance(batch, Mapping):
        return {key: as_tensors(value, place) for key, value in batch.items()}
    return [as_tensors(item, place) for item in batch] if isinstance(batch, (list, tuple)) else batch
