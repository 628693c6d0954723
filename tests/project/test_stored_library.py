"""Code that an earlier release generated goes on working without `gen`, and tensors that it pickled load."""

import pickle
from pathlib import Path

import pytest

import opsmith
from opsmith import static
from opsmith.runtime import glue
from opsmith.runtime.ops.library import Function, libraries
from tests.samples.library_v1.generated import _C_ops, grouped
from tests.samples.library_v1_built_in.generated import _C_ops as naming_built_ins

SAMPLES = Path(__file__).parents[1] / "samples"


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


def test_format_1_finds_built_in_infer_meta_functions_wherever_they_are():
    x = opsmith.to_tensor([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
    assert naming_built_ins.flipped(x).tolist() == [[4, 5, 6], [1, 2, 3]]
    assert naming_built_ins.count_along(x, [1], True).tolist() == [[3], [3]]


def test_every_infer_meta_function_that_format_1_could_name_is_still_there():
    library = libraries["tests.samples.library_v1_built_in.generated"]
    for name in (SAMPLES / "infer_meta_names_v1.txt").read_text().split():
        assert library.load(Function("opsmith.kernels.elsewhere", name), "an op", "infer_meta").__name__ == name


def test_pickled_tensors_load():
    stored = pickle.loads((SAMPLES / "tensors_v1.pickle").read_bytes())
    tensor, weight = stored["tensor"], stored["weight"]
    assert (tensor.tolist(), tensor.dtype, tensor.stop_gradient) == ([[1, 2], [3, 4]], opsmith.bfloat16, True)
    assert (weight.tolist(), weight.name, weight.trainable) == ([3, 3], "w", True)
    assert weight.optimize_attr == {"learning_rate": 0.5}
    assert isinstance(weight.regularizer, opsmith.regularizer.L2Decay)
    assert stored["dtype"] is opsmith.int16 and stored["place"].is_cpu_place()


def test_a_newer_format_says_what_to_do():
    with pytest.raises(ImportError, match=r"newer opsmith \(format 2.*opsmith gen"):
        glue.require_format(2, "myops.generated")
