"""The orders in which a data set is read."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, TypeVar

import numpy as np

from opsmith.kernels.random.distributions import read_state, write_state
from opsmith.runtime.core.mpi import world
from opsmith.runtime.ops.argument_types import TensorData

T = TypeVar("T")


def host_generator() -> np.random.Generator:
    """A NumPy generator seeded by one draw from the CPU's, so that it follows `opsmith.seed` and waits for no GPU."""
    state = read_state("cpu")
    generator = np.random.default_rng(state.view(np.uint64))
    state[1] += 1
    write_state("cpu", state)
    return generator


def check_count(caller: str, name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{caller}: {name} must be an int, got {type(value).__name__}")
    if value < least:
        raise ValueError(f"{caller}: {name} must be at least {least}, got {value}")
    return int(value)


def one_pass(items: Iterable[T]) -> Iterator[T]:
    """An iterator that stays ended. The user's own may rewind when it has stopped, or whenever `iter()` is called."""
    return (item for item in items)


def in_batches(items: Iterable[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    remaining = one_pass(items)
    while (batch := list(itertools.islice(remaining, size))) and (len(batch) == size or not drop_last):
        yield batch


class Sampler:
    """An order of indices. Subclasses define `__iter__`, and `__len__` if they can."""

    def __init__(self, data_source: Sized | None = None) -> None:
        self.data_source: Any = data_source  # each subclass knows whether it has one

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequenceSampler(Sampler):
    """Every index, from first to last."""

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler):
    """Indices in a new random order on each pass. If `generator` is given, they are the items that it yields."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Iterable[int] | None = None,
    ) -> None:
        super().__init__(data_source)
        if num_samples is not None:
            check_count("RandomSampler", "num_samples", num_samples, 1)
            if num_samples > len(data_source) and not (replacement and len(data_source)):
                raise ValueError(f"RandomSampler: cannot draw {num_samples} samples from {len(data_source)}")
        self.replacement, self._num_samples, self.generator = replacement, num_samples, generator

    @property
    def num_samples(self) -> int:
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        if self.generator is not None:
            return itertools.islice(self.generator, len(self))
        order: list[int] = host_generator().choice(len(self.data_source), len(self), self.replacement).tolist()
        return iter(order)

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler):
    """These indices, in a new random order on each pass."""

    def __init__(self, indices: Sequence[int]) -> None:
        super().__init__()
        if not len(indices):
            raise ValueError("SubsetRandomSampler: indices cannot be empty")
        self.indices = indices

    def __iter__(self) -> Iterator[int]:
        return iter([self.indices[at] for at in host_generator().permutation(len(self)).tolist()])

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler):
    """`num_samples` indices, each drawn in proportion to its weight. A matrix gives that many for each row."""

    def __init__(self, weights: TensorData, num_samples: int, replacement: bool = True) -> None:
        super().__init__()
        self.weights, self.replacement = weights, replacement
        self.num_samples = check_count("WeightedRandomSampler", "num_samples", num_samples, 1)

    def __iter__(self) -> Iterator[int]:
        rows, least = np.atleast_2d(np.asarray(self.weights, float)), 1 if self.replacement else self.num_samples
        if rows.ndim > 2 or not np.all(np.isfinite(rows) & (rows >= 0)):
            raise ValueError("WeightedRandomSampler: weights must be a vector or a matrix, finite and not negative")
        if np.any(np.count_nonzero(rows, axis=1) < least):
            raise ValueError(f"WeightedRandomSampler: at least {least} of the weights must be positive")
        generator = host_generator()
        draws = [generator.choice(len(row), self.num_samples, self.replacement, row / row.sum()) for row in rows]
        return (int(index) for row in draws for index in row)

    def __len__(self) -> int:
        return self.num_samples * len(np.atleast_2d(np.asarray(self.weights)))


class BatchSampler(Sampler):
    """Lists of `batch_size` indices, over a data set or in a sampler's order."""

    def __init__(
        self,
        dataset: Sized | None = None,
        sampler: Iterable[int] | None = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        super().__init__(dataset)
        if (dataset is None) == (sampler is None):
            raise ValueError("BatchSampler: give either dataset or sampler")
        if dataset is not None:
            if not hasattr(dataset, "__len__"):
                raise TypeError(f"BatchSampler: the data set must have a length, and {type(dataset).__name__} has none")
            sampler = RandomSampler(dataset) if shuffle else SequenceSampler(dataset)
        elif shuffle:
            raise ValueError("BatchSampler: a sampler decides the order, so shuffle must be False")
        self.sampler: Any = sampler  # it needs a length only for `len()`
        self.shuffle, self.drop_last = shuffle, drop_last
        self.batch_size = check_count("BatchSampler", "batch_size", batch_size, 1)

    def __iter__(self) -> Iterator[list[int]]:
        return in_batches(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return (len(self.sampler) + (0 if self.drop_last else self.batch_size - 1)) // self.batch_size


class DistributedBatchSampler(BatchSampler):
    """One rank's batches. Those of all ranks at a step, joined, are the next run of indices in one shared order.

    The first samples are repeated so that every rank gets as many. With `shuffle`, the order follows from the epoch
    alone, which goes up by one at each pass.
    """

    def __init__(
        self,
        dataset: Sized,
        batch_size: int,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = False,
        drop_last: bool = False,
    ) -> None:
        caller = "DistributedBatchSampler"
        if not hasattr(dataset, "__len__"):
            raise TypeError(f"{caller}: the data set must have a length, and {type(dataset).__name__} has none")
        super().__init__(dataset, None, False, check_count(caller, "batch_size", batch_size, 1), drop_last)
        self.dataset, self.shuffle, self.epoch = dataset, shuffle, 0
        self.nranks = world.size if num_replicas is None else check_count(caller, "num_replicas", num_replicas, 1)
        self.local_rank = world.rank if rank is None else check_count(caller, "rank", rank, 0)
        if self.local_rank >= self.nranks:
            raise ValueError(f"{caller}: rank must be below num_replicas, {self.nranks}, got {self.local_rank}")

    @property
    def num_samples(self) -> int:
        return -(-len(self.dataset) // self.nranks)

    @property
    def total_size(self) -> int:
        return self.num_samples * self.nranks

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of the next pass."""
        self.epoch = check_count("set_epoch", "epoch", epoch, 0)

    def __iter__(self) -> Iterator[list[int]]:
        order = np.resize(np.arange(len(self.dataset)), self.total_size)
        if self.shuffle:
            np.random.RandomState(self.epoch).shuffle(order)
            self.epoch += 1
        joined = self.batch_size * self.nranks
        for step in range(len(self)):
            yield order[step * joined : (step + 1) * joined].reshape(self.nranks, -1)[self.local_rank].tolist()

    def __len__(self) -> int:
        return (self.num_samples + (0 if self.drop_last else self.batch_size - 1)) // self.batch_size
