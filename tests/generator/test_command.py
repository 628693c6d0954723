import shutil
from pathlib import Path

import pytest

from opsmith import __version__

GOOD = "- op : damp\n  args : (Tensor x)\n  output : Tensor\n  kernel : {func : damp}\n"
BAD = "- op : broken\n  args : (Tensr x)\n  output : Tensor\n"
KERNELS = "@elementwise\ndef damp(x): ..."


def test_version(opsmith):
    assert opsmith("--version") == (0, f"opsmith {__version__}\n", "")


def test_a_library_needs_kernels_and_its_files_do_not(opsmith, library):
    library(GOOD)
    status, out, err = opsmith("check", "lib")
    assert (status, out) == (1, "")
    assert err.startswith(f"{Path('lib/ops.yaml')}:4:20: error: damp: the kernel 'damp'")
    assert opsmith("check", "lib/ops.yaml") == (0, "1 entry checked: no errors\n", "")


def test_an_error_writes_nothing(opsmith, library):
    folder = library(GOOD + BAD, KERNELS)
    assert opsmith("gen", "lib")[0] == opsmith("gen", "lib/ops.yaml", "--out", "lib/generated")[0] == 1
    assert not (folder / "generated").exists()


def test_drift_is_reported_and_then_mended(opsmith, library):
    generated = library(GOOD, KERNELS) / "generated"
    assert opsmith("gen", "lib", "--check")[0] == 1
    assert not generated.exists()
    assert opsmith("gen", "lib")[0] == opsmith("gen", "lib", "--check")[0] == 0
    shutil.copy(generated / "eager.py", generated / "old.py")
    (generated / "grouped.py").unlink()
    with (generated / "eager.py").open("a") as stream:
        stream.write("(")
    status, _, err = opsmith("gen", "--check", "lib")
    assert status == 1
    assert [Path(line).name for line in err.splitlines()[:3]] == [
        "grouped.py:1:1: error: this generated file is missing",
        "eager.py:1:1: error: this generated file is out of date",
        "old.py:1:1: error: this generated file is left over",
    ]
    assert "2 files written, 1 removed" in opsmith("gen", "lib")[1]
    assert "up to date" in opsmith("gen", "lib")[1]


def test_keep_going_leaves_faulty_entries_out(opsmith, library, tmp_path):
    library(GOOD + BAD)
    status, out, err = opsmith("gen", "lib/ops.yaml", "--out", "deep/out", "--keep-going")
    assert (status, "1 entry left out" in out, "'Tensr'" in err) == (0, True, True)
    bindings = (tmp_path / "deep/out/_C_ops.py").read_text()
    assert "def damp(" in bindings
    assert "broken" not in bindings


def test_keep_going_stops_if_nothing_can_be_read(opsmith, library, tmp_path):
    (library() / "ops.yaml").write_bytes(b"\xff\xff")
    assert opsmith("gen", "lib/ops.yaml", "--out", "out", "--keep-going")[0] == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("package", "builtin"), [("ops", False), ("opsmith", True)])
def test_pyproject_says_where_the_package_is(opsmith, library, package, builtin):
    files = {"pyproject.toml": f'[tool.opsmith]\npackage = "{package}"', f"{package}/kernels/a.py": KERNELS}
    folder = library(GOOD, files=files)
    assert opsmith("gen", "lib")[0] == 0
    assert ("import opsmith.tensor" not in (folder / package / "generated/__init__.py").read_text()) is builtin


@pytest.mark.parametrize(
    ("call", "files", "words"),
    [
        ("check nowhere", {}, "nowhere does not exist"),
        (f"check {'n' * 300}", {}, "too long"),
        ("check .", {}, "has no ops.yaml"),
        ("check lib lib/ops.yaml", {}, "either one library folder"),
        ("check lib", {"backward.yml": ""}, "rename it to backward.yaml"),
        ("check lib", {"kernels/a.py": ""}, "both kernels.py and kernels/"),
        ("check lib", {"pyproject.toml": "["}, "not valid TOML"),
        ("check lib", {"pyproject.toml": "[tool.opsmith]\npackge = 'a'"}, "only key is 'package'"),
        ("check lib", {"pyproject.toml": "[tool.opsmith]\npackage = '../a'"}, "must be a name"),
        ("check lib", {"pyproject.toml": "[tool.opsmith]\npackage = 'a'"}, "is not a folder"),
        ("check lib --keep-going", {}, "No such option"),
        ("gen", {}, "Missing argument"),
        ("gen lib/ops.yaml", {}, "need --out"),
        ("gen lib/ops.yaml --out a --out b", {}, "more than once"),
        ("gen lib --out a", {}, "--out is only for spec files"),
        ("gen lib --keep-going", {}, "--keep-going is only for spec files"),
    ],
)
def test_wrong_calls(opsmith, library, call, files, words):
    library(GOOD, KERNELS, files=files)
    status, _, err = opsmith(*call.split())
    assert status == 2
    assert words in err


@pytest.mark.parametrize(("out", "words"), [("lib/ops.yaml", "not a folder"), ("lib/ops.yaml/a", "cannot write")])
def test_a_place_that_cannot_be_written(opsmith, library, out, words):
    library(GOOD)
    status, _, err = opsmith("gen", "lib/ops.yaml", "--out", out)
    assert status == 1
    assert words in err


@pytest.mark.parametrize("content", [b"\xff\xfe", b"x = 1\0", b"# coding: nothing", b"x = " + b"(" * 500])
def test_a_kernel_file_that_is_not_python(opsmith, library, content):
    (library(GOOD) / "kernels.py").write_bytes(content)
    status, _, err = opsmith("check", "lib")
    assert (status, err.count("error: "), "kernels.py:1:" in err) == (1, 1 + ("syntax error: " in err), True)


@pytest.mark.parametrize(
    ("call", "unwanted"),
    [("check lib", ["jinja2", "typer"]), ("gen lib", ["typer"]), ("gen lib --check", [])],
)
def test_nothing_heavy_is_imported(python, library, call, unwanted):
    library(GOOD, KERNELS)
    lines = python("-X", "importtime", "-m", "opsmith", *call.split()).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "opsmith.codegen.load" in imported
    heavy = {"numpy", "numba", "rich", "opsmith.runtime", "opsmith.kernels", "opsmith.generated", *unwanted}
    assert imported & heavy == set()
