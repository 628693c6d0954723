"""`opsmith show` and `opsmith docs`."""

from pathlib import Path

import pytest

from opsmith.generated import definitions
from opsmith.runtime.ir.derived_op import gradient_class

ENTRY = """\
- op : root
  # A remark.
  doc : The square root.
  args : (Tensor x)
  output : Tensor
  kernel : {func : root}"""
KERNELS = "import math\nfrom opsmith.runtime import elementwise\n@elementwise\ndef root(x): return math.sqrt(x)\n"


@pytest.fixture
def run(library, python, opsmith):
    """Runs the command in a process of its own, beside the generated library `lib`."""
    opsmith("gen", library(f"{ENTRY}\n\n# The next.\n{ENTRY.replace('op : root', 'op : other')}", KERNELS))

    def run(*arguments):
        done = python("-m", "opsmith", *arguments)
        assert "Traceback" not in done.stderr
        return done.returncode, done.stdout, done.stderr

    return run


def test_show_finds_a_built_in_op_by_its_legacy_name(opsmith):
    status, out, _ = opsmith("show", "matmul_v2")
    assert status == 0
    expected = ("- op : matmul\n", "matmul(x: Tensor, y: Tensor, ", "float32", "ends:   cpu", "class:   white")
    assert [text for text in (*expected, "matmul_grad", "matmul.py:") if text not in out] == []


def test_show_works_in_a_process_that_has_derived_a_gradient(opsmith):
    gradient_class(definitions.sin)
    assert opsmith("show", "sin")[0] == 0


def test_a_clone_in_the_current_folder_does_not_stand_in_for_the_built_in_library(library, python):
    library(ENTRY, KERNELS, name="opsmith")
    done = python("-P", "-m", "opsmith", "show", "tanh")
    assert done.returncode == 0, done.stderr
    assert "@elementwise tanh" in done.stdout


def test_show_gives_the_entry_as_written_and_its_generated_code(run):
    status, out, _ = run("show", "root", "--library", "lib", "--code")
    assert status == 0
    assert out.startswith(f"# {Path('lib/ops.yaml')}:1\n{ENTRY}\n\nroot(x: Tensor) -> Tensor\n")
    assert "def root(" in out and "class RootOp(" in out and "def other(" not in out


def test_assembly_is_shown_for_the_dtype_whether_or_not_it_is_cached(opsmith):
    for _ in range(2):
        status, out, _ = opsmith("show", "sqrt", "--asm", "--dtype", "float64")
        assert status == 0
        assert any(name in out.partition("# sqrt (float64)\n")[2] for name in ("sqrtpd", "fsqrt"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["show", "matmull"], "did you mean 'matmul'?"),
        (["show", "nothing_like_it"], "give --library"),
        (["show", "sqrt", "--dtype", "float64"], "only for --asm"),
        (["show", "relu", "--asm", "--dtype", "bool"], "no kernel for bool"),
        (["show", "sqrt", "--asm", "--dtype", "float31"], "float31"),
        (["show", "sqrt", "-l", "nowhere"], "neither a folder nor an installed package"),
        (["show", "sqrt", "-l", "a", "-l", "b"], "more than once"),
        (["docs", "--check"], "needs --out"),
    ],
)
def test_a_wrong_call(opsmith, arguments, cause):
    status, out, err = opsmith(*arguments)
    assert (status, out) == (2, "")
    assert cause in err


@pytest.mark.parametrize(
    ("name", "addition", "cause"),
    [
        ("ops.yaml", "\n  backward : auto", "run `opsmith gen lib`"),
        ("ops.yaml", "\n  bakward : auto", "did you mean 'backward'"),
        ("kernels.py", "1 / 0", "kernels.py:5: ZeroDivisionError"),
    ],
)
def test_a_broken_library_is_reported(run, tmp_path, name, addition, cause):
    with (tmp_path / "lib" / name).open("a") as file:
        file.write(addition)
    status, _, err = run("docs", "lib")
    assert status == 1
    assert cause in err


def test_the_reference_is_written_checked_and_never_overwrites_a_person(opsmith, library, tmp_path):
    folder = library(ENTRY, KERNELS, files={"op_compat.yaml": "- op : root (old_root)"}, name="described")
    assert "run `opsmith gen described`" in opsmith("docs", "described")[2]
    opsmith("gen", folder)
    page = tmp_path / "docs/ops.md"
    call = ("docs", folder, "--out", page)
    assert opsmith(*call, "--check")[0] == 1
    assert opsmith(*call)[0] == opsmith(*call, "--check")[0] == 0
    text = page.read_text()
    assert text == opsmith("docs", folder)[1]
    assert "## `root`\n\nThe square root.\n" in text and "`old_root`" in text and str(tmp_path) not in text
    page.write_text(text + "more")
    assert "out of date" in opsmith(*call, "--check")[2]
    page.write_text("Mine.")
    assert (opsmith(*call)[0], page.read_text()) == (1, "Mine.")
