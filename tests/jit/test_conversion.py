"""Converted functions do what the eager ones do, or are refused at the user's line."""

# ruff: noqa: SIM108
import contextlib
import dataclasses
import functools
import linecache
import math
import random
import time
import traceback

import numpy as np
import pytest

import opsmith as paddle
from opsmith import nn, static
from opsmith.jit.conversion import ConversionError, Recording
from opsmith.runtime.core.nesting import flatten_nest
from opsmith.runtime.tensor import TensorBase

INPUTS = [np.array(row, "float32") for row in ([1, 2, 3], [-1, -2, 0.5], [0.25, -0.5, 0.125], [9, -3, 4])]


def build(function, shape=(3,)):
    """A function from an array to the leaves of the result, and the program behind it."""
    program = static.Program()
    with static.program_guard(program, static.Program()):
        leaves = flatten_nest(Recording().call(function, static.data("x", shape, "float32")))[0]
    program.verify()
    executor, tensors = static.Executor(), [leaf for leaf in leaves if isinstance(leaf, TensorBase)]

    def run(array):
        fetched = iter(executor.run(program, {"x": array}, tensors))
        return [next(fetched) if isinstance(leaf, TensorBase) else leaf for leaf in leaves]

    return run, program


def assert_agrees(function, inputs=INPUTS, shape=(3,)):
    run, _ = build(function, shape)
    for array in inputs:
        for got, want in zip(run(array), flatten_nest(function(paddle.to_tensor(array)))[0], strict=True):
            if isinstance(want, TensorBase):
                np.testing.assert_allclose(got, want.numpy(), rtol=1e-5, atol=1e-6, strict=True)
            else:
                assert got == want


def branches(x):
    if x.mean() > 1:
        y, scratch = x * x, "a"
    elif x.mean() > -0.5 and x.max() > 0:
        y, scratch = x + 1, None
    else:
        y = -x
    scratch = 2
    return y * scratch


def early_returns(x):
    if x.sum() < 0:
        x = x.sum()
        return {"a": x, "b": [1, "same"]}
    y = x * 2
    if y.max() > 10:
        return {"a": y.max(), "b": [2, "same"]}
    return {"a": y.min(), "b": [3, "same"]}


def counting(x):
    count, rate = 0, 0.1
    while abs(x).max() > 1:
        x = x / 2
        count += 1
        rate = rate * 1.1 + count / 3
    return x * rate, x.sum() * rate, count, rate


def tensor_range(x):
    total = 0
    for i in range(int(x[0]), -2, -1):
        if i % 2:
            continue
        total += i
        if total > 12:
            break
    else:
        total = -total
    return total


def python_loop_with_tensor_exits(x):
    for scale in (1.0, 2.0, 3.0):
        x = x * scale
        if x.sum() > 11:
            break
        if x.sum() < -4:
            return x, -1.0
    return x, scale


def endless(x):
    while True:
        x = x * 2
        if abs(x).sum() > 20:
            found = x + 1
            break
    for i in range(10**9):
        if (found := found / 2).max() < 1:
            return found, i
    return x, -1


def operators(x):
    a, b = x[0], x[1]
    return (a > 0 and b > 0), (a - 1 or b), not a > 0, -1 < a < 2, (a if a > b else b * 2), min(a, b), max(a.item(), 1)


def arithmetic(x):
    n, r = int(x[0]), float(x[1])
    return -n // 2, n % 3, n / 7, r % 0.7, round(r), round(r + 0.5), n not in (1, 9), [n, 2] != [1, 2], (n > 0) is True


def short_circuit(x):
    index = int(x[0])
    return x[index] if 0 <= index < 3 and x[index] > 0 else x.sum()


def closures(x):
    seen = 0

    def bump(by=1):
        nonlocal seen
        if x[1] < 0:
            seen += by

    pick, other = (lambda v: v if v.sum() > 0 else -v), (lambda v: v * 3)
    if x[0] > 0:
        bump(2)
    bump()
    return [pick(v) for v in (x, other(x))], seen, any(v > 2 for v in x)


@paddle.no_grad()
def decorated(x):
    return x if x.sum() > 0 else x * 0


def cleanup(x):
    steps = 0
    try:
        with paddle.no_grad():
            if x.sum() > 0:
                return decorated(x), steps
    finally:
        for _ in range(2):
            steps += 1
    return functools.partial(decorated)(-x), steps


