"""Two libraries and the built-in one all have a `relu`, and each keeps its own."""

import importlib
import sys

import pytest

import opsmith
from opsmith import jit, static
from opsmith.cli import generate
from opsmith.runtime.ops.library import libraries

OPS = """
- op : relu
  args : (Tensor x)
  output : Tensor(out)
  kernel : {func : relu}
  inplace : (x -> out)
  backward : auto
  amp : %s
- op : doubled
  args : (Tensor x)
  output : Tensor(out)
  invoke : add(x, x)
"""
KERNELS = "from opsmith.runtime import elementwise\n@elementwise\ndef relu(x):\n    return x if x > 0 else %s * x\n"
X, VALUES, GRADIENT = [-4.0, 1.0], [[-2, 1], [-1, 1], [0, 1], [-8, 2]], [2.75, 5]


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    root, names = tmp_path_factory.mktemp("twins"), {"twin_a": ("white", 0.5), "twin_b": ("black", 0.25)}
    for name, (amp, slope) in names.items():
        (root / name).mkdir()
        (root / name / "ops.yaml").write_text(OPS % amp)
        (root / name / "kernels.py").write_text(KERNELS % slope)
        assert generate.gen([root / name]) == 0
    sys.path.insert(0, str(root))
    yield [importlib.import_module(f"{name}.generated._C_ops") for name in names]
    sys.path.remove(str(root))
    for name in names:
        del libraries[f"{name}.generated"]


@pytest.fixture
def every(twins):
    a, b = twins
    return lambda x: [a.relu(x), b.relu(x), opsmith._C_ops.relu(x), a.doubled(x)]


def test_eagerly(every, twins):
    x = opsmith.to_tensor(X, stop_gradient=False)
    results = every(x)
    sum(results).sum().backward()
    assert ([y.tolist() for y in results], x.grad.tolist()) == (VALUES, GRADIENT)
    assert [twin.relu_(opsmith.to_tensor(X)).tolist() for twin in twins] == VALUES[:2]


def test_each_has_its_own_amp_class(every):
    with opsmith.amp.auto_cast(dtype="bfloat16"):
        assert [y.dtype.name for y in every(opsmith.to_tensor(X))[:3]] == ["bfloat16", "float32", "float32"]


def test_in_one_program_and_through_its_text(every):
    with static.program_guard(main := static.Program()):
        x = static.data("x", [-1])
        x.stop_gradient = False
        results = every(x)
        results += static.gradients(sum(results), x)
    names = [f"result_{index}" for index in range(len(results))]
    for value, name in zip(results, names, strict=True):
        value.name = name
    text = str(main)
    assert all(f"pd_op.relu{library}(" in text for library in ("", "@twin_a.generated", "@twin_b.generated"))
    parsed = static.Program.parse(text)
    assert str(parsed) == text
    for program in (main, parsed):
        assert [y.tolist() for y in static.Executor().run(program, {"x": X}, names)] == [*VALUES, GRADIENT]


def test_through_a_saved_model(every, tmp_path):
    jit.save(jit.to_static(every), str(tmp_path / "model"), input_spec=[static.InputSpec([-1], "float32")])
    assert [y.tolist() for y in jit.load(str(tmp_path / "model"))(opsmith.to_tensor(X))] == VALUES
