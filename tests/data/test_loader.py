import itertools
import multiprocessing
import os
import time

import numpy as np
import pytest

import opsmith
from opsmith import io, static

# Python 3.12 warns of any fork in a process with threads; the thread pool is made to survive one.
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
in_and_out_of_process = pytest.mark.parametrize("workers", [0, 2])


class Computed(io.Dataset):
    def __init__(self, size, function):
        self.size, self.function = size, function

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.function(index)


class Stream(io.IterableDataset):
    def __iter__(self):
        info = io.get_worker_info()
        return iter(range(7) if info is None else range(info.id, 7, info.num_workers))


def values(loader):
    return [batch.tolist() for batch in loader]


@in_and_out_of_process
def test_batches_come_in_order(workers):
    data = Computed(5, lambda index: time.sleep(0.02 * (index == 0)) or index)
    for options, expected in [
        ({"batch_size": 2}, [[0, 1], [2, 3], [4]]),
        ({"batch_size": 2, "drop_last": True}, [[0, 1], [2, 3]]),
        ({"batch_sampler": [[4, 0], [2]]}, [[4, 0], [2]]),
        ({"batch_size": 3, "collate_fn": lambda samples: opsmith.to_tensor(sum(samples))}, [3, 7]),
        ({"batch_size": None, "collate_fn": np.array}, [0, 1, 2, 3, 4]),
    ]:
        loader = io.DataLoader(data, num_workers=workers, **options)
        assert values(loader) == expected and len(loader) == len(expected)


def test_nested_samples_are_stacked_by_field():
    data = Computed(2, lambda i: (np.full(3, i, "float32"), {"name": "ab"[i], "pair": [i, opsmith.to_tensor([0.5])]}))
    ((image, extra),) = io.DataLoader(data, batch_size=2)
    assert image.dtype == "float32" and image.tolist() == [[0] * 3, [1] * 3] and extra["name"] == ["a", "b"]
    assert values(extra["pair"]) == [[0, 1], [[0.5], [0.5]]]


def test_shuffling_follows_the_seed_whatever_the_workers():
    def two_passes(workers):
        opsmith.seed(3)
        loader = io.DataLoader(range(20), batch_size=20, shuffle=True, num_workers=workers)
        return values(loader) + values(loader)

    first, second = two_passes(0)
    assert sorted(first) == sorted(second) == list(range(20)) and first != second
    assert two_passes(2) == [first, second]


def test_splits_of_a_tensor_dataset():
    data = io.TensorDataset([opsmith.to_tensor(np.arange(20).reshape(10, 2)), np.arange(10)])
    parts = io.random_split(data, [0.75, 0.25])
    assert list(map(len, parts)) == [8, 2] and sorted(parts[0].indices + parts[1].indices) == list(range(10))
    for collate in (None, io.default_collate_fn):
        ((rows, labels),) = io.DataLoader(parts[1], batch_size=2, collate_fn=collate)
        assert labels.tolist() == parts[1].indices and rows.tolist() == [[2 * i, 2 * i + 1] for i in labels.tolist()]
    drawn = list(io.RandomSampler(data, replacement=True, num_samples=200))
    assert len(drawn) == 200 and set(drawn) == set(range(10))


def test_batches_feed_a_program():
    program = static.Program()
    with static.program_guard(program, static.Program()):
        x = static.data("x", [-1], "int64")
        doubled, loader = x + x, io.DataLoader(range(3), [x], return_list=False, batch_size=3, shuffle=True)
        (feed,) = loader
    assert sorted(static.Executor().run(program, feed, [doubled])[0]) == [0, 2, 4]


def test_a_stream_is_split_by_its_workers_and_restarts():
    assert values(io.DataLoader(Stream(), batch_size=3, drop_last=True)) == [[0, 1, 2], [3, 4, 5]]
    loader = io.DataLoader(Stream(), batch_size=3, num_workers=2, persistent_workers=True)
    assert values(loader) == values(loader) == [[0, 2, 4], [1, 3, 5], [6]]