def recursive(x, depth=2):
    if depth == 0 or x.sum() > 5:
        return x
    return recursive(x * 2, depth - 1)


@dataclasses.dataclass
class Pair:
    low: object
    high: object


def objects(x):
    pair = Pair(x, 1) if x.sum() > 0 else Pair(-x, 2)
    rows = [x]
    if x[0] > 0:
        rows = []
        rows.append(x * 2)
    rows.append(x)
    return pair.low * pair.high, rows, isinstance(x, paddle.Tensor)


class Base(nn.Layer):
    def forward(self, x):
        return x + 1 if x.sum() > 0 else x - 1


class Private(Base):
    def __init__(self):
        super().__init__()
        self.__gain = 3

    def forward(self, x):
        if x[0] > 0:
            __y = super().forward(x)
        else:
            __y = x
        return __y * self.__gain


@pytest.mark.parametrize(
    "function",
    [
        *(branches, early_returns, counting, tensor_range, python_loop_with_tensor_exits, endless, operators),
        *(
            arithmetic,
            short_circuit,
            closures,
            cleanup,
            recursive,
            objects,
            nn.Sequential(nn.ReLU(), Private(), Base()),
        ),
    ],
    ids=lambda function: getattr(function, "__name__", "layers"),
)
def test_agrees_with_eager(function):
    assert_agrees(function)


def test_unknown_sizes_are_values():
    def function(x):
        total = x.sum(axis=0) * 0
        for row in x:
            total = total + row
        return total / math.sqrt(len(x)), x.reshape([x.shape[0] * 2]), x.shape[0] / 3

    assert_agrees(function, [np.ones((rows, 2), "float32") for rows in (1, 4)], (-1, 2))


def test_python_conditions_and_dead_variables_leave_nothing():
    def function(x):
        for i in range(3):
            if i == 1:
                break
        if x.sum() > 0:
            temporary = x * 2
            x = temporary + 1
        return x

    regions = [op for op in build(function)[1].global_block().ops if op.blocks()]
    assert [(op.name(), op.num_results()) for op in regions] == [("pd_op.if", 1)]


def test_print_assert_and_raise_happen_at_each_run(capsys):
    def function(x):
        print(f"sum {x.sum().item():.1f}", int(x[0]))
        assert x[0] < 5, f"{int(x[0])} is too large"
        if x[0] < 0:
            raise KeyError("negative")
        return x

    run, _ = build(function)
    run(INPUTS[0]), run(INPUTS[0])
    assert capsys.readouterr().out == "sum 6.0 1\n" * 2
    with pytest.raises(KeyError, match="negative"):
        run(INPUTS[1])
    with pytest.raises(AssertionError, match="9 is too large"):
        run(INPUTS[3])


LOG, TICKETS, SETTINGS = [], iter(range(9)), Pair(0, 0)


def differing_text(x):
    if x.sum() > 0:  # here
        how = "up"
    else:
        how = "down"
    return x, how


def differing_rank(x):
    while x.sum() > 1:  # here
        x = x.sum()
    return x


def maybe_unset(x):
    if x.sum() > 0:
        y = x
    return y  # here


def appended(x):
    rows = []
    if x.sum() > 0:
        rows.append(x)  # here
    return rows


def aliased(x):
    a, b = [x], [-x]
    chosen = a if x.sum() > 0 else b
    chosen.append(x)  # here
    return a


def outer_under_condition(x):
    if x.sum() > 0:
        SETTINGS.low = 1  # here


def swallowed(x):
    try:
        return [1, 2][x[0].astype("int64")]  # here
    except Exception:
        return 0


def caught_raise(x):
    try:
        if x.sum() > 0:
            raise ValueError  # here
    except ValueError:
        return x


def suppressed(x):
    with contextlib.suppress(KeyError):
        if x.sum() > 0:  # here
            x = {}["absent"]
    return x


def advanced(x):
    steps = iter(range(9))
    while x.sum() > 0:
        x = x - next(steps)  # here
    return x


def unbounded(x):
    return unbounded(x / 2) if x.sum() > 1 else x  # here


