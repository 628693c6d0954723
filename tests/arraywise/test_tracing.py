"""What a body may do in Python, what it is refused, and the ops that it becomes."""

import functools
import inspect
import math
import random
import types
from pathlib import Path

import numpy
import numpy as np
import pytest
from numpy import arange

import opsmith
from opsmith.arraywise import NeedsValue, TracedNumber, TraceError, call_body
from opsmith.arraywise.listing import markdown
from opsmith.runtime import arraywise, interpret, scan, stop_gradient
from tests.arraywise.bodies import assert_same, body_of, inferred_shapes, traced
from tests.arraywise.numpy_cases import INPUTS, NAMESPACE

X = INPUTS["x"]
CALLS = 0


@pytest.fixture(autouse=True, scope="module")
def interpreted():
    with interpret():
        yield


def run(body, *arguments):
    return call_body(body, [opsmith.to_tensor(x) if isinstance(x, np.ndarray) else x for x in arguments])


def run_line(line):
    body, names = body_of(line, INPUTS, NAMESPACE)
    return run(body, *(INPUTS[name] for name in names))


def op_names(body, *shapes):
    program, _ = traced(body, shapes, ["float32"] * len(shapes))
    names = [op.op_name.removeprefix("pd_op.") for op in program.global_block().ops]
    return [
        name for name in names if name not in ("data", "full", "full_int_array") and not name.startswith("builtin.")
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("np.fft.fft(x)", "np.fft.fft is not supported"),
        ("np.linalg.inv(q)", "np.linalg.inv is not supported"),
        ("np.unique(i)", "np.unique is not supported"),
        ("x.tolist()", "ndarray.tolist is not supported"),
        ("x.sum().item()", "ndarray.item is not supported"),
        ("x.strides", "ndarray.strides is not supported"),
        ("np.r_['1', x, y]", "a directive in np.r_ or np.c_ is not supported"),
        ("np.gradient(v, v)", "np.gradient with coordinates is not supported"),
        ("np.multiply.at(x * 1, k, 2)", "np.multiply.at is not supported"),
        ("x + np.random.rand(4)", "np.random is not supported"),
        ("x + np.random.default_rng(0).normal(size=4)", "np.random is not supported"),
        ("math.sqrt(x.sum())", "math.sqrt takes a number"),
        ("float(x.sum())", r"float\(\)"),
        ("np.zeros(k[0])", "a size"),
        ("x.astype('uint32')", "not a supported dtype"),
        ("np.sort(x, order='a')", "np.sort: .*'order'"),
        ("np.add(x, x, subok=False)", "np.add: .*'subok'"),
        ("np.nanmean(x, mystery=1)", "np.nanmean: .*'mystery'"),
        ("np.bincount(k)", "minlength"),
        ("x if x.sum() > 0 else y", "np.where"),
        ("max(x[0, 0], 0)", "np.where"),
        ("m.any() and x", "np.where"),
        ("x if len(x[m]) else y", "np.where"),
        ("x += 1; x", "the argument 'x'"),
        ("x[0] = 1; x", "the argument 'x'"),
        ("z = x.T[1:]; z *= 2; z", "the argument 'x'"),
        ("z = x.reshape(-1); z[0] = 2; z", "the argument 'x'"),
        ("np.exp(x, out=x)", "the argument 'x'"),
        ("x.sort(); x", "the argument 'x'"),
        ("np.add.at(x, k, 1); x", "the argument 'x'"),
        ("LEVELS[0] = s; s", "from outside the body"),
        ("z = x.T * 2; a = z.reshape(-1); a += 1; z", "may or may not share memory"),
        ("z = x.T * 2; a = z.reshape(-1); z += 1; a", "may or may not share memory"),
    ],
)
def test_a_refusal_names_the_cause_and_the_line(line, message):
    body, names = body_of(line, INPUTS, NAMESPACE)
    with pytest.raises(TraceError, match=rf"^body.py:\d+: .*{message}"):
        traced(body, [INPUTS[name].shape for name in names], [INPUTS[name].dtype for name in names])


