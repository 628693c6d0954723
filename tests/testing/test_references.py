"""A reference catches a wrong formula, which every check of consistency passes."""

import subprocess
import sys

import numpy as np
import pytest

from opsmith.testing import check_library, check_op

SPECS = """
- {op: soft, args: '(Tensor x, float beta = 2.0)', output: Tensor(out), kernel: {func: soft}}
- {op: halves, args: '(Tensor x)', output: 'Tensor(low), Tensor(high)', kernel: {func: halves}}
"""
KERNELS = """
@elementwise
def soft(x, beta):
    return math.log1p(math.exp(beta * x)) %s

@elementwise
def halves(x):
    return min(x, 0.0), max(x, 0.0)
"""
RIGHT, WRONG = KERNELS % "/ beta", KERNELS % "* beta"


def softplus(x, beta):
    return np.logaddexp(0, beta * x) / beta


def test_a_right_formula_passes_in_every_dtype(library):
    check_op(library(SPECS, RIGHT), "soft", reference=softplus)


def test_only_a_reference_finds_a_wrong_formula(library):
    folder = library(SPECS, WRONG)
    check_op(folder, "soft", dtypes=["float64"])
    with pytest.raises(
        AssertionError, match=r"kernels.py:\d+: error: soft fails the reference check: out\[.* from the op"
    ):
        check_op(folder, "soft", dtypes=["float64"], reference=softplus)


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        (lambda x: (np.minimum(x, 0), np.maximum(x, 0)), None),
        (lambda x: {"high": np.maximum(x, 0)}, None),
        (lambda x: (..., np.maximum(x, 0) + 1e-6), r"high\[.*from the reference"),
        (lambda x: (np.minimum(x, 0)[None], ...), "low has shape"),
        (lambda x: (None, ...), "the op gives 1 and the reference 0"),
        (lambda x: x, "must return a tuple of low, high"),
        (lambda x: {"out": x}, "gives 'out', but the outputs are low, high"),
        (lambda x: {}, "no output to compare"),
        (lambda x: 1 / 0, r"test_references.py:\d+: .* the reference raises ZeroDivisionError"),
    ],
)
def test_the_forms_of_an_answer(library, reference, words):
    folder = library(SPECS, RIGHT)
    if words is None:
        check_op(folder, "halves", dtypes=["float64"], reference=reference)
    else:
        with pytest.raises(AssertionError, match=words):
            check_op(folder, "halves", dtypes=["float64"], reference=reference)


def test_a_reference_that_would_go_unused_is_refused(library):
    folder = library(SPECS, RIGHT)
    with pytest.raises(ValueError, match="reference for 'sofa', which is not among the ops"):
        check_library(folder, references={"sofa": softplus})
    with pytest.raises(ValueError, match="must be a function, got str"):
        check_op(folder, "soft", reference="softplus")


@pytest.mark.parametrize(
    ("option", "status", "words"),
    [
        ("soft={}.formulas:right", 0, "reference"),
        ("soft=numpy:exp", 1, "soft fails the reference check"),
        ("soft={}.formulas:absent", 2, "cannot be loaded: AttributeError"),
        ("soft", 2, "must be like OP=MODULE:FUNCTION"),
    ],
)
def test_the_command(library, option, status, words):
    folder = library(SPECS, RIGHT)
    (folder / "formulas.py").write_text("import numpy\nright = lambda x, beta: numpy.logaddexp(0, beta * x) / beta")
    options = ["--op", "soft", "--dtype", "float64", "--reference", option.format(folder.name)]
    done = subprocess.run([sys.executable, "-m", "opsmith", "test", folder, *options], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert words in (done.stderr if status else done.stdout)
