import ast
import importlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from opsmith.codegen.library.layout import Layout, find_layout
from opsmith.codegen.render import render
from opsmith.codegen.sources import read_library

ROOT = Path(__file__).resolve().parents[2]
MARKS = "from opsmith.runtime import composite, elementwise, infer_meta, kernel, lowering, view\n"

BUILTIN_OPS = """
- op : stretch
  args : (Tensor x, float by, bool clip = false)
  output : Tensor
  kernel : {func : stretch}
  inplace : (x -> out)
"""
BUILTIN_KERNELS = """
@infer_meta
def SameInferMeta(x): ...
"""


def write_files(folder, files):
    for name, text in files.items():
        if text is not None:
            text = textwrap.dedent(text).removeprefix("\n")
            if name.endswith(".py") and "import" not in text:
                text = MARKS + text
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
    return folder


@pytest.fixture
def library(tmp_path):
    """library(ops, kernels, backward, files={...}) writes a library, and gives its folder."""

    def library(ops="", kernels=None, backward=None, files=None, name="lib"):
        main = {"ops.yaml": ops, "backward.yaml": backward, "kernels.py": kernels}
        return write_files(tmp_path / name, main | (files or {}))

    return library


@pytest.fixture
def read(library, tmp_path):
    """Like library, but gives (package, findings). A small library stands in for the built-in one."""
    folder = write_files(tmp_path / "builtin", {"ops.yaml": BUILTIN_OPS, "kernels/meta.py": BUILTIN_KERNELS})

    def read(*args, **kwargs):
        return read_library(find_layout(library(*args, **kwargs)), Layout(folder, folder, is_builtin=True))

    return read


class Generated(dict):
    def body(self, module, name):
        """The statements of a function or class, one line each however they were wrapped."""
        node = next(n for n in ast.parse(self[f"{module}.py"]).body if getattr(n, "name", None) == name)
        return "\n".join(map(ast.unparse, node.body[1:])).split("\n")

    def names(self, module):
        return [node.name for node in ast.parse(self[f"{module}.py"]).body if hasattr(node, "name")]

    def fields(self, name):
        """The keywords of an op's definition."""
        assignments = (n for n in ast.parse(self["definitions.py"]).body if isinstance(n, ast.Assign))
        call = next(node.value for node in assignments if node.targets[0].id == name)
        return {keyword.arg: ast.unparse(keyword.value) for keyword in call.keywords}


@pytest.fixture
def generate(read):
    """Like library, but gives the generated files, for a library that must have no error."""

    def generate(*args, **kwargs):
        package, findings = read(*args, **kwargs)
        assert not findings.has_errors, findings.render()
        return Generated(render(package))

    return generate


@pytest.fixture
def python(tmp_path):
    """Runs this checkout's Python in a process of its own, in the test's folder."""

    def python(*args, **env):
        return subprocess.run(
            [sys.executable, *map(str, args)],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(ROOT)} | env,
            capture_output=True,
            encoding="utf-8",
            check=False,
        )

    return python


@pytest.fixture
def opsmith(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, in the test's folder. Gives (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)

    def opsmith(*args):
        monkeypatch.setattr(sys, "argv", ["opsmith", *map(str, args)])
        with pytest.raises(SystemExit) as stopped:
            importlib.import_module("opsmith.cli").main()
        return stopped.value.code, *capsys.readouterr()

    return opsmith


@pytest.fixture
def shared():
    folder = Path(os.environ.get("OPSMITH_SHARED") or ROOT.parent / "shared")
    if not (folder / "paddle-specs").is_dir():
        pytest.skip("the spec corpus is not here")
    return folder
