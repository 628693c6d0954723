"""Which `prange` loops are split over threads."""

import importlib.util
import itertools
import random
import textwrap

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from opsmith.runtime import SerialLoopWarning, kernel, prange
from opsmith.runtime.compiler.operands import Argument
from opsmith.runtime.compiler.safety.parallel import find_parallel_loop
from opsmith.runtime.compiler.safety.parameters import USUAL, LaunchFacts, specialized_tree
from opsmith.runtime.dtypes import float64
from tests.cpu.harness import run

VECTOR, MATRIX = Argument("array", (float64, 1)), Argument("array", (float64, 2))
ARGUMENTS = (VECTOR, MATRIX, Argument("number", "int"), VECTOR, MATRIX)
HEADER = """
import math
import numba
import numpy as np
from opsmith.runtime import gpu, prange

BLOCK = 64

def bump(totals, value, at=0):
    totals[at] += value

def row_of(matrix, i):
    return matrix[i]

def shifted(i):
    return i + 1

def recurse(array, depth):
    if depth:
        recurse(array, depth - 1)
    array[0] = 1

def spread(x, out):
    for i in prange(len(x)):
        out[i] = x[i]

def f(x, table, n, out, grid, *, workspace):
"""
LOOP = "for i in prange(len(x)):\n"


def turn(*lines, before="", loop=LOOP):
    return before + "\n" + loop + textwrap.indent("\n".join(lines), "    ")


