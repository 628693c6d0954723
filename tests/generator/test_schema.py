import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from opsmith.codegen.schema import schema
from opsmith.digests import spec_names

ROOT = Path(__file__).resolve().parents[2]
OP = {"op": "f", "args": "(Tensor x)", "output": "Tensor", "kernel": {"func": "f"}}


def problems(entries):
    return [error.message for error in jsonschema.Draft7Validator(schema()).iter_errors(entries)]


def read(path):
    return yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def test_the_shipped_file_is_what_the_command_prints(opsmith):
    status, out, _ = opsmith("schema")
    jsonschema.Draft7Validator.check_schema(json.loads(out))
    assert (status, out) == (0, (ROOT / "opsmith/spec.schema.json").read_text()), "run `make gen`"


@pytest.mark.parametrize("name", spec_names(ROOT))
def test_the_built_in_specs_are_valid(name):
    assert problems(read(ROOT / name)) == []


def test_other_peoples_specs_are_valid(shared):
    paddle = [path for path in (shared / "paddle-specs").glob("*.yaml") if path.name != "op_version.yaml"]
    paths = [*paddle, *(shared / "example-library").rglob("*.yaml")]
    assert {path: found for path in paths if (found := problems(read(path)))} == {}


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        (OP | {"kernal": {}}, "'kernal' was unexpected"),
        (OP | {"kernel": {"func": "f", "params": []}}, "'params' was unexpected"),
        (OP | {"kernel": {}}, "'func' is a required"),
        (OP | {"kernel": "f"}, "not of type 'object'"),
        (OP | {"kernel": {"func": "f", "param": "x"}}, "not of type 'array'"),
        (OP | {"amp": "grey"}, "is not one of ['white'"),
        (OP | {"samples": [{"x": [2, 3]}, {"x": {"shap": [2]}}]}, "'shap' was unexpected"),
        ({"op": "f", "args": "()"}, "'output' is a required"),
        ({"backward_op": "f_grad", "args": "()", "output": None}, "'forward' is a required"),
        ({"op": "f", "input": {"x": "X"}}, "not valid under any"),
    ],
)
def test_a_mistake_is_one_problem(entry, problem):
    (found,) = problems([entry])
    assert problem in found
