"""Names and text that generated code could trip over."""

import ast
import inspect
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opsmith.codegen.views.text import WIDTH, docstring, string
from opsmith.codegen.wrapping import wrap

PROJECT = Path(__file__).resolve().parents[2] / "pyproject.toml"
TEXTS = st.lists(st.sampled_from([*'"""\\ \n\r\t\x00{}%#(),\u2028\ud800é\U0001f600', "word" * 9])).map("".join)
DOC = 'Says """hi""" to C:\\new {{ 1 + 1 }} {% raw %} \x1b[0m \u202e 宽 \u03b1 _ir.x "'
LONG = "a_name_that_goes_on_and_on_for_much_longer_than_it_should"
MANY = [f"quite_a_long_name_{i}" for i in range(9)]
HIDING = ["float", "tuple", "list", "repr", "str", "TypeError", "classmethod", "staticmethod", "annotations"]


def entry(name, args, output="Tensor", **keys):
    return {"op": name, "args": f"({args})", "output": output, "kernel": {"func": "k"}, **keys}


ENTRIES = [
    *(entry(name, 'Tensor x, float by = 1, str how = "_eager.x"', method=name) for name in HIDING),
    entry("says", "Tensor l, Tensor self, Tensor in, Scalar is = 0", doc=DOC, inplace="(l -> out)"),
    entry("a_b", "Tensor x", backward="a_b_grad"),
    entry(
        "aB",
        "Tensor ABGradNode",
        "Tensor(first), Tensor(kept)",
        intermediate="kept",
        traits="ForwardOnlyTrait",
    ),
    entry("ABOp", "", ""),
    entry("x10", "DataType dtype, Place place", "Tensor[]"),
    entry("x9", "Tensor[] xs, Scalar[] values = {1, 2.5}", "", optional="xs"),
    entry(LONG, ", ".join(f"Tensor {n}" for n in MANY), ", ".join(f"Tensor({n}_out)" for n in MANY)),
    {
        "backward_op": "a_b_grad",
        "forward": "a_b (Tensor x) -> Tensor(out)",
        "args": "(Tensor out_grad)",
        "output": "Tensor(x_grad), Tensor(other)",
        "kernel": {"func": "k"},
    },
]


@pytest.fixture
def packages(opsmith, library, tmp_path):
    (tmp_path / "specs.yaml").write_text(json.dumps(ENTRIES))
    status, _, errors = opsmith("gen", "specs.yaml", "--out", "awkward")
    assert status == 0, errors
    assert opsmith("gen", library(""))[0] == 0
    return tmp_path / "awkward", tmp_path / "lib" / "generated"


def test_they_import_with_their_text_intact(packages, python):
    script = "import lib.generated.grouped, awkward.eager, json; print(json.dumps(awkward._C_ops.says.__doc__))"
    result = python("-c", script)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout).startswith(f"{DOC}\n")


def test_they_pass_ruff(packages, python):
    pytest.importorskip("ruff")
    result = python("-m", "ruff", "check", "--no-cache", "--config", PROJECT, *packages)
    assert result.returncode == 0, result.stdout


def test_they_pass_mypy(packages, python):
    pytest.importorskip("mypy")
    options = ["--config-file", PROJECT, "--follow-imports=silent"]
    result = python("-m", "mypy", *options, *packages, MYPYPATH=str(PROJECT.parent))
    assert result.returncode == 0, result.stdout


def test_long_lines_are_wrapped(packages):
    lines = (packages[0] / "eager.py").read_text().splitlines()
    assert [line for line in lines if len(line) > WIDTH] == []


def test_the_bytes_do_not_depend_on_hashing_or_the_locale(packages, python):
    for seed in "12":
        env = {"PYTHONHASHSEED": seed, "LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
        result = python("-m", "opsmith", "gen", "specs.yaml", "--out", "awkward", "--check", **env)
        assert result.returncode == 0, result.stderr


@given(TEXTS, TEXTS)
def test_strings_survive_wrapping(a, b):
    source = wrap(f"({string(a)}, ({string(b)},), {string(a)})")
    assert source.isascii()
    assert ast.literal_eval(source) == (a, (b,), a)


@given(TEXTS)
def test_docstrings_keep_their_words(text):
    source = wrap(f"def f():\n    {docstring([text, 'End.'])}\n    return {'g(1), ' * 40}h(2)\n")
    function = ast.parse(source.encode()).body[0]
    assert inspect.cleandoc(function.body[0].value.value).split() == [*text.split(), "End."]
    assert "h(\n" in source  # the end of the docstring was found