@pytest.fixture
def define(tmp_path):
    paths = (tmp_path / f"loop_{number}.py" for number in itertools.count())

    def define(body, **options):
        (path := next(paths)).write_text(HEADER + textwrap.indent(body, "    ") + "\n")
        spec = importlib.util.spec_from_file_location(path.stem, path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return kernel(**options)(module.f)

    return define


def reason(marked, facts=USUAL):
    verdict = find_parallel_loop(marked, specialized_tree(marked, ARGUMENTS), ARGUMENTS, facts)
    assert (verdict.loop is None) == bool(verdict.reason)
    return verdict.reason


INDEPENDENT = [
    turn("out[i] += x[i - n] + x[int(x[i])]"),
    turn("out[len(x) - 1 - i] = x[i]"),
    turn("out[-i - 1] = x[i]"),
    turn("out[i + n] = x[i]"),
    turn("out[i - 1] = x[i]", loop="for i in numba.prange(1, len(x)):\n"),
    turn("out[i] += x[i]", loop="for i in prange(len(x) - 1, 4, -3):\n"),
    turn("out[2 * i], out[2 * i + 1] = x[i], -x[i]"),
    turn("out[i], out[len(x) + i] = x[i], -x[i]"),
    turn("out[shifted(i)] = 1"),
    turn("for j in range(1, n):", "    grid[i, j] = grid[i, j - 1] + x[j]"),
    turn("for j in range(1, n):", "    grid[j, i] = grid[j - 1, i]"),
    turn("grid[i, int(x[i])] += 1"),
    turn("grid[i][0] = 1", "grid[i, 1:] = table[i, :-1]"),
    turn("grid[:, i] = x", "grid[..., i] *= 2"),
    turn("grid[0, i] = grid[1, i + 1]"),
    turn("total, row = 0.0, grid[i]", "for j in range(n):", "    total += table[i, j]", "    row[0] += total"),
    turn("row = grid[i]", "row -= row.max()", "np.exp(row, row)", "row /= np.sum(row)", "row.sort()"),
    turn("for j, value in enumerate(table[i]):", "    grid[i, j], _ = divmod(value, 2)"),
    turn("for j in range(n):", "    out[i * n + j] = x[j]"),
    turn("for j in range(n):", "    out[j * len(x) + i] = x[j]"),
    turn("for j in range(w):", "    for k in range(n):", "        out[(i * w + j) * n + k] = 1", before="w = n + 2"),
    turn("for j in range(w):", "    out[i * w + j] = 1", before="w = int(x[0])"),
    turn("out[i * n : (i + 1) * n] = 0", "bump(out[i * n : i * n + n], 1)"),
    turn("for j in range(i * BLOCK, min((i + 1) * BLOCK, len(out))):", "    out[j] += 1"),
    turn("out[i : min(i + n, len(x))] += 1", loop="for i in prange(0, len(x), n):\n"),
    turn("for j in range(i, i + n):", "    out[j] = 1", loop="for i in prange(0, len(x), n):\n"),
    turn("row, column = i // 4, i % 4", "grid[row, column] += x[i]"),
    turn("row, column = divmod(i, grid.shape[1])", "grid[row, column] = 1"),
    turn("grid[i // (n * 3), i // n % 3 * n + i % n] = 1"),
    turn("bump(grid[i], x[i])", "bump(row_of(grid, i), 1, at=1)", "bump(out, 1, i)"),
    turn("flat[i] = 1", "grid.flat[i] += 1", before="flat = grid.reshape(-1)"),
    turn("tail[i] = x[i] / scale", before="tail, scale = out[1:], x.max()"),
    turn("own = np.zeros(n)", "own[0] += x[i]", "out[i] = own.sum() + (table[i] * table[i]).sum()"),
    turn("a, b = np.zeros(n), np.ones(n)", "for j in range(n):", "    a[:] = b", "    a, b = b, a", "out[i] = a[0]"),
    turn("own = workspace.view(np.float64)[:n]", "own[:] = table[i]", "out[i] = own.sum()"),
    turn("if x[i] > 0:", "    value = 1.0", "else:", "    value = 2.0", "out[i] = value"),
    turn("if x[i] > 0:", "    continue", "for j in range(n):", "    break", "out[i] = math.exp(x[i])"),
    turn("gpu.atomic_add(out, int(x[i]), 1.0)"),
    turn("put(i)", before="def put(k):\n    out[k] = 1"),
]
UPDATES, TOUCHES, CARRIES = "several of its turns may update", "while another writes", "it carries"
DEPENDENT = {
    turn("out[i] = x[i] + (out[i - n] if i >= n else 0)"): "may touch out[i - n] while another writes out[i]",
    turn("out[min(i + int(x[i]), len(out) - 1)] += 1"): UPDATES,
    turn("out[i] += 1", "out[i + 1] += 2"): TOUCHES,
    turn("out[int(i * n / 7)] += 1"): UPDATES,
    turn("out[max(i - 1, 0)] = x[i]"): UPDATES,
    turn("out[int(x[i])] = i"): "several of its turns may update out[int(x[i])]",
    turn("out[0] = max(out[0], x[i])"): UPDATES,
    turn("out[i % 4] += x[i]"): UPDATES,
    turn("out[i // 2] = x[i]"): UPDATES,
    turn("out[i - n] += 1"): UPDATES,  # a negative index meets a positive one
    turn("out[np.uint8(i)] += 1"): UPDATES,
    turn("out[i * int(x[0])] += 1"): UPDATES,
    turn("out[i] = out[len(x) - 1 - i]"): TOUCHES,
    turn("out[i] = out.sum()"): TOUCHES,
    turn("grid[i, 0] = grid.T[i, 1]"): TOUCHES,
    turn("grid[i, 0] = grid.ravel()[i]"): TOUCHES,
    turn("for j in range(3):", "    out[i + j] += x[i]"): UPDATES,
    turn("for j in range(n + 1):", "    out[i * n + j] += 1"): UPDATES,
    turn("for j in range(int(x[i]), int(x[i + 1])):", "    out[j] += 1"): UPDATES,
    turn("out[i * n : (i + 1) * n + 1] += 1"): UPDATES,
    turn("out[i : i - len(x)] += 1"): UPDATES,
    turn("out[i:][1] += out[i]"): UPDATES,
    turn("i //= 2", "out[i] += 1"): UPDATES,
    turn("for i in range(n):", "    out[i] += 1"): UPDATES,
    turn("k = i", "if x[i] > 0:", "    k = 0", "out[k] += 1"): UPDATES,
    turn("k = i", "for j in range(n):", "    out[k] += 1", "    k += 1"): UPDATES,
    turn("k = m = i", "while x[k] > 0:", "    out[k] += 1", "    k = m", "    m = 0"): UPDATES,
    turn("k = i", "for j in range(n):", "    if x[j]:", "        k = 0", "        break", "out[k] += 1"): UPDATES,
    turn("row = grid[i]", "for j in range(n):", "    row[0] += 1", "    row = grid[j]"): UPDATES,
    turn("row = grid[i] if x[i] else grid[0]", "row[0] += 1"): UPDATES,
    turn("for row in grid:", "    row += 1"): UPDATES,
    turn("head = out[:2]", "head += x[i]"): UPDATES,
    turn("same[i + 1] = out[i]", before="same = out"): TOUCHES,
    turn("tail[i] = out[i]", before="tail = out[1:]"): TOUCHES,
    turn("pair[0][0] += 1", before="pair = out, x"): UPDATES,
    turn("bump(out, x[i])"): UPDATES,
    turn("bump(row_of(grid, 0), 1)"): UPDATES,
    turn("put(i)", before="def put(k):\n    out[k // 2] += 1"): UPDATES,
    turn("out.sort()"): UPDATES,
    turn("out.fill(i)"): UPDATES,
    turn("np.add(out, x, out)"): UPDATES,
    turn("np.clip(x, 0, i, out)"): UPDATES,
    turn("np.asarray(out)[0] += 1"): UPDATES,
    turn("out[gpu.atomic_add(out, 0, 1)] = i"): UPDATES,
    turn("gpu.atomic_add(out, 0, 1.0)", "grid[i, 0] = out[0]"): TOUCHES,
    turn("own[0] += x[i]", "out[i] = own[0]", before="own = np.zeros(1)"): UPDATES,
    turn("out[i] += first", before="first = out[0]"): "out[0] is read before it",
    turn("out[i] = 1", loop="for i in prange(int(out[0])):\n"): "is read before it",
    turn("total += x[i]", "out[i] = total", before="total = 0.0"): "it carries 'total' from one turn to the next",
    turn("if x[i] > 0:", "    last = x[i]", "out[i] = last"): CARRIES,
    turn("for j in range(int(x[i])):", "    last = j", "out[i] = last"): CARRIES,
    turn("workspace[0] += 1", "out[i] = workspace[0]"): "left in the workspace",
    turn("recurse(grid[i], 2)"): "touches is unknown",
    turn("rows[0][0] += 1", before="rows = [out]"): "touches is unknown",
    turn("out[i] = np.random.random()"): "touches is unknown",
    turn("out[i] += x[i]", before="out[:] = 0"): "a statement before it writes to an array",
    turn("out[i] += x[i]", before="np.negative(x, out)"): "a statement before it writes to an array",
    turn("out[i] = x[i]") + "\nout[0] = out[-1]": "statements follow it",
    turn("if x[i] < 0:", "    break", "out[i] = x[i]"): "it can end early",
    turn("for j in range(n):", "    pass", "else:", "    break"): "it can end early",
    turn("for j in prange(n):", "    grid[i, j] = 1", loop="for i in range(n):\n"): "not a loop at the top level",
    "spread(x, out)": "not a loop at the top level",
}


@pytest.mark.parametrize("body", INDEPENDENT)
def test_independent_turns_are_split(define, body):
    assert reason(define(body)) == ""


@pytest.mark.parametrize("body", DEPENDENT)
def test_other_loops_are_not(define, body):
    assert DEPENDENT[body] in reason(define(body))


def test_an_author_can_vouch_for_the_turns(define):
    assert reason(define(turn("out[int(x[i])] = i"), check_races=False)) == ""


@pytest.mark.parametrize(
    ("body", "facts"),
    [
        (turn("out[i * n] += 1"), LaunchFacts(zero=(2,))),
        (turn("out[i + n] += 1"), LaunchFacts(signed=(2,))),
        (turn("out[i] = x[i + 1]"), LaunchFacts(overlapping=((0, 3, True),))),
        (turn("out[i] = x[i]"), LaunchFacts(overlapping=((0, 3, False),))),
        (turn("out[i] = x[i] / top", before="top = x.max()"), LaunchFacts(overlapping=((0, 3, True),))),
    ],
)
def test_the_proof_depends_on_the_launch(define, body, facts):
    marked = define(body)
    assert not reason(marked) and reason(marked, facts)


class Recorder:
    """An array that notes which turns touch each element."""

    def __init__(self, size):
        self.size, self.turn, self.readers, self.writers = size, None, {}, {}

    def note(self, table, index):
        for element in range(self.size)[index] if isinstance(index, slice) else [range(self.size)[index]]:
            table.setdefault(element, set()).add(self.turn)

    def __getitem__(self, index):
        self.note(self.readers, index)

    def __setitem__(self, index, value):
        self.note(self.writers, index)

    def has_race(self):
        return any(len(turns | self.readers.get(at, set())) > 1 for at, turns in self.writers.items())


def test_no_generated_loop_that_races_is_split(define):
    draw, split = random.Random(0), 0
    heads = ["i", "i * n", "2 * i", "i * (n + 1)", "-i * n", "j * len(x) + i", "i // n * n + i % n", "i // 2", "i % n"]
    tails = ["", " + j", " - j", " + 1", " - 1", " + n", " + n - 1 - j", " + min(j, 1)", " + j % 2", " + len(x)"]
    for _ in range(80):
        head = draw.choice(heads)
        first, second = (head + draw.choice(tails) for _ in range(2))
        target = draw.choice([first, first, f"{first} : {second} + 1"])
        inner = f"for j in range({draw.choice(['n', '2', 'n + 1', '1, n', 'n - 1, -1, -1', 'i'])}):"
        lines = inner, f"    out[{target}] = out[{draw.choice([first, second])}]"
        loop = f"for i in prange({draw.choice(['len(x)', '1, len(x)', '0, len(x), n', 'len(x), 0, -2'])}):\n"
        if reason(define(turn(*lines, loop=loop))):
            continue
        split += 1
        for count, n, size in itertools.product((2, 5), (1, 2, 3), (3, 4, 7, 60)):
            out = Recorder(size)
            try:
                exec(turn("out.turn = i", *lines, loop=loop), {"prange": range, "x": range(count), "n": n, "out": out})
            except IndexError:
                continue
            assert not out.has_race(), (loop, lines, count, n, size)
    assert split > 5


@kernel
def adds_the_next(x, out):
    for i in prange(len(x) - 1):
        out[i] = x[i] + x[i + 1]


def test_a_launch_whose_output_is_its_input_runs_on_one_thread():
    x, out = np.arange(1_000_000.0), np.zeros(1_000_000)
    run(lambda ctx, x, out: ctx.launch(adds_the_next, x, out=out), x, out)
    with pytest.warns(SerialLoopWarning, match=r"may touch x\[i \+ 1\] while another writes out\[i\]"):
        run(lambda ctx, x: ctx.launch(adds_the_next, x, out=x), x)
    assert_array_equal(x[:-1], out[:-1])
