import json
import zipfile
from pathlib import Path

import pytest

from opsmith.cli import new
from opsmith.codegen.schema import schema


def test_a_new_library_is_generated_and_passes_its_own_tests(opsmith, python):
    status, out, err = opsmith("new", "fresh")
    assert (status, err) == (0, "")
    assert "opsmith test fresh" in out
    assert opsmith("gen", "fresh", "--check")[0] == 0
    done = python("-m", "pytest", "-q", "fresh")
    assert "3 passed" in done.stdout, done.stdout


def test_its_specs_name_the_schema(opsmith, tmp_path):
    opsmith("new", "fresh")
    first = (tmp_path / "fresh/ops.yaml").read_text().split("\n")[0]
    path = tmp_path / "fresh" / first.removeprefix("# yaml-language-server: $schema=")
    assert json.loads(path.read_text()) == schema()


def test_its_wheel_has_the_same_name_and_carries_the_specs(opsmith, python, tmp_path):
    opsmith("new", "deep/fresh")
    (tmp_path / "deep/fresh/kernels").mkdir()
    (tmp_path / "deep/fresh/kernels.py").rename(tmp_path / "deep/fresh/kernels/__init__.py")
    done = python("-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "--no-index", "./deep/fresh")
    assert done.returncode == 0, done.stderr
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {"fresh/ops.yaml", "fresh/kernels/__init__.py"} <= set(wheel.namelist())
        assert not [name for name in wheel.namelist() if "tests" in name]
        wheel.extractall(tmp_path)
    call = "import opsmith; from fresh.generated import _C_ops; print(_C_ops.squareplus(opsmith.zeros([1])).item())"
    assert python("-c", call).stdout == "1.0\n"


def test_it_fills_the_empty_current_folder(opsmith, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path / "here")
    assert opsmith("new", ".")[0] == 0
    assert 'name = "here"' in Path("pyproject.toml").read_text()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("my-ops", "as in 'my_ops'"),
        ("2ops", "starting with a letter"),
        ("ops_", "inner underscores"),
        ("class", "Python keyword"),
        ("random", "standard library"),
        ("numpy", "would clash with the module at"),
        ("opsmith", "would clash with the module at"),
        ("script", "script.py; choose another name"),
        ("script.py", "is not a folder"),
        (".", "is not empty"),
    ],
)
def test_a_bad_place_is_refused_and_nothing_is_written(opsmith, tmp_path, name, cause):
    (tmp_path / "script.py").write_text("kept")
    status, _, err = opsmith("new", name)
    assert status == 2
    assert cause in err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("script.py", "kept")]


def test_a_failure_leaves_no_half_library(opsmith, tmp_path, monkeypatch):
    def full(package):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(new, "render", full)
    status, _, err = opsmith("new", "fresh")
    assert (status, list(tmp_path.iterdir())) == (1, [])
    assert "No space left" in err