def generator(x):
    def positives():
        if x.sum() > 0:  # here
            yield x

    return list(positives())


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (differing_text, "'how' is 'up' on one path and 'down'"),
        (differing_rank, r"'x' is a .*shape \[3\] on one path"),
        (maybe_unset, "'y' may be unset"),
        (appended, "list cannot be changed under a tensor condition"),
        (aliased, "another variable holds it too"),
        (outer_under_condition, "'low' belongs to the caller"),
        (swallowed, "needs a tensor's elements"),
        (caught_raise, "cannot catch"),
        (suppressed, "caught outside"),
        (advanced, "iterator cannot be advanced"),
        (unbounded, "recursion"),
        (lambda x: {1: 2}.get(int(x[0])), "key"),  # here
        (generator, "generator"),
        (lambda x: LOG.append(x), "belongs to the caller"),  # here
        (lambda x: list.append(LOG, x), "belongs to the caller"),  # here
        (lambda x: x.numpy(), "needs a tensor's elements"),  # here
        (lambda x: np.sum(x), "needs a tensor's elements"),  # here
        (lambda x: x * random.random(), "called once"),  # here
        (lambda x: x * np.random.rand(), "called once"),  # here
        (lambda x: x * time.time(), "called once"),  # here
        (lambda x: x * next(TICKETS), "iterator"),  # here
        (lambda x: f"{x}", "no text"),  # here
    ],
)
def test_refusals_point_at_the_line(function, words):
    with pytest.raises(ConversionError, match=words) as caught:
        build(function)
    assert str(caught.value).startswith(f"{__file__}:")
    assert str(caught.value).endswith("# here")
    assert (LOG, SETTINGS.low) == ([], 0)


def test_other_errors_keep_their_type_and_line():
    def function(x):
        if x.sum() > 0:
            x = x.reshape([7])
        return x

    with pytest.raises(ValueError, match="reshape") as caught:
        build(function)
    last = [entry for entry in traceback.extract_tb(caught.tb) if entry.filename == __file__][-1]
    assert (last.name, last.line) == ("function", "x = x.reshape([7])")


def test_a_function_without_source_runs_as_it_is():
    assert_agrees(eval("lambda x: x * 2"))
    with pytest.raises(ConversionError, match=r"^<string>:1"):
        build(eval("lambda x: x if x.sum() > 0 else -x"))


def random_block(rng, depth, in_loop):
    def condition():
        simple = ["x.sum() > y.sum()", "x[0] > 0", "y[1] < 1", "n % 2", "n < 3", "True", "-1 < x[2] < 2"]
        return rng.choice(["{}", "{}", "not {}", "{} and {}", "{} or {}"]).format(*rng.sample(simple, 2))

    lines = []
    for _ in range(rng.randint(1, 3)):
        kind = rng.choice(["set", "if", "if", "for", "while"] if depth else ["set"])
        if kind == "set":
            lines.append(rng.choice(["x = y - x", "y = x * 0.5 + n", "n += 1", "x, y = y, x", "n = int(x[0] > 0)"]))
            continue
        if kind == "if":
            lines.append(f"if {condition()}:")
        elif kind == "for":
            lines += [f"for i in {rng.choice(['range(2)', 'range(n % 3)', '(1, 2)'])}:", "    n += i"]
        else:
            test = rng.choice([f"k{depth} < 2", f"k{depth} < 2 and ({condition()})"])
            lines += [f"k{depth} = 0", f"while {test}:", f"    k{depth} += 1"]
        lines += ["    " + line for line in random_block(rng, depth - 1, in_loop or kind != "if")]
        if rng.random() < 0.4:
            lines += ["else:", *("    " + line for line in random_block(rng, depth - 1, in_loop))]
    jumps = ["return y, x, n + 1", *(["break", "continue"] * in_loop)]
    return lines + [rng.choice(jumps)] * (depth < 3 and rng.random() < 0.35)


@pytest.mark.parametrize("seed", range(20))
def test_random_control_flow_agrees_with_eager(seed, monkeypatch):
    body = ["y, n = x * 0.5, 0", *random_block(random.Random(seed), 3, False), "return x, y, n"]
    text, name, names = "def function(x):\n" + "".join(f"    {line}\n" for line in body), f"<program {seed}>", {}
    monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(keepends=True), name))
    exec(compile(text, name, "exec"), names)
    print(text)
    assert_agrees(names["function"])
