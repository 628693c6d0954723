"""Batches of tensors from a data set."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any, cast

from opsmith.io.collate import as_array, as_tensors, default_collate_fn
from opsmith.io.datasets import Indexable, IterableDataset, Subset, TensorDataset
from opsmith.io.samplers import (
    BatchSampler,
    RandomSampler,
    SequenceSampler,
    check_count,
    host_generator,
    in_batches,
    one_pass,
)
from opsmith.io.workers import Exhausted, Workers
from opsmith.runtime.backend import as_place
from opsmith.runtime.ops.argument_types import PlaceLike
from opsmith.runtime.tensor import Tensor


class DataLoader:
    """Iterates over a data set in batches, which `num_workers` processes make ahead of time and in order.

    With `batch_size=None` samples pass through one by one. With `return_list=False` each batch is a dict from the
    names in `feed_list` to its fields, for `Executor.run`. The buffer and shared memory options concern the copy
    to a device, and the CPU has no such copy.
    """

    def __init__(
        self,
        dataset: Indexable,
        feed_list: Sequence[Tensor] | None = None,
        places: PlaceLike | Sequence[PlaceLike] | None = None,
        return_list: bool = True,
        batch_sampler: Iterable[Sequence[int]] | None = None,
        batch_size: int | None = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[Any], Any] | None = None,
        num_workers: int = 0,
        use_buffer_reader: bool = True,
        reader_buffer_size: int = 2,
        prefetch_factor: int = 2,
        use_shared_memory: bool = True,
        timeout: float = 0,
        worker_init_fn: Callable[[int], Any] | None = None,
        persistent_workers: bool = False,
    ) -> None:
        named = {as_place(x) for x in (places if isinstance(places, (list, tuple)) else [places]) if x is not None}
        if len(named) > 1:
            raise ValueError(f"DataLoader: places must name one device, got {places!r}")
        self._place = next(iter(named), None)
        if not isinstance(feed_list, (list, tuple, type(None))):
            raise TypeError("DataLoader: the second argument is feed_list; pass batch_size by keyword")
        if not (return_list or feed_list):
            raise ValueError("DataLoader: return_list=False needs a feed_list to name the fields")
        if timeout < 0:
            raise ValueError(f"DataLoader: timeout cannot be negative, got {timeout}")
        if batch_size is not None:
            check_count("DataLoader", "batch_size", batch_size, 1)
        elif drop_last:
            raise ValueError("DataLoader: drop_last needs a batch_size")
        self._order: Any = batch_sampler
        if isinstance(dataset, IterableDataset):
            if shuffle or batch_sampler is not None:
                raise ValueError("DataLoader: an IterableDataset has its own order, so no shuffle or batch_sampler")
        elif not hasattr(dataset, "__getitem__"):
            raise TypeError(f"DataLoader: expected a Dataset or a sequence, got {type(dataset).__name__}")
        elif batch_sampler is not None:
            if batch_size not in (1, None) or shuffle or drop_last:
                raise ValueError("DataLoader: batch_sampler replaces batch_size, shuffle and drop_last")
        elif batch_size is None:
            sized = cast(Sized, dataset)
            self._order = RandomSampler(sized) if shuffle else SequenceSampler(sized)
        else:
            self._order = batch_sampler = BatchSampler(cast(Sized, dataset), None, shuffle, batch_size, drop_last)
        self.dataset, self.batch_sampler, self.collate_fn = dataset, batch_sampler, collate_fn
        self.batch_size, self.drop_last = batch_size, drop_last
        self.feed_list, self.return_list = feed_list or (), return_list
        self.num_workers = check_count("DataLoader", "num_workers", num_workers, 0)
        self.prefetch_factor = check_count("DataLoader", "prefetch_factor", prefetch_factor, 1)
        self.timeout, self.worker_init_fn, self.persistent_workers = timeout, worker_init_fn, persistent_workers
        self._idle: Workers | None = None
        self._passes = 0

    def __len__(self) -> int:
        if self._order is None:
            raise TypeError("a DataLoader over an IterableDataset has no len()")
        return len(self._order)

    def __iter__(self) -> Iterator[Any]:
        self._passes += 1
        fetch: Callable[[Any], Any]
        if self._order is None:
            fetch = _FromStream(self.dataset, self.collate_fn, self.batch_size, self.drop_last)
            tasks: Iterable[Any] = itertools.repeat(self._passes)
        else:
            fetch = _ByIndex(self.dataset, self.collate_fn, batched=self.batch_sampler is not None)
            tasks = one_pass(self._order)
        # Drawn with no workers too, so that their number changes nothing that is drawn later.
        seeds = host_generator().integers(2**32, size=self.num_workers).tolist()
        batches = self._in_workers(fetch, tasks, seeds) if seeds else _in_this_process(fetch, tasks)
        return (self._present(batch) for batch in batches)

    __call__ = __iter__

    def _in_workers(self, fetch: Callable[[Any], Any], tasks: Iterable[Any], seeds: list[int]) -> Iterator[Any]:
        workers = self._idle or Workers(seeds, self.dataset, fetch, self.worker_init_fn)
        self._idle = None
        try:
            yield from workers.map(tasks, self.prefetch_factor, self.timeout)
            if self.persistent_workers:  # only after a whole pass are the pipes sure to be empty
                self._idle = workers
        finally:
            if self._idle is not workers:
                workers.close()

    def _present(self, batch: Any) -> Any:
        batch = as_tensors(batch, self._place)
        if self.return_list:
            return batch
        fields = batch if isinstance(batch, list) else [batch]
        if len(fields) != len(self.feed_list):
            raise ValueError(f"DataLoader: feed_list has {len(self.feed_list)} entries for {len(fields)} fields")
        return {variable.name: field for variable, field in zip(self.feed_list, fields, strict=True)}


def _in_this_process(fetch: Callable[[Any], Any], tasks: Iterable[Any]) -> Iterator[Any]:
    try:
        for task in tasks:
            yield fetch(task)
    except Exhausted:
        return


class _ByIndex:
    """Makes the batch for a list of indices, or the sample for one."""

    def __init__(self, dataset: Any, collate: Callable[[Any], Any] | None, batched: bool) -> None:
        self.dataset, self.collate, self.batched = dataset, collate, batched

    def __call__(self, indices: Any) -> Any:
        dataset = self.dataset
        if not self.batched:
            return self.collate(dataset[indices]) if self.collate else dataset[indices]
        while type(dataset) is Subset:
            indices = [dataset.indices[index] for index in indices]
            dataset = dataset.dataset
        if type(dataset) is TensorDataset and self.collate is None:  # whole columns at once
            return [_rows(column, list(indices)) for column in dataset.tensors]
        return (self.collate or default_collate_fn)([dataset[index] for index in indices])


def _rows(column: Any, indices: list[int]) -> Any:
    if isinstance(column, Tensor) and column._layout.backend != "cpu":  # they are picked where they lie
        return column.detach()[indices]
    return as_array(column)[indices]


class _FromStream:
    """Makes the next batch of a stream, which starts again when the number of the pass changes."""

    def __init__(self, dataset: Any, collate: Callable[[Any], Any] | None, size: int | None, drop_last: bool) -> None:
        self.dataset, self.size, self.drop_last = dataset, size, drop_last
        self.collate = collate or (default_collate_fn if size else None)
        self.current: int | None = None

    def __call__(self, number: int) -> Any:
        if number != self.current:
            self.current = number
            self.items = in_batches(self.dataset, self.size, self.drop_last) if self.size else one_pass(self.dataset)
        for item in self.items:
            return self.collate(item) if self.collate else item
        raise Exhausted
