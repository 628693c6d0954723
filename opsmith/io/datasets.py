"""Collections of samples."""

from __future__ import annotations

import bisect
import itertools
import math
import numbers
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, Protocol, TypeVar

from opsmith.io.samplers import host_generator
from opsmith.runtime.core.lists import flatten
from opsmith.runtime.ops.argument_types import Array
from opsmith.runtime.tensor import Tensor

T = TypeVar("T")


class Indexable(Protocol):
    """Samples that are read by position: a Dataset, a list, an array."""

    def __getitem__(self, index: int, /) -> Any: ...


class SizedIndexable(Indexable, Sized, Protocol):
    """The same, with a length."""


class Dataset(Generic[T]):
    """Samples that are read by index. Subclasses define `__getitem__` and `__len__`."""

    def __getitem__(self, idx: Any) -> T:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")


class IterableDataset(Dataset[T]):
    """A stream of samples. Subclasses define `__iter__`; see `get_worker_info` to split it between workers."""

    def __iter__(self) -> Iterator[T]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class TensorDataset(Dataset[tuple[Any, ...]]):
    """Sample `i` is the tuple of row `i` of each tensor or array."""

    def __init__(self, tensors: Sequence[Tensor | Array]) -> None:
        if not isinstance(tensors, (list, tuple)) or not all(hasattr(tensor, "shape") for tensor in tensors):
            raise TypeError("TensorDataset: expected a list of tensors or arrays")
        shapes = [list(tensor.shape) for tensor in tensors]
        if not shapes or not all(shape and shape[0] == shapes[0][0] for shape in shapes):
            raise ValueError(f"TensorDataset: the tensors must agree on their first axis, got shapes {shapes}")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Any, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class Subset(Dataset[Any]):
    """The samples of a data set at the given indices."""

    def __init__(self, dataset: Indexable, indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, idx: int) -> Any:
        return self.dataset[self.indices[idx]]

    def __len__(self) -> int:
        return len(self.indices)


class ConcatDataset(Dataset[Any]):
    """The samples of several data sets, one after another."""

    def __init__(self, datasets: Iterable[SizedIndexable]) -> None:
        self.datasets = _indexable("ConcatDataset", datasets)
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, idx: int) -> Any:
        if not -len(self) <= idx < len(self):
            raise IndexError(f"index {idx} is out of range for a ConcatDataset of {len(self)}")
        idx %= len(self)
        part = bisect.bisect_right(self.cumulative_sizes, idx)
        return self.datasets[part][idx - self.cumulative_sizes[part - 1] if part else idx]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ComposeDataset(Dataset[tuple[Any, ...]]):
    """Sample `i` has the fields of sample `i` of each data set."""

    def __init__(self, datasets: Iterable[SizedIndexable]) -> None:
        self.datasets = _indexable("ComposeDataset", datasets)
        if len(set(sizes := list(map(len, self.datasets)))) > 1:
            raise ValueError(f"ComposeDataset: the data sets must have one length, got {sizes}")

    def __getitem__(self, idx: int) -> tuple[Any, ...]:
        return tuple(flatten(dataset[idx] for dataset in self.datasets))

    def __len__(self) -> int:
        return len(self.datasets[0])


class ChainDataset(IterableDataset[Any]):
    """Several streams, one after another."""

    def __init__(self, datasets: Iterable[IterableDataset[Any]]) -> None:
        self.datasets = list(datasets)
        if not self.datasets or not all(isinstance(dataset, IterableDataset) for dataset in self.datasets):
            raise TypeError("ChainDataset: expected one or more IterableDatasets; ConcatDataset joins others")

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self.datasets)


def _indexable(caller: str, datasets: Iterable[SizedIndexable]) -> list[SizedIndexable]:
    parts = list(datasets)
    if not parts or any(isinstance(part, IterableDataset) for part in parts):
        raise TypeError(f"{caller}: expected one or more data sets that are read by index; ChainDataset joins streams")
    return parts


def random_split(dataset: SizedIndexable, lengths: Sequence[float], generator: None = None) -> list[Subset]:
    """Deal a data set at random into parts. `lengths` are counts that add up to its size, or fractions of 1."""
    if generator is not None:
        raise NotImplementedError("random_split: generator is not supported; call opsmith.seed")
    size, counts = len(dataset), [int(length) for length in lengths]
    whole = all(isinstance(length, numbers.Integral) for length in lengths)
    if min(lengths, default=-1) < 0 or not (sum(counts) == size if whole else math.isclose(sum(lengths), 1)):
        raise ValueError(f"random_split: lengths must be counts that sum to {size} or fractions of 1, got {lengths}")
    if not whole:
        counts = [math.floor(size * fraction) for fraction in lengths]
        for index in range(size - sum(counts)):
            counts[index % len(counts)] += 1
    order = host_generator().permutation(size).tolist()
    return [Subset(dataset, order[a:b]) for a, b in itertools.pairwise([0, *itertools.accumulate(counts)])]
