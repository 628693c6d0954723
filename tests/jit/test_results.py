"""What a traced function makes is new at each call, and what it finds outside stays itself."""

import collections
import dataclasses
import enum
import functools
import types

import numpy as np
import pytest

from opsmith import to_tensor
from opsmith.jit import to_static


@dataclasses.dataclass
class Output:
    value: object
    notes: list = dataclasses.field(default_factory=list)


class Level(enum.Enum):
    LOW = 1


def recursive(x):
    def power(n):
        return x * power(n - 1) if n else 1

    return power


def counter(x):
    total = x

    def add(by=x):
        nonlocal total
        total = total + by
        return total

    return add


@pytest.mark.parametrize(
    ("function", "use"),
    [
        (lambda x: np.zeros(2), lambda array: np.add(array, 1, out=array).tolist()),
        (lambda x: {1}, lambda items: items.pop()),
        (lambda x: bytearray(b"a"), lambda items: items.pop()),
        (lambda x: collections.deque([x * 2], 2), lambda items: (items.maxlen, items.pop().item())),
        (lambda x: collections.defaultdict(list, a=x * 2), lambda items: (items["b"], items.pop("a").item())),
        (lambda x: zip("ab", [x, -x], strict=True), lambda pairs: [(key, y.item()) for key, y in pairs]),
        (lambda x: map(lambda y: y * x, [1, 2]), lambda items: [y.item() for y in items]),  # noqa: C417
        (lambda x: {"a": x * 2}.values(), lambda items: [y.item() for y in items]),
        (lambda x: Output(x * 2), lambda out: (out.value.item(), out.notes.append(1), len(out.notes))),
        (lambda x: types.SimpleNamespace(n=int(x)), lambda out: vars(out).pop("n")),
        (lambda x: functools.partial(max, x * 2), lambda larger: larger(to_tensor(3.0)).item()),
        (lambda x: (x * k for k in range(2)), lambda items: [y.item() for y in items]),
        (recursive, lambda power: power(2).item()),
        (counter, lambda add: (add().item(), add().item())),
        (lambda x: [[x]] * 2, lambda rows: rows[0] is rows[1]),
        (lambda x: Level(1), lambda level: level is Level.LOW),
    ],
)
def test_each_call_gets_its_own(function, use):
    traced, inputs = to_static(function), [to_tensor(1.0), to_tensor(2.0), to_tensor(3.0)]
    results = list(map(traced, inputs))
    assert list(map(use, results)) == [use(function(x)) for x in inputs]


def test_outer_objects_come_back_as_themselves():
    rows, table, gain = [1], np.zeros(2), 2
    get = to_static(lambda: (rows, table, table[1:], lambda: gain))
    get()
    found, gain = get(), 3
    assert found[0] is rows and found[1] is table and found[2].base is table and found[3]() == 3


def test_what_is_stored_outside_is_new_at_each_call():
    box = types.SimpleNamespace()

    @to_static
    def keep(x):
        box.output, box.counts = Output(x * 2), np.zeros(1)
        return box.output

    for value in (1.0, 2.0):
        assert keep(to_tensor(value)) is box.output
        assert (box.output.value.item(), box.counts.tolist()) == (2 * value, [0])
        box.counts += 1
