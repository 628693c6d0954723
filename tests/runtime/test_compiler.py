"""The rewriting of authors' functions, and what it says when they cannot be compiled."""

import ast
import importlib.util
import inspect
import math

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from opsmith.runtime import KernelCompileError, SerialLoopWarning, elementwise, kernel, prange
from opsmith.runtime.compiler.source import syntax_tree
from opsmith.runtime.cpu import loops, native
from opsmith.runtime.dtypes import float32
from tests.cpu.harness import run

THIRD = 1 / 3


def mapped(body, x, *more):
    out = np.empty_like(x)
    run(lambda ctx, x, out: ctx.map(body, x, *more, out=out), x, out)
    return out


def launched(function, x, out):
    run(lambda ctx, x, out: ctx.launch(function, x, out=out), x, out)
    return out


def sign(x):
    return 1.0 if x > 0 else -1 if x < 0 else 0


@elementwise
def literals(x, count, rate):
    total = 0
    if x > 0.25:
        total = max(x, 0) * 0.5 + 1 / x - x**2 + x**0.5 + x**-2 + math.pi * THIRD
    total += count * rate * sign(x) + math.exp(-x) + np.tanh(x) + math.floor(x) + min(1, x, rate)
    return total


def test_float32_stays_float32_and_vectorises_in_place():
    lane, numbers = loops.Operand("lane", float32), (loops.Operand("number", "int"), loops.Operand("number", "float"))
    with native.using_numba():
        built = loops._build(literals, (lane, *numbers), (lane,), float32, (), "literals")
    text = str(built.module.get_function(built.symbols["loop"]))
    assert " x float>" in text and "memcheck" not in text
    assert " x double>" not in text and "fpext" not in text
    x = np.linspace(-2, 2, 99, dtype="float32")
    want = [literals(float(value), 3, 0.1) for value in x]
    np.testing.assert_allclose(mapped(literals, x, 3, 0.1), want, rtol=1e-5)


def test_asking_for_float64_is_respected():
    body = elementwise(lambda x: (np.float64(x) + 1e-10 - x) * 1e10)
    assert mapped(body, np.ones(1, "float32")) == pytest.approx(1, rel=1e-5)


def test_closures_and_jitted_helpers_are_followed():
    helper = numba.njit(lambda value: value + 1)

    def times(factor):
        return elementwise(lambda x: helper(x) * factor)

    assert [mapped(times(factor), np.ones(1))[0] for factor in (2, 3)] == [4, 6]


def bad_helper(x):
    return x + "text"  # here


@elementwise
def calls_bad_helper(x):
    return bad_helper(x)


@elementwise
def misspelt(x):
    y = x + 1
    return math.tanhh(y)  # here


@elementwise
def undefined(x):
    return x * missing  # noqa: F821  # here


@elementwise
def forgets_to_return(x):  # here
    if x > 0:
        return x


@kernel
def too_many_indices(x, out):
    for i in range(len(x)):
        out[i, 0] = x[i]  # here


@kernel
def returns_its_result(x, out):
    return x + 1  # here


@pytest.mark.parametrize(
    ("function", "holder", "cause"),
    [
        (calls_bad_helper, bad_helper, "add"),
        (misspelt, misspelt, "tanhh"),
        (undefined, undefined, "'missing', which is not defined"),
        (forgets_to_return, forgets_to_return, "a number on every path"),
        (too_many_indices, too_many_indices, "setitem"),
        (returns_its_result, returns_its_result, "writes into its output"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_compile_error_points_at_the_authors_line(function, holder, cause):
    lines, first = inspect.getsourcelines(holder)
    offset = next(i for i, line in enumerate(lines) if "# here" in line)
    with pytest.raises(KernelCompileError) as caught:
        mapped(function, np.ones(2)) if hasattr(function, "fixed") else launched(function, np.ones(2), np.ones(2))
    place, source = str(caught.value).splitlines()
    assert place.startswith(f"{__file__}:{first + offset}: ") and cause in place
    assert source.strip() == lines[offset].strip()


def test_a_file_edited_after_import_is_not_compiled_under_the_old_hash(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("def body(x):\n    return x + 12345\n")
    spec = importlib.util.spec_from_file_location("edited", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    marked = elementwise(module.body)
    path.write_text("def body(x):\n    return x + 6\n")
    assert ast.unparse(syntax_tree(marked.function)).endswith("x + 12345")
    with pytest.raises(KernelCompileError, match="edited after it was imported"):
        mapped(elementwise(module.body), np.ones(1))


def sums_a_name(x, out):
    total = 0.0
    for i in prange(len(x)):
        total += x[i]
        out[i] = total


def test_a_loop_that_cannot_be_split_warns_and_is_right():
    with pytest.warns(SerialLoopWarning, match="sums_a_name runs on one thread") as caught:
        out = launched(kernel(sums_a_name), np.ones(500_000), np.empty(500_000))
    assert_array_equal(out, np.arange(1, 500_001))
    assert caught[0].lineno == sums_a_name.__code__.co_firstlineno + 2


@kernel
def every_third_backwards(x, out):
    for i in prange(len(x) - 1, 4, -3):
        out[i] += x[i]


@pytest.mark.parametrize("size", [3, 6, 100_001, 3_000_002])
def test_each_turn_of_a_split_loop_runs_once(size):
    want = np.zeros(size)
    want[size - 1 : 4 : -3] = 1
    assert_array_equal(launched(every_third_backwards, np.ones(size), np.zeros(size)), want)
