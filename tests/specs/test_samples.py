"""The `samples` key."""

import ast

import pytest

from opsmith.cli import generate

SPEC = """\
- op : f
  args : (Tensor x, Tensor[] ys, Tensor z, int n, float[] weights, DataType dtype, Scalar value, bool flag)
  output : Tensor(out)
  kernel : {func : f}
  optional : z
  samples : %s
"""


def test_samples_reach_the_definitions_as_plain_data(tmp_path):
    sample = "{x: {values: [1, 2], dtype: int64}, ys: [[2], {range: [0, 1.5]}], z: null, weights: [1], value: true}"
    (spec := tmp_path / "ops.yaml").write_text(SPEC % f"[{sample}, {{n: -3, dtype: int8, flag: false}}]")
    assert generate.gen([spec], tmp_path / "out") == 0
    tree = ast.parse((tmp_path / "out/definitions.py").read_text())
    (found,) = (node.value for node in ast.walk(tree) if isinstance(node, ast.keyword) and node.arg == "samples")
    x, ys = {"shape": (2,), "dtype": "int64", "values": (1, 2)}, ({"shape": (2,)}, {"range": (0, 1.5)})
    first = {"x": x, "ys": ys, "z": None, "weights": (1.0,), "value": True}
    assert ast.literal_eval(found) == (first, {"n": -3, "dtype": "int8", "flag": False})


@pytest.mark.parametrize(
    ("samples", "at", "message"),
    [
        ("{x: [2]}", "{x", "must be a list of calls"),
        ("[]", "[]", "is empty"),
        ("[[2]]", "[2]", "must be a mapping from arguments"),
        ("[{weight: [2]}]", "weight", "is not an argument"),
        ("[{x: 3}]", "3", "must be a shape"),
        ("[{x: null}]", "null", "is not optional"),
        ("[{x: [-1, 2]}]", "[-1", "cannot be negative"),
        ("[{x: [2.5]}]", "2.5", "must be an integer"),
        ("[{x: {shap: [2]}}]", "shap", "unknown key 'shap'"),
        ("[{x: {range: [2, 1]}}]", "[2", "must be [low, high]"),
        ("[{x: {dtype: half}}]", "half", "must be one of"),
        ("[{x: {shape: [3], values: [1]}}]", "[1]", "do not fill"),
        ("[{ys: [2, 3]}]", "[2", "a list of shapes"),
        ("[{weights: 1}]", "1", "give a list"),
        ("[{flag: 1}]", "1", "one of true, false"),
    ],
)
def test_a_mistake_is_placed(tmp_path, capsys, samples, at, message):
    (spec := tmp_path / "ops.yaml").write_text(SPEC % samples)
    assert generate.check([spec]) == 1
    finding = capsys.readouterr().err.splitlines()[0]
    assert finding.startswith(f"{spec}:6:{13 + samples.index(at)}: error:")
    assert message in finding