@pytest.mark.parametrize(
    "line",
    [
        *("x[3]", "x[:, -5]", "x[k + 1]", "x[0, 0, 0]", "x[m.T]", "x[v]", "x[k, k[:3]]", "x[..., 0, ...]"),
        *("np.take_along_axis(x, i * 2, 1)", "np.take(v, 4)", "z = x * 1; z[[3]] = 0; z"),
        *("x + w", "x @ y", "x.reshape(5, -1)", "x.reshape(0)", "x.sum(2)", "x.sum((0, 0))", "e.max(1)", "e.argmax(1)"),
        *(
            "np.split(x, 2)",
            "np.concatenate([x, w])",
            "x.squeeze(0)",
            "np.einsum('ij,ij', x, w)",
            "np.pad(e, 1, 'edge')",
        ),
        *("np.tensordot(x, y, 1)", "np.broadcast_to(x, (4,))", "z = v * 1; z += x; z", "z = v * 1; z[:2] = v; z"),
        *("z = i * 1; z += 0.5; z", "-m", "m - m", "x & 1", "b + 1000", "i**-1", "np.zeros(-1) + s", "x.max(where=m)"),
        *("z = np.broadcast_to(v * 1, x.shape); z[0] = 1; z", "np.quantile(x, 2)", "np.partition(x, 4)"),
    ],
)
def test_a_mistake_raises_what_numpy_raises(line):
    body, names = body_of(line, INPUTS, NAMESPACE)
    kinds = (ValueError, IndexError, TypeError, OverflowError)
    with pytest.raises(kinds) as wanted:
        body(*(INPUTS[name] for name in names))
    with pytest.raises(next(kind for kind in kinds if isinstance(wanted.value, kind)), match=r"^body\.py:"):
        run_line(line)


def test_an_error_points_into_the_helper_and_quotes_it():
    def helper(x):
        return np.linalg.eigh(x)

    line = inspect.getsourcelines(helper)[1] + 1
    with pytest.raises(TraceError, match=rf"test_tracing.py:{line}: .*\n    return np.linalg.eigh\(x\)"):
        run(lambda x: helper(x), X)


def test_the_bodys_own_error_is_left_as_it_is():
    def body(x):
        raise ValueError(f"no use for {x.shape}")

    with pytest.raises(ValueError, match=r"^no use for \(3, 4\)$"):
        run(body, X)


def by_alias(n):
    return numpy.arange(n)


def by_name(n, depth=2):
    return by_name(n, depth - 1) if depth else arange(n)


def by_local_import(n):
    from numpy import arange as steps

    return steps(n)


@arraywise
def by_other_body(n):
    return np.arange(n)


def closing_over(module):
    return lambda n: module.arange(n)


OTHER_MODULE = types.ModuleType("other")
OTHER_MODULE.__file__, OTHER_MODULE.steps = "other.py", by_alias
REGISTRY = {"steps": [by_alias], "codebook": np.array([0.5, 1.5, 2.5])}
REGISTRY["all"] = REGISTRY


@pytest.mark.parametrize(
    "steps",
    [
        *(by_alias, by_name, by_local_import, by_other_body, closing_over(np), functools.partial(np.arange, 0)),
        lambda n: OTHER_MODULE.steps(n),
        lambda n: REGISTRY["steps"][0](n),
        lambda n, ways=(np.arange,): ways[0](n),
        lambda n, make=np.arange: next(make(n) for _ in "a"),
    ],
)
def test_a_range_is_traced_however_numpy_is_reached(steps):
    assert op_names(lambda x: x[steps(3)], [3]) == ["arange", "index_get"]


@pytest.mark.parametrize("line", ["np.nanargmax(holes, 1)", "np.unravel_index(k, 2)", "np.ravel_multi_index([i], [3])"])
def test_values_that_numpy_refuses_are_refused(line):
    with pytest.raises(IndexError):
        run_line(line)


def test_a_table_in_a_dictionary_is_indexed_by_values():
    def body(k):
        return REGISTRY["codebook"][k]

    assert_same(run(body, INPUTS["k"]).numpy(), body(INPUTS["k"]))
    assert type(REGISTRY["codebook"]) is np.ndarray


def test_helpers_that_keep_their_own_numpy_give_the_same_result():
    class Masks:
        def causal(self, x):
            return np.where(np.tri(*x.shape, dtype=bool), x, 0)

    def counted(x):
        global CALLS
        CALLS += 1
        return x + np.ones(4)

    before = CALLS
    assert_same(run(lambda x: counted(Masks().causal(x)), X).numpy(), np.tril(X) + 1)
    assert before + 1 == CALLS


def test_helpers_may_cache_what_they_make():
    kept = {}

    def mask(n):
        return kept.setdefault("mask", np.arange(n) > 1)

    @functools.cache
    def steps(n):
        return np.arange(n)

    def body(x):
        return x * mask(4) + steps(len(x))[:, None]

    for _ in range(2):
        assert inferred_shapes(body, [[-1, 4]], ["float64"]) == [[[-1, 4]]]
    wanted = X * [0, 0, 1, 1] + [[0], [1], [2]]
    assert_same(run(body, X).numpy(), wanted)
    assert type(body(X)) is np.ndarray
    assert_same(body(X), wanted)


@pytest.mark.parametrize(
    ("body", "names"),
    [
        (lambda x: x**2, ["square"]),
        (lambda x: x[np.arange(3), x.argmax(1)], ["arange", "argmax", "subscript", "take_along_axis", "subscript"]),
        (lambda x: x.astype(x.dtype).copy().reshape(x.shape)[...] * 0.5, ["multiply"]),
        (lambda x: np.einsum("ij,kj->ik", x, x), ["transpose", "matmul"]),
        (lambda x: np.einsum("ij,ij->i", x, x), ["multiply", "sum"]),
        (lambda x: np.split(x, 2, axis=1), ["split"]),
    ],
)
def test_nothing_needless_is_emitted(body, names):
    assert op_names(body, [3, 4]) == names


