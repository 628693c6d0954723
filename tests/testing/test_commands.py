"""`opsmith test` and `opsmith compile`, and the inputs that they find."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from opsmith.cli import compile as compile_command
from opsmith.loading import load_library
from opsmith.testing import calls_for, check_library, check_op, op_names

ROOT = Path(__file__).resolve().parents[2]
PICKY = (
    "- {op: picky, args: '(Tensor x, int n)', output: Tensor(out), infer_meta: {func: Picky}, kernel: {func: picky}%s}"
)
KERNELS = """
@infer_meta
def Picky(x, n):
    if x.shape != (7, 11) or n != 42:
        raise ValueError("it takes only the one call")
    return x

@elementwise
def picky(x, n):
    return math.log(x - n)
"""
SAMPLE = ", samples: [{x: {shape: [7, 11], range: [50, 60]}, n: 42}], backward: auto, inplace: (x -> out)"


def opsmith(*arguments, **environment):
    command = [sys.executable, "-m", "opsmith", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_an_op_without_valid_input_is_untested(library):
    folder = library(PICKY % "", KERNELS)
    done = opsmith("test", folder)
    assert done.returncode == 1
    assert "1 untested" in done.stdout
    assert "`samples`" in done.stderr
    assert "it takes only the one call" in done.stderr
    with pytest.raises(AssertionError, match="picky is untested"):
        check_library(folder)

    (folder / "ops.yaml").write_text(PICKY % SAMPLE)  # which makes the generated code stale
    done = opsmith("test", folder, "--op", "picky", "--dtype", "float32", "--seed", "3")
    assert (done.returncode, done.stderr) == (0, "")
    assert "1 passed" in done.stdout


def test_a_sample_that_the_op_refuses_is_a_failure(library):
    with pytest.raises(AssertionError, match="does not take one of its samples"):
        check_library(library(PICKY % ", samples: [{x: [7, 12], n: 42}]", KERNELS))


def test_wrong_calls_are_named(library, tmp_path):
    folder = library(PICKY % "", KERNELS)
    assert op_names(folder) == ["picky"]
    with pytest.raises(ValueError, match="did you mean 'picky'"):
        check_op(folder, "pick")
    with pytest.raises(ValueError, match="'float' is not a supported dtype"):
        check_library(folder, dtypes=["float"])
    with pytest.raises(ValueError, match="neither a folder"):
        check_library("no_such_library")
    with pytest.raises(AssertionError, match=r"ops.yaml:1:\d+: error"):
        check_library(library(PICKY % ", colour: red", KERNELS))
    with pytest.raises(AssertionError, match="cannot be loaded: ZeroDivisionError"):
        check_library(library(PICKY % "", KERNELS + "1 / 0"))
    done = opsmith("test", tmp_path / "missing")
    assert (done.returncode, done.stderr) == (2, f"opsmith: error: {tmp_path / 'missing'} does not exist\n")


def test_the_search_finds_indices_lists_and_absent_inputs(library):
    specs = """
    - {op: take, args: '(Tensor x, Tensor rows)', output: Tensor(out), infer_meta: {func: Take}, kernel: {func: take}}
    - {op: logs, args: '(Tensor[] xs, Tensor y, float p)', output: 'Tensor[](out)', kernel: {func: logs}, optional: y}
    """
    kernels = """
    @infer_meta
    def Take(x, rows):
        if x.ndim != 2 or rows.ndim != 1:
            raise ValueError("x must be a matrix, and rows a vector")
        return Meta((rows.shape[0], x.shape[1]), x.dtype)

    @kernel
    def take(x, rows, out):
        for i in range(len(rows)):
            out[i] = x[rows[i]]

    @elementwise
    def logs(xs, y, p):
        return math.log(xs if y is None else xs + y) * p
    """
    ops = load_library(library(specs, kernels)).ops
    assert next(calls_for(ops["take"]))[1].dtype == "int64"
    calls = list(calls_for(ops["logs"], "float64"))
    assert {y is None for _, y, _ in calls} == {True, False}
    assert all(x.numpy().min() > 0 for xs, y, _ in calls for x in xs if y is None)
    assert list(calls_for(ops["logs"], "int32")) == []


def test_the_library_of_the_guide_passes(tmp_path):
    (folder := tmp_path / "guide_ops").mkdir()
    page = (ROOT / "docs/adding-an-op.md").read_text()
    for name, text in re.findall(r"^```\w+\n# myops/(\S+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        with (folder / name).open("a") as file:
            file.write(text + "\n")
    check_library(folder, dtypes=["float64"])


@pytest.mark.skipif("OPSMITH_SHARED" not in os.environ, reason="OPSMITH_SHARED is not set")
def test_the_example_library_passes(tmp_path):
    (folder := tmp_path / "example_ops").mkdir()
    for name in ("ops.yaml", "backward.yaml", "kernels.py"):
        shutil.copyfile(Path(os.environ["OPSMITH_SHARED"], "example-library/myops", name), folder / name)
    check_library(folder)


def test_compile_does_not_take_an_error_for_a_lack_of_input(library, capsys, monkeypatch):
    folder = library(PICKY % SAMPLE, KERNELS.replace("math.log(x - n)", "x.missing"))
    assert compile_command.compile(str(folder), None, None, 1) == 1
    printed = capsys.readouterr()
    assert "missing" in printed.err and "no valid input" not in printed.err and "0 of 1 ops" in printed.out
    monkeypatch.setattr("opsmith.testing.warming.valid_cases", lambda *_, **__: [])
    assert compile_command.compile("opsmith", ["sum"], None, 1) == 1
    assert "error: no valid input was found for the built-in sum" in capsys.readouterr().err


def test_after_compile_nothing_is_left_to_compile(library, tmp_path):
    folder = library(PICKY % SAMPLE + "\n" + (PICKY % "").replace("op: picky", "op: unfed"), KERNELS)
    cache = {"OPSMITH_CACHE_DIR": str(tmp_path / "cache")}
    done = opsmith("compile", folder, "--jobs", "2", **cache)
    assert done.returncode == 0, done.stderr
    assert "no valid input was found for unfed" in done.stderr
    script = f"""
import numpy, opsmith
from {folder.name}.generated import _C_ops, grouped
with opsmith.runtime.watch_compiles(print):
    x, y = (opsmith.to_tensor(numpy.full((7, 11), 50, "float32")) for _ in "xy")
    grouped.picky_([(y, 42)])
    x.stop_gradient = False
    opsmith.grad(_C_ops.picky(x, 42), x, y)
"""
    used = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | cache, capture_output=True)
    assert (used.returncode, used.stdout) == (0, b""), used.stderr
