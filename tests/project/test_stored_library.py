"""Code that an earlier release generated goes on working without `gen`."""

import pytest

import opsmith
from opsmith import static
from opsmith.runtime import glue
from tests.samples.library_v1.generated import _C_ops, grouped


def test_format_1_runs_eagerly():
    x = opsmith.to_tensor([1.0, 2.0], stop_gradient=False)
    _C_ops.total([x.cube_v1(2), x], x)[0].sum().backward()
    assert x.grad.tolist() == [7, 25]
    y = opsmith.to_tensor([2.0, 3.0])
    grouped.cube_([(_C_ops.tail(y),)])
    assert _C_ops.old_cube(y).tolist() == [8, 27**3]


def test_format_1_runs_in_a_program():
    with static.program_guard(main := static.Program()):
        x = static.data("x", [-1])
        x.stop_gradient = False
        (grad,) = static.gradients(_C_ops.cube(x, 2), x)
        out = _C_ops.tail(grad)
    assert static.Executor().run(main, {"x": [1.0, 2.0]}, [out])[0].tolist() == [24]


def test_a_newer_format_says_what_to_do():
    with pytest.raises(ImportError, match=r"newer opsmith \(format 2.*opsmith gen"):
        glue.require_format(2, "myops.generated")