def test_workers_are_initialised_and_draw_different_numbers():
    ids = []
    data = Computed(2, lambda _: np.array([*ids, np.random.rand(), opsmith.rand([]).item()]))
    first, second = io.DataLoader(data, batch_size=None, num_workers=2, worker_init_fn=ids.append)
    assert (first.tolist()[0], second.tolist()[0]) == (0, 1) and (first.numpy() != second.numpy()).all()


def test_large_tasks_and_batches_do_not_deadlock():
    loader = io.DataLoader(range(600_000), batch_size=200_000, collate_fn=np.array, num_workers=1, timeout=30)
    assert [batch.item(0) for batch in loader] == [0, 200_000, 400_000]


class Awkward(Exception):
    def __init__(self, a, b):
        super().__init__(a + b)


def fail(error):
    raise error


@pytest.mark.parametrize(
    ("function", "timeout", "error", "message"),
    [
        (lambda index: {}[index], 0, KeyError, "worker 0"),
        (lambda index: fail(Awkward("un", "picklable")), 0, RuntimeError, "unpicklable"),
        (lambda index: os._exit(3), 0, RuntimeError, "worker 0 died with exit code 3"),
        (lambda index: time.sleep(60), 0.1, TimeoutError, "0.1 seconds"),
    ],
)
def test_a_failing_worker_is_reported_and_all_are_stopped(function, timeout, error, message):
    before = set(multiprocessing.active_children())
    with pytest.raises(error, match=message):
        list(io.DataLoader(Computed(8, function), num_workers=2, timeout=timeout))
    assert set(multiprocessing.active_children()) <= before


def test_leaving_a_loop_early_stops_the_workers():
    before, loader = set(multiprocessing.active_children()), io.DataLoader(range(99), num_workers=2)
    for _ in loader:
        break
    assert set(multiprocessing.active_children()) <= before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: io.DataLoader([1], 32), "by keyword"),
        (lambda: io.DataLoader([1], batch_size=0), "batch_size must be at least 1"),
        (lambda: io.DataLoader([1], batch_sampler=[[0]], shuffle=True), "batch_sampler replaces"),
        (lambda: io.DataLoader(Stream(), shuffle=True), "its own order"),
        (lambda: list(io.DataLoader([np.ones(1), np.ones(2)], batch_size=2)), r"shapes \[\[1\], \[2\]\]"),
        (lambda: list(io.DataLoader([None])), "NoneType"),
        (lambda: io.TensorDataset([np.ones(2), np.ones(3)]), "first axis"),
        (lambda: io.random_split(range(5), [2, 2]), "sum to 5"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


class Rewinding(io.IterableDataset):
    """Its own iterator, which starts again when it has stopped, and whenever it is asked for an iterator."""

    def __init__(self, items):
        self.items, self.position = items, 0

    def __iter__(self):
        self.position = 0
        return self

    def __next__(self):
        self.position = (self.position + 1) % (len(self.items) + 1)
        if not self.position:
            raise StopIteration
        return self.items[self.position - 1]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_pass_ends_when_its_stream_or_sampler_does(workers):
    numbers = Rewinding([1, 2, 3])
    for data, options, expected in [
        (numbers, {"batch_size": 2}, [[1, 2], [3]]),
        (numbers, {"batch_size": 2, "drop_last": True}, [[1, 2]]),
        (numbers, {"batch_size": None, "collate_fn": np.array}, [1, 2, 3]),
        (range(9), {"batch_sampler": io.BatchSampler(sampler=numbers, batch_size=2)}, [[1, 2], [3]]),
        (range(9), {"batch_sampler": Rewinding([[1, 2], [3]])}, [[1, 2], [3]]),
    ]:
        loader = io.DataLoader(data, num_workers=workers, persistent_workers=True, **options)
        assert values(itertools.islice(loader, 9)) == values(itertools.islice(loader, 9)) == expected


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_draw_anew_in_each_pass_and_follow_the_seed(persistent):
    def two_passes():
        opsmith.seed(5)
        data = Computed(2, lambda _: opsmith.rand([], "float64"))
        loader = io.DataLoader(data, batch_size=None, num_workers=2, persistent_workers=persistent)
        return values(loader) + values(loader)

    drawn = two_passes()
    assert len(set(drawn)) == 4 and two_passes() == drawn
