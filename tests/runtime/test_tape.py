"""A replay gives what the code would have given, or else nothing."""

import functools
import itertools
import math

import numpy as np
import pytest

from opsmith.runtime.core.replay import grafted
from opsmith.runtime.core.tape import Tape, Untraceable, traceable
from opsmith.runtime.dtypes import float32
from opsmith.runtime.plans.buffer import Buffer, Slot

PAIRS = list(itertools.product(range(-2, 9), repeat=2))


def learn(function, inputs):
    """Returns how many tapes it took."""
    tree, tapes = None, 0
    for given in inputs:
        if tree is None or tree.replay(given) is None:
            tape = Tape(given)
            tree, tapes = grafted(tree, tape, [function(*tape.inputs)]), tapes + 1
        assert repr(tree.replay(given)) == repr([function(*given)])
    return tapes


@pytest.mark.parametrize(
    ("function", "tapes"),
    [
        (lambda a, b: (a + b, 3 - a, a * b * 1, -a // 4, 100 // (b + 3), a % 3, divmod(b, 2), a & -4, 1 << abs(b)), 1),
        (lambda a, b: [a / 2, math.ceil(a / 3), math.prod([a, b]), a.bit_length(), a + 0.0, a + 0, a * -0.0], 1),
        (lambda a, b: (isinstance(a, int), isinstance(a / 1, float), a is None, "x" in (a, b)), 1),
        (lambda a, b: (traceable(math.sqrt)(a + 2), traceable(abs)(-1)), 1),
        (lambda a, b: min(a, b), 2),
        (lambda a, b: a or b, 2),
        (lambda a, b: (a + b, 1 - a) if a == 1 else a * b, 2),
        (lambda a, b: sorted([a, 3]), 2),
        (lambda a, b: (list(range(a)), a + b, b - a), 11),
        (lambda a, b: (math.sqrt(a + 2), int(a), b), 11),
        (lambda a, b: np.array([a, 1]).tolist(), 11),
    ],
)
def test_each_way_through_the_code_takes_one_tape(function, tapes):
    assert learn(function, PAIRS) == tapes


@pytest.mark.parametrize(
    "function",
    [hash, str, "{:d}".format, functools.cache(abs), lambda a: a in {1, 2}, lambda a: np.int64(2) * a, lambda a: 2**a],
)
def test_what_a_tape_cannot_follow_stops_it(function):
    with pytest.raises(Untraceable):
        function(*Tape([3]).inputs)


def test_code_that_reads_more_than_its_inputs_gains_no_second_way():
    tree = None
    for given, limit in (1, 5), (9, 6):
        tape = Tape([given])
        tree = grafted(tree, tape, [tape.inputs[0] < limit])
    assert tree.replay([2]) == [True]
    assert tree.replay([5]) is None


@pytest.mark.parametrize("step", [None, 1, 2, -1, -3])
def test_slices_of_a_traced_size_are_those_of_a_range(step):
    def cut(item, size):
        part = Buffer(Slot(), (size,), float32, (1,))[item]
        return part.offset // 4, part.shape[0], part.strides[0]

    for bounds in itertools.product([None, -7, -2, 0, np.int64(1), 7], repeat=2):
        item = slice(*bounds, step)
        assert learn(functools.partial(cut, item), [[size] for size in range(20)]) < 9
        for size in range(10):
            start, count, stride = cut(item, size)
            assert [start + i * stride for i in range(count)] == list(range(size)[item])
