import ast
import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

from opsmith.spellings import table

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = (
    "_C_ops",
    "amp",
    "autograd",
    "device",
    "device.cuda",
    "distributed",
    "io",
    "jit",
    "linalg",
    "optimizer",
    "optimizer.lr",
    "regularizer",
    "static",
    "static.amp",
    "tensor",
)
PROGRAM = """
from typing import assert_type

import opsmith
from opsmith import Tensor

x = opsmith.ones([2, 3], "float32")
assert_type((2 * x - 1).sum(axis=0)[0], Tensor)
assert_type(x.split(3, axis=1), list[Tensor])
assert_type(opsmith.where(x > 0, x, 0.0), Tensor)
assert_type(x.topk(1).indices, Tensor)
# Strict mode reports an ignore that hides nothing, so each of these lines has to be an error.
opsmith.zeros("2, 3")  # type: ignore[arg-type]
x.sum(dim=0)  # type: ignore[call-arg]
x + "1"  # type: ignore[operator]
opsmith.optimizer.SGD(parameters=[x], weight_decay="L2")  # type: ignore[arg-type]
"""


def public_functions(module):
    for name in module.__all__:
        member = getattr(module, name)
        if inspect.isclass(member):
            methods = inspect.getmembers(member, lambda item: inspect.isfunction(item) or inspect.ismethod(item))
            yield from (method for key, method in methods if key == "__init__" or not key.startswith("_"))
        elif inspect.isfunction(member):
            yield member


def untyped_parameters(function):
    """`*args` and `**kwargs` are left out: they are passed on to a user's own function."""
    return [
        f"{function.__qualname__}({parameter.name})"
        for parameter in inspect.signature(function).parameters.values()
        if re.fullmatch(r"(typing\.)?Any( \| None)?", str(parameter.annotation))
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        and parameter.name != "self"
    ]


@pytest.mark.parametrize("package", PACKAGES)
def test_no_public_parameter_is_any(package):
    functions = list(public_functions(importlib.import_module(f"opsmith.{package}")))
    own = [function for function in functions if not function.__module__.startswith("opsmith.nn")]
    assert own
    assert [parameter for function in own for parameter in untyped_parameters(function)] == []


def test_the_stub_of_tensor_methods_is_current():
    # In a process of its own, since other tests' libraries claim methods too.
    fresh = subprocess.run([sys.executable, "-m", "opsmith.tensor.stub"], check=True, capture_output=True, text=True)
    stored = (ROOT / "opsmith/runtime/core/tensor_methods.pyi").read_text()
    is_current = ast.dump(ast.parse(fresh.stdout)) == ast.dump(ast.parse(stored))
    assert is_current, "run `make gen`"


@pytest.mark.slow
def test_a_type_checker_sees_every_name_and_finds_mistakes(tmp_path):
    pytest.importorskip("mypy")
    packages = ["opsmith", *(f"opsmith.{name}" for name in (*PACKAGES, "nn", "nn.functional"))]
    names = [f"{package}.{name}" for package in packages for name in importlib.import_module(package).__all__]
    top = " ".join(table.TOP_NAMES.values()).split()
    second = {*table.FUNCTION_NAMES, *top, *table.FUNCTIONAL_NAMES, *table.LAYER_NAMES}
    names = [name for name in names if name.rpartition(".")[2] not in second]
    program = tmp_path / "program.py"
    program.write_text(PROGRAM + "\n".join(names))
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", program]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
