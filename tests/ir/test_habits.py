"""Everyday ways to build and run a program."""

import numpy as np
import pytest

import opsmith
from opsmith import static


def test_an_eager_tensor_as_an_attribute_is_read_at_each_run():
    factor, sizes = opsmith.to_tensor(2.0), opsmith.to_tensor([1, 2])
    with static.program_guard(main := static.Program()):
        y = static.data("x", [2]).scale(factor).reshape(sizes)
    executor, feed = static.Executor(), {"x": [1.0, 2.0]}
    assert executor.run(main, feed, [y])[0].tolist() == [[2, 4]]
    factor.set_value(np.float32(3))
    sizes.set_value(np.array([2, 1]))
    assert executor.run(main, feed, [y])[0].tolist() == [[3], [6]]


def test_a_clone_knows_a_name_that_was_first_asked_for_later(main):
    y = static.data("x", []) * 2
    assert static.Executor().run(main.clone(for_test=True), {"x": 2.0}, [y.name]) == [4]


def test_a_created_parameter_can_be_set_in_its_scope(main):
    weight, executor = static.create_parameter([2], "float32"), static.Executor()
    executor.run(static.default_startup_program())
    static.global_scope().find_var(weight.name).get_tensor().set_value(np.array([1, 2], "float32"))
    assert executor.run(fetch_list=[weight * 2])[0].tolist() == [2, 4]


def test_a_float_from_a_branch_has_64_bits_if_that_is_the_default(main):
    opsmith.set_default_dtype("float64")
    try:
        y = static.nn.cond(static.data("x", [], "bool"), lambda: 0.1, lambda: 0.2)
    finally:
        opsmith.set_default_dtype("float32")
    assert static.Executor().run(main, {"x": True}, [y])[0].item() == 0.1


def test_options_that_cannot_be_honoured_are_refused():
    with pytest.raises(NotImplementedError, match="return_names"):
        static.nn.cond(True, return_names=["y"])
    with pytest.raises(ValueError, match="no device 'tpu'"):
        opsmith.disable_static("tpu")
