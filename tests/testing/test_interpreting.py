"""The switch that runs kernels as plain Python."""

import importlib
import math
import os
import subprocess
import sys

import numpy as np
import pytest

import opsmith
from opsmith.loading import load_library
from opsmith.runtime import interpret

SPEC = "- {op: f, args: (Tensor x), output: Tensor(out), kernel: {func: f}, inplace: (x -> out), backward: auto}"


def bindings(library, *lines):
    folder = library(SPEC, "@elementwise\ndef f(x):\n" + "".join(f"    {line}\n" for line in lines))
    return importlib.import_module(f"{load_library(folder).package}._C_ops")


def test_print_works_eagerly_in_a_program_and_with_a_gradient(library, capsys):
    ops, x = bindings(library, "print('at', x)", "return x * x"), opsmith.to_tensor([3.0], stop_gradient=False)
    with interpret():
        assert opsmith.grad(ops.f(x), x)[0].item() == 6
        assert capsys.readouterr().out.startswith("at 3.0\n")
        assert opsmith.jit.to_static(lambda x: ops.f(x + 1) + 1)(x.detach()).item() == 17
        assert capsys.readouterr().out == "at 4.0\n"


def test_plans_do_not_leak_between_the_modes(library):
    ops = bindings(library, "return x + 1e-10 - x")  # 0 in float32, but not in Python's floats
    grouped = importlib.import_module(ops.__name__.replace("_C_ops", "grouped"))
    program = opsmith.jit.to_static(lambda x: ops.f(x))

    def ran_as_python():
        x, y, z = (opsmith.to_tensor([1.0]) for _ in range(3))
        grouped.f_([(z,)])
        return {result.item() > 0 for result in (ops.f(x), program(x), ops.f_(y), z)}

    assert ran_as_python() == {False}
    with interpret():
        assert ran_as_python() == {True}
        with interpret(False):
            assert ran_as_python() == {False}
    assert ran_as_python() == {False}


@pytest.mark.parametrize(
    "result",
    ["math.sqrt(x) + math.log(x + 1)", "math.exp(x)", "1 / x", "x**0.5 + x**x", "3 % x + 3 // x", "math.floor(x)"],
)
def test_maths_gives_what_compiled_code_gives(library, result):
    ops, x = bindings(library, f"return {result}"), opsmith.to_tensor([-1, 0, 2.5, 1000, math.nan], "float64")
    with interpret():
        plain = ops.f(x).numpy()
    np.testing.assert_allclose(plain, ops.f(x).numpy(), rtol=1e-12)


def test_kernels_with_intrinsics_stay_compiled():
    x = opsmith.to_tensor([[1.0, 2.0], [3.0, 4.0]])
    with interpret():
        assert (x @ (x + 1)).tolist() == [[10, 13], [22, 29]]


def test_the_variable_lets_pdb_stop_in_a_body(library):
    ops = bindings(library, "twice = 2 * x", "breakpoint()", "return twice")
    script = f"import opsmith, {ops.__name__} as ops; ops.f(opsmith.to_tensor([21.0]))"
    environment = os.environ | {"OPSMITH_INTERPRET": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    environment.pop("PYTHONBREAKPOINT", None)
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, input="p twice\nc\n", env=environment, capture_output=True, text=True)
    assert "kernels.py" in done.stdout, done.stderr
    assert "42.0" in done.stdout
