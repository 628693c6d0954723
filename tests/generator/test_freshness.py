"""Generated code that must not run says so on import, and names the command."""

import importlib
import shutil
import sys
from pathlib import Path

import pytest

from opsmith import to_tensor
from opsmith.runtime.ops.library import libraries

ROOT = Path(__file__).resolve().parents[2]
OPS = """\
- op : aged
  args : '(Tensor x, str tag = "a #1")'
  output : Tensor
  kernel : {func : aged}
"""
KERNELS = "@elementwise\ndef aged(x, tag): return x"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield lambda: importlib.import_module("aging.generated._C_ops")
    for name in [name for name in sys.modules if name.partition(".")[0] == "aging"]:
        del sys.modules[name]
    libraries.pop("aging.generated", None)


@pytest.fixture
def folder(library, opsmith):
    folder = library(OPS, KERNELS, files={"op_compat.yaml": "- op : aged (old)"}, name="aging")
    assert opsmith("gen", folder)[0] == 0
    return folder


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("ops.yaml", OPS + "  backward : auto\n", "ops.yaml was edited"),
        ("ops.yaml", OPS.replace("#1", "#2"), "ops.yaml was edited"),
        ("backward.yaml", "[]", "backward.yaml was added"),
        ("op_compat.yaml", None, "op_compat.yaml was removed"),
    ],
    ids=["key", "quoted hash", "added", "removed"],
)
def test_changed_specs_name_the_command_which_mends_it(folder, load, opsmith, name, text, cause):
    (folder / name).unlink() if text is None else (folder / name).write_text(text)
    with pytest.raises(ImportError, match=rf"older than its specs \({cause}\); run `opsmith gen aging`"):
        load()
    opsmith("gen", "aging")
    assert load().__all__ == ["aged"]


@pytest.mark.parametrize(
    "data",
    [
        OPS.replace("\n", "\r\n").encode(),
        OPS.encode("utf-8-sig"),
        OPS.encode("utf-16"),
        OPS.encode("utf-32"),
        ("# It's new.\n\n" + OPS.replace("Tensor\n", "Tensor  # the op's result\n  # more\n")).encode(),
    ],
    ids=["line ends", "byte order mark", "utf-16", "utf-32", "comments"],
)
def test_what_cannot_change_an_op_does_not_count(folder, load, opsmith, data):
    (folder / "ops.yaml").write_bytes(data)
    assert load().__all__ == ["aged"]
    assert opsmith("gen", folder, "--check")[0] == 0


def test_absent_specs_are_no_error_even_below_another_library(folder, load, tmp_path):
    (folder / "ops.yaml").unlink()
    (tmp_path / "ops.yaml").write_text("[]")
    assert load().__all__ == ["aged"]


def test_the_built_in_library_is_checked_without_the_generator(tmp_path, python):
    shutil.copytree(ROOT / "opsmith", tmp_path / "opsmith", ignore=shutil.ignore_patterns("__pycache__", "codegen"))
    for name in ("backward.yaml", "op_compat.yaml", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "ops", tmp_path / "ops")
    (tmp_path / "ops.yaml").write_text(OPS)
    assert python("-c", "import opsmith; opsmith.zeros").stderr.endswith("edited); run `opsmith gen .`\n")


@pytest.mark.parametrize(
    ("arguments", "origin"),
    [("0, __name__", "an older"), ("2, __name__, more=1", "a newer"), ("'1?', __name__", "an unknown")],
)
def test_another_format_is_reported_before_anything_else(folder, load, arguments, origin):
    path = folder / "generated/__init__.py"
    path.write_text(path.read_text().replace("1, __name__", arguments).replace("require_specs", "gone"))
    with pytest.raises(ImportError, match=f"by {origin} opsmith .*run `opsmith gen aging`"):
        load()


def test_a_kernel_that_has_moved_names_the_command(folder, load):
    (folder / "kernels.py").unlink()
    with pytest.raises(ImportError, match=r"aging\.kernels has no 'aged'; run `opsmith gen aging`"):
        load().aged(to_tensor([1.0]))


def test_a_package_from_spec_files_notices_them_until_it_is_moved_away(opsmith, python, tmp_path):
    (tmp_path / "specs").mkdir()
    spec, other = tmp_path / "specs" / 'the "first".yaml', tmp_path / "specs" / "second.yaml"
    spec.write_text(OPS)
    other.write_text("[]")
    assert opsmith("gen", spec, other, "--out", "made")[0] == 0
    assert python("-c", "import made").returncode == 0
    spec.write_text(OPS.replace("#1", "#2"))
    command = """opsmith gen 'specs/the "first".yaml' specs/second.yaml --out made"""
    assert python("-c", "import made").stderr.endswith(f'(specs/the "first".yaml was edited); run `{command}`\n')
    shutil.rmtree(tmp_path / "specs")
    assert python("-c", "import made").returncode == 0
