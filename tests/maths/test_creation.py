"""Constructors: their default dtypes, their options and their errors."""

import math

import numpy as np
import pytest

import opsmith
from opsmith import static, to_tensor
from opsmith.nn import functional as F


def test_arange_takes_its_dtype_from_its_arguments():
    made = [opsmith.arange(2), opsmith.arange(2.0), opsmith.arange(to_tensor(2)), opsmith.arange(0, 2, to_tensor(1.0))]
    assert [x.dtype for x in made] == ["int64", "float32", "int64", "float32"]
    assert all(x.tolist() == [0, 1] for x in made)


def test_ranges_are_exact():
    assert opsmith.arange(2**60, 2**60 + 2).tolist() == [2**60, 2**60 + 1]
    assert opsmith.arange(1, 1.3, 0.1).shape == [3]
    assert opsmith.arange(5, 0).tolist() == []
    assert opsmith.linspace(0, 1, 50, "float64").tolist()[-1] == 1  # 49 * (1 / 49) is less
    assert opsmith.linspace(0, 10, 4, "int32").tolist() == [0, 3, 6, 10]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: opsmith.arange(0, 1, 0), "step of 0"),
        (lambda: opsmith.arange(0, math.inf), "does not lead"),
        (lambda: opsmith.linspace(0, 1, -1), "num cannot be negative"),
        (lambda: opsmith.eye(-1), "num_rows cannot be negative"),
        (lambda: opsmith.tril(opsmith.ones([3])), "at least 2 axes"),
        (lambda: opsmith.add_n([]), "non-empty list"),
        (lambda: opsmith.add_n([opsmith.ones([1]), opsmith.ones([2])]), "one shape"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_one_hot_counts_the_classes_and_checks_the_labels():
    assert F.one_hot(to_tensor([2, 0])).tolist() == [[0, 0, 1], [1, 0, 0]]
    with pytest.raises(IndexError, match="label -1 is out of range for 3 classes"):
        F.one_hot(to_tensor([-1]), 3)


def test_assign_writes_into_its_output_and_passes_the_gradient():
    x, output = to_tensor([1.0, 2.0], stop_gradient=False), opsmith.empty([2])
    assert opsmith.assign(x, output) is output
    assert output.tolist() == [1, 2]
    assert opsmith.grad(output * 3, x)[0].tolist() == [3, 3]


def test_filling_leaves_a_clone_alone():
    x = opsmith.empty_like(to_tensor([0, 0])).fill_(2**60 + 1)
    copy = opsmith.clone(x)
    assert [x.zero_().tolist(), copy.tolist()] == [[0, 0], [2**60 + 1] * 2]


def test_a_program_can_compute_the_sizes():
    opsmith.enable_static()
    try:
        with static.program_guard(program := static.Program(), static.Program()):
            count = static.data("x", [-1], "float32").numel()
            fetches = [opsmith.arange(count), opsmith.eye(count), F.one_hot(opsmith.arange(count), count)]
        for size in (2, 3):
            results = static.Executor().run(program, {"x": np.ones(size, "float32")}, fetches)
            assert results[0].tolist() == list(range(size))
            assert results[1].tolist() == results[2].tolist() == np.eye(size).tolist()
    finally:
        opsmith.disable_static()