def test_a_run_time_float_is_weak_and_is_asked_for_only_by_python():
    rate, single = TracedNumber.of(opsmith.to_tensor(np.array(0.25))), INPUTS["f"]

    def body(x, rate):
        assert isinstance(rate, float)
        return x * (1 - rate**2) / math.sqrt(rate) + (rate > 0)

    assert_same(run(body, single, rate).numpy(), body(single, 0.25))
    assert run(lambda x, rate: x * np.sqrt(rate), single, rate).dtype == (single * np.sqrt(0.25)).dtype.name
    for looks in (lambda x, rate: x if rate > 0 else -x, lambda x, rate: x[: int(rate * 8)]):
        with pytest.raises(NeedsValue):
            run(looks, single, rate)


def test_known_sizes_stay_known_beside_unknown_ones():
    def body(x, w):
        if x.shape[-1] != w.shape[0] or x.shape[0] % 2:
            raise ValueError("refused")
        heads = x.reshape(*x.shape[:-1], 2, -1)
        return heads, heads.reshape(x.shape) @ w, np.arange(len(x))[:, None] < np.arange(3)

    ways = inferred_shapes(body, [[-1, -1, 8], [-1, 5]], ["float32"] * 2)
    assert ways == [[[-1, -1, 2, 4], [-1, -1, 5], [-1, 3]]]


def test_both_ways_of_a_branch_on_an_unknown_size_are_taken():
    ways = inferred_shapes(lambda x: x[:, :1] if len(x) > 5 else x[:, :2], [[-1, 4]], ["float32"])
    assert sorted(ways) == [[[-1, 1]], [[-1, 2]]]


def test_the_count_of_chunks_of_an_unknown_size_is_unknown():
    def body(x):
        starts = range(0, len(x), 64)
        assert isinstance(starts, range)
        return np.stack([x[start : start + 64].sum(0) for start in starts])

    assert sorted(inferred_shapes(body, [[-1, 4]], ["float32"])) == [[[count, 4]] for count in (1, 2, 3, 4, 67)]
    assert run(body, np.ones((130, 4))).shape == [3, 4]


def test_a_guessed_size_never_passes_for_a_known_one():
    ways = inferred_shapes(lambda x: x[0, : int(x.shape[0]) // 64], [[-1, 4]], ["float32"])
    assert {tuple(shape) for (shape,) in ways} == {(0,), (1,)}
    with pytest.raises(TraceError, match="depend on an unknown size"):
        inferred_shapes(lambda x: np.repeat(x, [1, 2, 0] + [1] * (len(x) - 3), 0), [[-1, 4]], ["float32"])


class Noise:
    def __call__(self, x):
        return x + np.random.rand(4)


class Projection:
    def __init__(self):
        self.matrix = np.random.default_rng(0).normal(size=(4, 2))

    def apply(self, x):
        return x @ self.matrix


def test_random_numbers_are_not_frozen_into_a_trace():
    noise, projection, x = Noise(), Projection(), np.ones((2, 4))
    for body in (lambda x: noise(x), lambda x: Noise()(x), lambda x: x * random.random()):
        with pytest.raises(TraceError, match="pass the random numbers as an input"):
            run(body, x)
    assert_same(run(lambda x: projection.apply(x), x).numpy(), projection.apply(x))


def test_a_scans_counter_indexes_a_view():
    def body(x):
        def step(count, row):
            table = x * 1
            part = table[count]
            part += row
            return count + 1, table

        return scan(step, 0, x)[1]

    program, results = traced(body, [X.shape], [X.dtype])
    (found,) = opsmith.static.Executor().run(program, {"x0": X}, results)
    assert_same(found, body(X))


def test_stop_gradient():
    assert stop_gradient(X) is X
    x = opsmith.to_tensor(X, stop_gradient=False)
    call_body(lambda x: (x * stop_gradient(x) + stop_gradient(x.sum())).sum(), [x]).backward()
    assert_same(x.grad.numpy(), X)


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        (lambda x: np.linalg.norm(x), 0),
        (lambda x: np.clip(x, 0, 1).sum(), 1),
        (lambda x: np.logaddexp(x, 0).sum(), 0.5),
        (lambda x: x.std(), 0),
    ],
)
def test_gradients_at_zero(body, wanted):
    x = opsmith.to_tensor(np.zeros(3), stop_gradient=False)
    call_body(body, [x]).backward()
    assert x.grad.tolist() == [wanted] * 3


def test_the_manual_lists_the_table():
    page = (Path(__file__).parents[2] / "docs/arraywise.md").read_text()
    assert markdown() in page, "paste the output of `python -m opsmith.arraywise.listing` into docs/arraywise.md"
